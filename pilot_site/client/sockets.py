"""A connection for the hook. Importing `socket` or `http.client` would cost it more than all the rest of its work.

CPython's private `_socket` module is used where it works, and the public `socket` everywhere else.
"""

TYPE_CHECKING = False  # `typing` is slow to import too
if TYPE_CHECKING:
    from _socket import socket

SOCKET_METHODS_USED = ("settimeout", "sendall", "recv", "close")


def _connect(host: str, port: int, timeout: float) -> "socket":
    try:
        return _connect_quickly(host, port, timeout)
    except OSError:
        raise
    except Exception:  # a private module may be absent, or fail in any way
        from socket import create_connection

        return create_connection((host, port), timeout)


def _connect_quickly(host: str, port: int, timeout: float) -> "socket":
    import _socket

    connection = _socket.socket()
    for method in SOCKET_METHODS_USED:
        if not hasattr(connection, method):
            raise AttributeError(method)
    connection.settimeout(timeout)
    connection.connect((host.encode(), port))  # a str host would import the idna codec
    return connection
