"""Making mutants: small faults in the bodies of a file's functions. Module-level constants are not changed."""

import ast
import hashlib
import importlib.util
from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

from benchmarks.mutation import probes

# Each string is already changed in one way. A change of case seldom adds anything, and SQL and HTTP ignore it.
LEFT_OUT = ("string.lower", "string.upper")


class Outcome(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    UNREACHED = "unreached"  # no test runs its statement
    UNDECIDED = "undecided"  # a test timed out, or failed without the mutant too


@dataclass
class Mutant:
    id: str  # it stays the same while other parts of the file change
    area: str
    path: str
    line: int
    function: str
    statement: str  # as `probes` names it
    start: tuple[int, int]  # the line and column of the code that is replaced
    end: tuple[int, int]
    replacement: str
    change: str  # for people
    outcome: str = ""
    killed_by: str = ""

    def applied_to(self, source):
        lines = source.split("\n")
        first_line, first_column = self.start
        last_line, last_column = self.end
        before = lines[first_line - 1][:first_column]
        after = lines[last_line - 1][last_column:]
        lines[first_line - 1 : last_line] = [before + self.replacement + after]
        return "\n".join(lines)


def _drop_call(statement):
    """mutmut leaves alone a call that is made for its effect, such as a step of the sweep."""
    if isinstance(statement.value, libcst.Call):
        yield libcst.Pass()


OPERATORS = [(node_type, operator) for node_type, name, operator in mutation_operators if name not in LEFT_OUT]
OPERATORS.append((libcst.Expr, _drop_call))


def of(tree, path, area):
    source = (tree / path).read_text()
    wrapper = MetadataWrapper(libcst.parse_module(source))
    positions = wrapper.resolve(PositionProvider)
    statements = probes.statements(ast.parse(source))
    seen = Counter()
    found = []
    for function, node in _nodes_in_functions(wrapper.module):
        for changed in _changes_to(node):
            place = positions[node]
            source_before = _source_of(node, wrapper.module)
            replacement = _source_of(changed, wrapper.module)
            change = " ".join(f"{source_before} → {replacement}".split())
            seen[function, change] += 1
            mutant = Mutant(
                id=f"{path} {function} {change} #{seen[function, change]}",
                area=area,
                path=path,
                line=place.start.line,
                function=function,
                statement=probes.name(path, probes.around(statements, place.start.line)),
                start=(place.start.line, place.start.column),
                end=(place.end.line, place.end.column),
                replacement=replacement,
                change=_difference(source_before, replacement),
            )
            found.append(mutant)
    return found


def _difference(before, after):
    """Of code that has several lines, only those that differ."""
    old_lines = [line.strip() for line in before.splitlines()]
    new_lines = [line.strip() for line in after.splitlines()]
    removed = " ".join(line for line in old_lines if line not in new_lines)
    added = " ".join(line for line in new_lines if line not in old_lines)
    return f"{removed} → {added}"


def _nodes_in_functions(block, prefix=""):
    """Each node of a top-level function's or a method's body, with that function's qualified name."""
    for definition in block.body:
        if isinstance(definition, libcst.ClassDef):
            yield from _nodes_in_functions(definition.body, f"{prefix}{definition.name.value}.")
        elif isinstance(definition, libcst.FunctionDef):
            for node in _walk(definition.body):
                yield prefix + definition.name.value, node


def _walk(node):
    if isinstance(node, libcst.Annotation):
        return
    yield node
    for child in node.children:
        yield from _walk(child)


def _changes_to(node):
    if isinstance(node, libcst.Match):  # a whole block, which `Mutant.applied_to` could not indent
        return
    for node_type, operator in OPERATORS:
        if isinstance(node, node_type):
            yield from operator(node)


def _source_of(node, module):
    """An expression's position leaves out the brackets around it, so its source does too."""
    if isinstance(node, libcst.BaseExpression):
        node = node.with_changes(lpar=[], rpar=[])
    return module.code_for_node(node)


def shuffled(mutants, seed):
    """By a hash of their ids, so that a small edit changes a sample only a little."""
    return sorted(mutants, key=lambda mutant: hashlib.sha256(f"{seed} {mutant.id}".encode()).digest())


def write(path, source):
    """Python would keep the old bytecode for a file of the same size that was written in the same second."""
    path.write_text(source)
    Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)
