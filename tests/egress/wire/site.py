"""site.py DIRECTORY COMMAND...: runs COMMAND beside some servers, whose ports it gets as variables.

TLS and PLAIN are web sites, RAW greets and then echoes, and PROXY is an HTTP proxy. Each request is noted in
DIRECTORY/seen. DIRECTORY/site.pem is the sites' self-signed certificate.
"""

import contextlib
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

directory = Path(sys.argv[1])
if not (directory / "site.pem").exists():
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.key -out site.pem -subj /CN=site"
    names = "subjectAltName=DNS:localhost,DNS:shop.test,DNS:neighbour.test,IP:127.0.0.1"
    subprocess.run([*new.split(), "-addext", names], cwd=directory, check=True, capture_output=True)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(directory / "site.pem", directory / "site.key")
seen = (directory / "seen").open("w", buffering=1)


def abort(client: socket.socket) -> None:
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def read_head(stream: BinaryIO) -> tuple[list[str], dict[str, str]]:
    words, headers = stream.readline().decode().split() or stream.readline().decode().split(), {}
    while words and (line := stream.readline().decode().strip()):
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return words, headers


def site(client: socket.socket) -> None:
    stream = client.makefile("rb")
    while (head := read_head(stream))[0]:
        (method, path, _), headers = head
        body = stream.read(int(headers.get("content-length", 0)))
        seen.write(f"{method} {headers.get('host', '').split(':')[0]}{path}{f' {len(body)}' * bool(body)}\n")
        if "upgrade" in headers:
            client.sendall(b"HTTP/1.1 101 X\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
            while data := client.recv(99):
                client.sendall(data.upper())
        elif path == "/stream":
            # The rest comes only once the client has shown that it has the first event.
            client.sendall(b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
            Path("next").read_bytes()
            client.sendall(b"4\r\ntwo\n\r\n0\r\n\r\n")
        elif path in ("/reset", "/cut"):
            client.sendall(b"HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\npart")
            return abort(client) if path == "/reset" else None
        else:
            body = body or b"hello"
            client.sendall(b"HTTP/1.1 200 X\r\nX-MiXed: 1\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            if path == "/last":
                return None
    return None


def secure_site(client: socket.socket) -> None:
    with context.wrap_socket(client, server_side=True) as secure:
        site(secure)


def raw(client: socket.socket) -> None:
    client.sendall(b"220 hi\n")
    total = 0
    while data := client.recv(1 << 20):
        total += len(data)
        if data == b"reset":
            return abort(client)
        if data[0]:
            client.sendall(data)
    seen.write(f"raw {total}\n")
    return client.sendall(b"bye")


def carry(source: socket.socket, sink: socket.socket) -> None:
    while data := source.recv(1 << 16):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


def proxy(client: socket.socket) -> None:
    words, headers = read_head(client.makefile("rb"))
    seen.write(f"{words[0]} {words[1].split(':')[0]} {headers.get('proxy-authorization', '-')}\n")
    server = socket.create_connection(("127.0.0.1", int(words[1].split(":")[1])))
    client.sendall(b"HTTP/1.1 200 X\r\n\r\n")
    background(carry, client, server)
    carry(server, client)


def background(work: Callable[..., None], *args: object) -> None:
    def run() -> None:
        with contextlib.suppress(OSError, ValueError, IndexError):
            work(*args)

    threading.Thread(target=run, daemon=True).start()


def serve(handle: Callable[[socket.socket], None]) -> str:
    def one(client: socket.socket) -> None:
        with client:
            handle(client)

    def accept() -> None:
        while True:
            background(one, server.accept()[0])

    server = socket.create_server(("127.0.0.1", 0))
    background(accept)
    return str(server.getsockname()[1])


ports = {"TLS": serve(secure_site), "PLAIN": serve(site), "RAW": serve(raw), "PROXY": serve(proxy)}
environment = os.environ | ports
if "PROXY_LOGIN" in environment:
    environment["https_proxy"] = f"http://{environment.pop('PROXY_LOGIN')}@127.0.0.1:{ports['PROXY']}"
status = subprocess.call(sys.argv[2:], env=environment)
while "WAIT_FOR" in environment and environment["WAIT_FOR"] not in (directory / "seen").read_text():
    time.sleep(0.01)
sys.exit(status)
