"""lab.py DIRECTORY COMMAND...: runs COMMAND on a small network, in namespaces that `unshare` has just made.

This machine is 198.51.100.2. A far machine has the other addresses, with a resolver, a web site on 8080, a proxy on 3128
and a UDP echo on 9999 and 443. Whatever reaches a server is noted in DIRECTORY/seen. DIRECTORY/resolv.conf and hosts are mounted
on /etc.
"""

import contextlib
import ctypes
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

NEAR = "198.51.100.2"
FAR = ["198.51.100.1/24", "2001:db8:1::1/64"]
SERVED = [
    "192.0.2.10",
    "192.0.2.11",
    "192.0.2.12",
    "192.0.2.53",
    "192.0.2.54",
    "10.0.0.5",
    "2001:db8::10",
    "2001:db8::53",
]
ZONE = {
    "api.good.test": ["192.0.2.10"],
    "both.good.test": ["192.0.2.10", "192.0.2.12", "2001:db8::10"],
    "six.good.test": ["2001:db8::10"],
    "alias.good.test": ["edge.cdn.test"],
    "edge.cdn.test": ["192.0.2.12"],
    "large.good.test": ["192.0.2.10"] * 60,
    "silent.good.test": ["192.0.2.99"],
    "inner.good.test": ["127.0.0.1"],
    "private.good.test": ["10.0.0.5"],
    "data.bad.test": ["192.0.2.11"],
    "six.bad.test": ["2001:db8::10"],
    "neighbour.bad.test": ["192.0.2.10"],
    "proxy.corp.test": ["192.0.2.54"],
    # The first address refuses, and the second never answers.
    "third.bad.test": ["198.51.100.1", "192.0.2.99", "192.0.2.12"],
    "second-proxy.corp.test": ["198.51.100.1", "192.0.2.54"],
    # For a search in one.test, two.test and three.test.
    "both.eu": ["192.0.2.10"],
    "both.eu.two.test": ["192.0.2.11"],
    "only.eu.three.test": ["192.0.2.12"],
    "empty.one.test": [],
    "empty.two.test": ["192.0.2.11"],
    "fails.two.test": ["192.0.2.11"],
    "data.bad.test.any.test": ["192.0.2.12"],
    "guard-wildcard.test.any.test": ["192.0.2.12"],
} | {f"n{number}.bad.test": ["192.0.2.10"] for number in range(300)}
CLONE_NEWNET = 0x4000_0000
A, CNAME, TXT, AAAA = 1, 5, 16, 28
directory = Path(sys.argv[1])
libc = ctypes.CDLL(None)


def note(event: str) -> None:
    with (directory / "seen").open("a") as seen:
        seen.write(event + "\n")


def background(work: Callable[..., object], *args: object) -> None:
    def run() -> None:
        with contextlib.suppress(OSError):
            work(*args)

    threading.Thread(target=run, daemon=True).start()


def wire(name: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def records(name: str, kind: int) -> list[bytes]:
    def record(kind: int, data: bytes) -> bytes:
        return wire(name) + struct.pack("!HHIH", kind, 1, 60, len(data)) + data

    found = [record(TXT, b"\4text")] if kind == TXT else []
    for value in ZONE[name]:
        if value in ZONE:
            found += [record(CNAME, wire(value)), *records(value, kind)]
        elif kind == (AAAA if ":" in value else A):
            found.append(record(kind, socket.inet_pton(socket.AF_INET6 if ":" in value else socket.AF_INET, value)))
    return found


def resolve(query: bytes, limit: int) -> bytes:
    end, labels = 12, []
    while query[end]:
        labels.append(query[end + 1 : end + 1 + query[end]].decode().lower())
        end += 1 + query[end]
    name = ".".join(labels)
    note(f"query {name}" + (" with more" if query[end + 5 :] else ""))
    found = records(name, query[end + 2]) if name in ZONE else []
    is_cut = len(b"".join(found)) > limit
    flags = 0x8180 | is_cut << 9 | (0 if name in ZONE else 2 if name == "fails.one.test" else 3)
    found = [] if is_cut else found
    return query[:2] + struct.pack("!5H", flags, 1, len(found), 0, 0) + query[12 : end + 5] + b"".join(found)


def resolve_stream(client: socket.socket) -> None:
    stream = client.makefile("rb")
    reply = resolve(stream.read(int.from_bytes(stream.read(2), "big")), 65000)
    client.sendall(len(reply).to_bytes(2, "big") + reply)


def knock(kind: str, port: int) -> bytes:
    """Whether the far machine gets through to a port of this one."""
    assert libc.setns(far, CLONE_NEWNET) == 0
    with socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as visitor:
        visitor.settimeout(1)
        try:
            visitor.connect((NEAR, port))
            visitor.send(b"knock")
        except OSError:
            return b"closed"
    return b"sent"


def answer_late(opens: bool) -> None:
    """Drops the first SYN for port 8081, by a full queue. The second is accepted or refused."""
    assert libc.setns(far, CLONE_NEWNET) == 0
    server = socket.create_server(("192.0.2.10", 8081), backlog=0)
    filler = socket.create_connection(("192.0.2.10", 8081))

    def overflows() -> str:
        names, values = (line.split() for line in Path("/proc/thread-self/net/netstat").read_text().splitlines()[:2])
        return values[names.index("ListenOverflows")]

    def answer(before: str) -> None:
        while overflows() == before:
            time.sleep(0.02)
        with server, filler:
            if opens:
                server.accept()
                client = server.accept()[0]
                server.close()
                client.sendall(b"late")

    background(answer, overflows())


def serve_http(client: socket.socket) -> None:
    """A site, and a proxy that plays the site itself. It keeps a connection open for further requests."""
    stream, role = client.makefile("rb"), "proxy" if client.getsockname()[1] == 3128 else "site"
    while words := stream.readline().decode().split():
        headers = dict(line.decode().lower().strip().split(": ", 1) for line in iter(stream.readline, b"\r\n"))
        if words[1].endswith(":1001"):
            # It takes no data.
            client.sendall(b"HTTP/1.1 200 X\r\n\r\n")
            threading.Event().wait()
        if words[1].endswith(":1002"):
            client.sendall(b"HTTP/1.1 200 X\r\n\r\npart")
            client.recv(1)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return
        if words[1].endswith(":1003"):
            client.sendall(b"HTTP/1.1 200 X\r\n\r\n")
            try:
                while data := client.recv(1 << 16):
                    client.sendall(data)
            except ConnectionResetError:
                note("reset")
            return
        body = stream.read(int(headers.get("content-length", 0)))
        note(f"{role} {words[0]} {words[1]} {headers.get('host')}")
        if words[0] == "CONNECT":
            client.sendall(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n" % (200 if words[1].endswith(":8080") else 403))
            continue
        if words[1].startswith("/knock/"):
            body = knock(words[1].split("/")[2], int(words[1].split("/")[3]))
        if words[1].startswith("/slow/"):
            answer_late(opens=words[1] == "/slow/open")
        if words[1] == "/address":
            body = client.getsockname()[0].encode()
        status, body = 404 if ".git/" in words[1] else 200, body or b"hello"
        client.sendall(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
        if headers.get("connection") == "close":
            return


def echo(data: bytes) -> bytes:
    note(f"datagram {data.decode()}")
    return data


def on_streams(server: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    def serve(client: socket.socket) -> None:
        with client:
            handle(client)

    def accept() -> None:
        while True:
            background(serve, server.accept()[0])

    server.listen(1024)
    background(accept)


def on_datagrams(server: socket.socket, handle: Callable[[bytes], bytes]) -> None:
    def receive() -> None:
        while True:
            data, peer = server.recvfrom(65535)
            server.sendto(handle(data), peer)

    background(receive)


def bound(kind: int, address: str, port: int) -> socket.socket:
    server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    server.bind((address, port))
    return server


def start_servers(addresses: list[str]) -> None:
    for address in addresses:
        on_streams(bound(socket.SOCK_STREAM, address, 8080), serve_http)
        on_streams(bound(socket.SOCK_STREAM, address, 3128), serve_http)
        on_streams(bound(socket.SOCK_STREAM, address, 53), resolve_stream)
        on_datagrams(bound(socket.SOCK_DGRAM, address, 53), lambda query: resolve(query, 400))
        on_datagrams(bound(socket.SOCK_DGRAM, address, 9999), echo)
        on_datagrams(bound(socket.SOCK_DGRAM, address, 443), echo)


def configure(addresses: list[str], *more: str) -> None:
    adds = [
        f"addr add {address} dev {'wire' if '/' in address else 'lo'}{' nodad' * (':' in address)}"
        for address in addresses
    ]
    lines = ["link set lo up", "link set wire up", *adds, *more]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


near = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
assert libc.unshare(CLONE_NEWNET) == 0
far = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
pair = ["ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", f"/proc/self/fd/{near}"]
subprocess.run(pair, pass_fds=[near], check=True)
configure(FAR + SERVED)
start_servers(SERVED)
assert libc.setns(near, CLONE_NEWNET) == 0
configure([f"{NEAR}/24", "2001:db8:1::2/64"], *(f"route add default via {address.split('/')[0]}" for address in FAR))
start_servers(["127.0.0.1", "127.0.0.11"])
Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"{os.getgid()} {os.getgid()}")
for name in "resolv.conf", "hosts":
    assert libc.mount(bytes(directory / name), f"/etc/{name}".encode(), None, 0x1000, None) == 0
if not Path("/etc/resolv.conf").resolve().is_relative_to("/run"):
    assert libc.mount(b"none", b"/run", b"tmpfs", 0, None) == 0
    Path("/run/nscd").mkdir()
    cache = socket.socket(socket.AF_UNIX)
    cache.bind("/run/nscd/socket")
    on_streams(cache, lambda client: note("nscd"))
sys.exit(subprocess.call(["setpriv", "--ambient-caps=-all", "--inh-caps=-all", *sys.argv[2:]]))
