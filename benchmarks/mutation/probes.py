"""Finding which statements a test reaches. Coverage cannot start in the hook's `python -I -S`, so the source says."""

import ast

PROBE = """
def _reached(statement, seen=set()):
    import posix
    if (statement, posix.getpid()) not in seen:
        seen.add((statement, posix.getpid()))
        log = posix.open({log!r}, posix.O_WRONLY | posix.O_APPEND | posix.O_CREAT)
        posix.write(log, statement.encode() + b" ")
        posix.close(log)
"""


def name(path, statement):
    return f"{path}:{statement.lineno}"


def statements(module):
    """Those inside functions."""
    found = set()
    for function in ast.walk(module):
        if isinstance(function, ast.FunctionDef):
            for top in function.body:
                found.update(node for node in ast.walk(top) if isinstance(node, ast.stmt))
    return found


def around(candidates, line):
    """The innermost statement that includes a line."""
    including = [statement for statement in candidates if _first_line(statement) <= line <= statement.end_lineno]
    return max(including, key=lambda statement: statement.lineno)


def _first_line(statement):
    decorators = getattr(statement, "decorator_list", [])
    return min(node.lineno for node in [statement, *decorators])


def inserted(source, path, log):
    """The source with a call before each statement, which appends the statement's name to the log."""
    module = ast.parse(source)
    module = _Inserter(path, statements(module)).visit(module)
    position = 1 if ast.get_docstring(module) else 0
    if "from __future__" in source:
        position += 1
    module.body[position:position] = ast.parse(PROBE.format(log=str(log))).body
    return ast.unparse(module)


class _Inserter(ast.NodeTransformer):
    def __init__(self, path, probed):
        self.path = path
        self.probed = probed

    def visit(self, node):
        self.generic_visit(node)
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if node not in self.probed or is_docstring:
            return node
        [call] = ast.parse(f"_reached({name(self.path, node)!r})").body
        return [call, node]
