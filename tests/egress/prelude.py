"""What the tests' scripts share."""

import errno
import http.client
import socket
import threading
import time
from collections.abc import Callable


def attempt(action: Callable[[], object]) -> object:
    """The result, or the name of the error."""
    try:
        return action()
    except socket.gaierror as error:
        return {socket.EAI_AGAIN: "EAI_AGAIN"}.get(error.errno or 0, "EAI_NONAME")
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, type(error).__name__)


def get(host: str, path: str = "/", port: int = 8080) -> object:
    def fetch() -> str:
        connection = http.client.HTTPConnection(host, port)
        connection.request("GET", path)
        return connection.getresponse().read().decode()

    return attempt(fetch)


def udp(family: int = socket.AF_INET) -> socket.socket:
    client = socket.socket(family, socket.SOCK_DGRAM)
    client.settimeout(20)
    return client


def query(name: bytes, kind: int = 1) -> bytes:
    """A DNS query. A `!` stands for a dot within a label."""
    labels = b"".join(bytes([len(label)]) + label.replace(b"!", b".") for label in name.split(b"."))
    return b"ab\1\0\0\1" + bytes(6) + labels + bytes([0, 0, kind, 0, 1])


def add_a_thread() -> None:
    """With another thread, a descriptor could be swapped, and guard takes more care."""
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
