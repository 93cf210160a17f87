"""The ways in which a small file gets damaged."""


def delete(path):
    path.unlink()


def empty(path):
    path.write_bytes(b"")


def cut(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])


def garble(path):
    path.write_bytes(b"\xff" * path.stat().st_size)
