"""What the scripts that talk to site.py share."""

import os
import socket
import ssl

TLS, PLAIN, RAW = (int(os.environ[name]) for name in ("TLS", "PLAIN", "RAW"))


def link(port: int, host: str = "localhost", name: str | None = None) -> socket.socket:
    """A connection to `host`. If it is to the TLS site, it asks for `name`."""
    plain = socket.create_connection((host, port))
    return ssl.create_default_context().wrap_socket(plain, server_hostname=name or host) if port == TLS else plain


def status(client: socket.socket, line: str = "GET /", host: str = "localhost", more: str = "") -> str:
    """Sends a request, and reads the reply, which must be a short one."""
    client.sendall(f"{line} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n".encode())
    reply = client.recv(9999)
    while reply.endswith(b"\r\n\r\n") and b" 200 " in reply:
        reply += client.recv(9999)
    return reply[9:12].decode()


def rest(client: socket.socket) -> tuple[bytes, str]:
    """What comes after the reply's head, if there is one, and how the connection ends."""
    data, end = b"", "end"
    try:
        while piece := client.recv(1 << 20):
            data += piece
    except ConnectionResetError:
        end = "reset"
    return data.split(b"\r\n\r\n")[-1], end
