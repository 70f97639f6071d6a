"""Makes each trapped socket call with valid and invalid arguments, and prints one line for each.

Every address is one that this script holds itself, or one of its files.
"""

import ctypes
import errno
import itertools
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM, SOL_SOCKET

libc = ctypes.CDLL(None, use_errno=True)
BAD = 8
alive: list[object] = []


def pointer(data: bytes) -> int:
    alive.append(buffer := ctypes.create_string_buffer(data, len(data) + 1))
    return ctypes.addressof(buffer)


def call(label: str, name: str, *args: int) -> None:
    result = getattr(libc, name)(*map(ctypes.c_long, args))
    if name == "socket" and result >= 0:
        os.close(result)
        result = 0
    print(f"{name} {label}: {errno.errorcode[ctypes.get_errno()] if result < 0 else result}")


def bound(family: int, kind: int) -> socket.socket:
    s = socket.socket(family, kind)
    s.bind("" if family == AF_UNIX else ("127.0.0.1", 0))
    return s


def listening(family: int) -> socket.socket:
    s = bound(family, SOCK_STREAM)
    s.listen(4096)
    return s


def connected(server: socket.socket) -> socket.socket:
    s = socket.socket(server.family, server.type)
    s.connect(server.getsockname())
    if server.type == SOCK_STREAM:
        alive.append(server.accept()[0])
    return s


def paired(kind: int) -> socket.socket:
    near, far = socket.socketpair(AF_UNIX, kind)
    alive.append(far)
    return near


def v4(port: int, family: int = AF_INET) -> bytes:
    return struct.pack("=H", family) + struct.pack("!H4B8x", port, 127, 0, 0, 1)


def v6(port: int) -> bytes:
    return struct.pack("=H", AF_INET6) + struct.pack("!H14xH4B4x", port, 0xFFFF, 127, 0, 0, 1)


def unix(name: bytes) -> bytes:
    return struct.pack("=H", AF_UNIX) + name


# One port has a TCP listener and a UDP socket. The other is held, but takes neither.
tcp, shut, own_tcp, own_udp = listening(AF_INET), bound(AF_INET, SOCK_STREAM), listening(AF_INET), bound(2, 2)
PORT, CLOSED = tcp.getsockname()[1], shut.getsockname()[1]
datagrams, deaf = socket.socket(AF_INET, SOCK_DGRAM), socket.socket(AF_INET, SOCK_DGRAM)
datagrams.bind(("127.0.0.1", PORT))
deaf.bind(("127.0.0.1", CLOSED))
deaf.connect(deaf.getsockname())
local = listening(AF_UNIX)

SOCKETS: dict[str, Callable[[], socket.socket | int]] = {
    "tcp": socket.socket,
    "tcp6": lambda: socket.socket(AF_INET6),
    "bound tcp": lambda: bound(AF_INET, SOCK_STREAM),
    "established listener": lambda: listening(AF_INET),
    "established tcp": lambda: connected(own_tcp),
    "udp": lambda: socket.socket(AF_INET, SOCK_DGRAM),
    "udp6": lambda: socket.socket(AF_INET6, SOCK_DGRAM),
    "connected udp": lambda: connected(own_udp),
    "stream": lambda: socket.socket(AF_UNIX),
    "established stream": lambda: paired(SOCK_STREAM),
    "established packets": lambda: paired(SOCK_SEQPACKET),
    "datagram": lambda: socket.socket(AF_UNIX, SOCK_DGRAM),
    "paired datagram": lambda: paired(SOCK_DGRAM),
    "netlink": lambda: socket.socket(AF_NETLINK, SOCK_DGRAM),
    "file": lambda: os.open("src/a.txt", os.O_RDONLY),
    "path": lambda: os.open("src/a.txt", os.O_PATH),
    "closed": lambda: 999,
    "negative": lambda: -1,
}
ADDRESSES: dict[str, bytes | tuple[int, int]] = {
    "ipv4": v4(PORT),
    "ipv6": v6(PORT),
    "closed port": v4(CLOSED),
    "port 0": v4(0),
    "ipv6 port 0": v6(0),
    "unspecified": v4(PORT, 0),
    "unknown family": v4(PORT, 99) + bytes(12),
    "empty": b"",
    "one byte": b"\2",
    "short ipv4": v4(PORT)[:15],
    "short ipv6": v6(PORT)[:23],
    "long": v4(PORT) + bytes(113),
    "negative length": (id(libc), -1),
    "unreadable": (BAD, 16),
    "abstract": unix(local.getsockname()),
    "no directory": unix(b"none/x"),
    "no socket": unix(b"src/a.txt"),
    "no name": unix(b""),
    "long path": unix(b"x" * 109),
    "kernel": struct.pack("=H10x", AF_NETLINK),
}


def control(level: int, kind: int, data: bytes, length: int | None = None) -> bytes:
    return struct.pack("Nii", 16 + len(data) if length is None else length, level, kind) + data + bytes(-len(data) % 8)


CONTROLS = {
    "descriptor": control(SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", 0)),
    "closed descriptor": control(SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", 999)),
    "many descriptors": control(SOL_SOCKET, socket.SCM_RIGHTS, bytes(4 * 254)),
    "credentials": control(
        SOL_SOCKET, socket.SCM_CREDENTIALS, struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
    ),
    "short credentials": control(SOL_SOCKET, socket.SCM_CREDENTIALS, bytes(4)),
    "unknown type": control(SOL_SOCKET, 999, bytes(4)),
    "unknown level": control(999, 1, bytes(4)),
    "unknown IP type": control(0, 999, bytes(4)),
    "hop limit": control(0, socket.IP_TTL, struct.pack("i", 9)),
    "short header": control(0, 0, b"", 3),
    "long header": control(0, 0, b"", 99),
}


def address_of(address: bytes | tuple[int, int]) -> tuple[int, int]:
    return (pointer(address), len(address)) if isinstance(address, bytes) else address


def header(
    address: tuple[int, int] = (0, 0), parts: tuple[int, int] | None = None, extra: tuple[int, int] = (0, 0)
) -> bytes:
    return struct.pack("PiPNPNi4x", *address, *(parts or part(pointer(b"abc"), 3)), *extra, 0)


def part(at: int, length: int) -> tuple[int, int]:
    return pointer(struct.pack("Pq", at, length)), 1


def on_each_socket(label: str, name: str, *args: int) -> None:
    for kind, make in SOCKETS.items():
        made = make()
        call(f"{kind}, {label}", name, made if isinstance(made, int) else made.fileno(), *args)
        if kind in ("file", "path"):
            os.close(int(str(made)))
        alive[:] = [kept for kept in alive if not isinstance(kept, socket.socket)]


def creation() -> None:
    for family, kind, protocol in itertools.product(
        [-1, 0, 1, 2, 10, 16, 99], [0, 1, 2, 4, 11, 75, 0x801], [-1, 0, 6, 17, 99, 999]
    ):
        # Guard hides these, whether or not the kernel has them.
        if family != AF_NETLINK or protocol not in (6, 17):
            call(f"{family} {kind} {protocol}", "socket", family, kind, protocol)
            call(f"{family} {kind} {protocol}", "socketpair", family, kind, protocol, BAD)
            ends = (ctypes.c_int * 2)(-1, -1)
            call(f"{family} {kind} {protocol} with room", "socketpair", family, kind, protocol, ctypes.addressof(ends))
            for end in ends:
                libc.close(end)


def addresses() -> None:
    for label, address in ADDRESSES.items():
        on_each_socket(label, "connect", *address_of(address))
        on_each_socket(label, "bind", *address_of(address))
    for backlog in -1, 5:
        on_each_socket(str(backlog), "listen", backlog)


def sends() -> None:
    quiet, large = socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT, pointer(bytes(70000))
    for label, address in ADDRESSES.items():
        on_each_socket(label, "sendto", large, 3, quiet, *address_of(address))
        on_each_socket(label, "sendmsg", pointer(header(address_of(address))), quiet)
    for label, to in ("ipv4", v4(PORT)), ("closed port", v4(CLOSED)):
        for what, args in {
            "unreadable": (BAD, 3, quiet),
            "too long": (large, 65508, quiet),
            "far too long": (large, 70000, quiet),
            "urgent": (large, 3, quiet | socket.MSG_OOB),
        }.items():
            on_each_socket(f"{label}, {what}", "sendto", *args, *address_of(to))
    messages = {
        "unreadable data": header(parts=part(BAD, 3)),
        "negative length": header(parts=part(large, -1)),
        "unreadable parts": header(parts=(BAD, 1)),
        "no parts": header(parts=(0, 0)),
        "many parts": header(parts=(large, 1025)),
        "unreadable control": header(extra=(BAD, 16)),
        "huge control": header(extra=(large, 1 << 40)),
    } | {label: header(extra=address_of(data)) for label, data in CONTROLS.items()}
    for label, message in messages.items():
        on_each_socket(label, "sendmsg", pointer(message), quiet)
        on_each_socket(label, "sendmmsg", pointer(header() + bytes(8) + message + bytes(8)), 2, quiet)
    on_each_socket("unreadable", "sendmsg", BAD, quiet)
    for count in 0, 1:
        on_each_socket(f"{count} unreadable", "sendmmsg", BAD, count, quiet)


def others() -> None:
    room = pointer(bytes(128))
    for label, at in {
        "room": pointer(struct.pack("i", 128)),
        "negative": pointer(b"\xff" * 4),
        "unreadable": BAD,
    }.items():
        on_each_socket(label, "getpeername", room, at)
        on_each_socket(label, "recvfrom", room, 1, socket.MSG_DONTWAIT, room, at)
    on_each_socket("unreadable", "recvmsg", BAD, 0)
    programs = {"valid": (1, pointer(struct.pack("HBBI", 6, 0, 0, 99))), "unreadable": (1, BAD), "empty": (0, 0)}
    for label, program in programs.items():
        on_each_socket(f"filter {label}", "setsockopt", SOL_SOCKET, 26, pointer(struct.pack("HP", *program)), 16)
    on_each_socket("filter short", "setsockopt", SOL_SOCKET, 26, room, 3)
    on_each_socket("filter none", "setsockopt", SOL_SOCKET, 27, room, 4)


# With another thread and a datagram socket, guard makes the calls that it would leave to the kernel.
if sys.argv[2] == "threads":
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    spare = socket.socket(AF_UNIX, SOCK_DGRAM)
globals()[sys.argv[1]]()
