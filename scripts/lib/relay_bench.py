"""The part of scripts/bench-egress that times connections which guard checks or inspects.

As a program, it is one of that benchmark's servers or clients: relay_bench.py ROLE [PORT].
"""

import contextlib
import os
import re
import socket
import ssl
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from lib.harness import QUIET_RUN, SANDLOCK, medians, print_heading, print_row
from lib.sites import server, sites

HOST = "shop.test"
MITMDUMP = os.environ.get("MITMDUMP", "mitmdump")
ROLE = [sys.executable, "-B", "-m", "lib.relay_bench"]
SIZE = 512 << 20
EVENTS = 200
CONNECTIONS = 5000
# A contender's prefix for a client, and its ports for plain HTTP and for TLS.
Way = tuple[list[str], int, int]


def backend(client: socket.socket) -> None:
    """Sends events, takes an upload, or takes bytes of another protocol."""
    with client, client.makefile("rb") as stream:
        first, room = stream.readline(), bytearray(1 << 20)
        head = b"".join(iter(stream.readline, b"\r\n")) if b"HTTP" in first else b""
        if first.startswith(b"GET"):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
            for _ in range(EVENTS):
                time.sleep(0.003)
                client.sendall(b"data: %f\n\n" % time.monotonic())
        elif first:
            length = re.search(rb"(?i)content-length: (\d+)", head)
            left = int(length[1]) if length else 4 * SIZE
            while left and (count := stream.readinto1(room)):
                left -= count
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


def serve(_: int) -> None:
    listener = socket.create_server(("", 8000))
    while True:
        threading.Thread(target=backend, args=[listener.accept()[0]]).start()


def secure(port: int, context: ssl.SSLContext) -> ssl.SSLSocket:
    return context.wrap_socket(socket.create_connection((HOST, port)), server_hostname=HOST)


def trusting_anyone() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def send_raw(_: int) -> None:
    with socket.create_connection((HOST, 8000)) as link:
        start, block = time.perf_counter(), bytes(1 << 20)
        link.sendall(b"raw\n")
        for _ in range(4 * SIZE // len(block)):
            link.sendall(block)
        link.recv(1)
        print(4 * SIZE / (time.perf_counter() - start))


def follow_events(port: int) -> None:
    with secure(port, trusting_anyone()) as link:
        link.sendall(f"GET /events HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n\r\n".encode())
        delays: list[float] = []
        while len(delays) < EVENTS:
            piece = link.recv(1 << 16) or sys.exit("the stream was cut short")
            delays += [time.monotonic() - float(sent) for sent in re.findall(rb"data: ([\d.]+)\n", piece)]
        print(statistics.median(delays))


def hold_connections(port: int) -> None:
    context, held = trusting_anyone(), []
    for _ in range(CONNECTIONS):
        held.append(secure(port, context))
        held[-1].sendall(f"GET /small HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
        assert b" 200 " in held[-1].recv(4096)
    print("open", flush=True)
    sys.stdin.read()


def output(argv: list[str]) -> str:
    return subprocess.check_output(argv, stdin=subprocess.DEVNULL, start_new_session=True, text=True, timeout=120)


def download(scheme: str, way: Way) -> float:
    prefix, plain, tls = way
    url = f"{scheme}://{HOST}:{tls if scheme == 'https' else plain}/large"
    return float(output([*prefix, "curl", "-skf", "--http1.1", "-o", "/dev/null", "-w", "%{speed_download}", url]))


def requests(scheme: str, options: str, way: Way) -> float:
    prefix, plain, tls = way
    report = output(
        [*prefix, "h2load", *options.split(), f"{scheme}://{HOST}:{tls if scheme == 'https' else plain}/small"]
    )
    rate = re.search(r"([\d.]+) req/s", report)
    return float(rate[1]) if rate and " 0 failed" in report else float("nan")


def by_role(role: str, way: Way) -> float:
    return float(output([*way[0], *ROLE, role, str(way[2])]))


WORKLOADS: list[tuple[str, Callable[[Way], float], float, str]] = [
    ("another protocol, MB/s", partial(by_role, "raw"), 1e-6, "direct checked"),
    ("download, plain HTTP, MB/s", partial(download, "http"), 1e-6, ""),
    ("download, TLS, MB/s", partial(download, "https"), 1e-6, ""),
    ("requests a second, plain HTTP", partial(requests, "http", "--h1 -c4 -n2000"), 1, ""),
    ("requests a second, TLS", partial(requests, "https", "--h1 -c4 -n2000"), 1, ""),
    ("requests a second, HTTP/2", partial(requests, "https", "-c1 -m16 -n2000"), 1, ""),
    ("new TLS connections a second", partial(requests, "https", "--h1 -c100 -n100"), 1, ""),
    ("delay of a stream's event, µs", partial(by_role, "events"), 1e6, ""),
]


def peak_memory(argv: list[str]) -> float:
    """Of guard itself in MB, once its command has printed a line."""
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as guard:
        assert guard.stdout and guard.stdout.readline()
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{guard.pid}/status").read_text())
    assert peak
    return int(peak[1]) * 1024 / 1e6


@contextlib.contextmanager
def contenders(directory: Path) -> Iterator[dict[str, Way]]:
    bundle = directory / "for-sandlock.pem"
    bundle.write_bytes((directory / "ca.pem").read_bytes())
    sandlock = [
        SANDLOCK,
        "run",
        "-r",
        "/",
        "-w",
        "/dev/null",
        "--http-allow",
        f"GET {HOST}/*",
        "--http-inject-ca",
        str(bundle),
    ]
    mitmproxy = [MITMDUMP, "-q", "--mode", f"reverse:http://{HOST}@8080", "--mode", f"reverse:https://{HOST}@8443"]
    for setting in (
        f"confdir={directory}/mitm",
        "stream_large_bodies=1",
        f"ssl_verify_upstream_trusted_ca={directory}/ca.pem",
    ):
        mitmproxy += ["--set", setting]
    (directory / "stream.py").write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
    with server([*mitmproxy, "-s", directory / "stream.py"], 8443):
        yield {
            "direct": ([], 80, 443),
            "checked": ([*QUIET_RUN, "--allow", f"egress({HOST})", "--"], 80, 443),
            "inspected": ([*QUIET_RUN, "--allow", f"egress(GET,PUT {HOST}/**)", "--"], 80, 443),
            "sandlock": ([*sandlock, "--"], 80, 443),
            "mitmproxy": ([], 8080, 8443),
        }


def attempt(measure: Callable[[Way], float], ways: dict[str, Way], name: str) -> float:
    try:
        return measure(ways[name])
    except subprocess.SubprocessError:
        return float("nan")


def report(directory: Path, rounds: int) -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    with sites(directory, [HOST], 10**9, False), server([*ROLE, "serve"], 8000), contenders(directory) as ways:
        (directory / "files/small").write_bytes(bytes(1000))
        for name, size in ("files/large", SIZE), ("upload", 1 << 30):
            with (directory / name).open("wb") as file:
                file.truncate(size)
        print_heading("Workload", *ways)
        for name, measure, scale, only in WORKLOADS:
            median = medians(rounds, only.split() or ways, partial(attempt, measure, ways))
            print_row(name, *(f"{median[way] * scale:,.0f}" if way in median else "" for way in ways))
        upload = ["sh", "-c", f"curl -sf -T {directory}/upload https://{HOST}/upload && echo done && cat"]
        print()
        print_heading("Guard's peak memory, MB", "checked", "inspected")
        for name, argv in ("an upload of 1 GB", upload), (f"{CONNECTIONS:,} open connections", [*ROLE, "hold", "443"]):
            print_row(name, *(f"{peak_memory([*ways[way][0], *argv]):.0f}" for way in ("checked", "inspected")))


if __name__ == "__main__":
    roles = {"serve": serve, "raw": send_raw, "events": follow_events, "hold": hold_connections}
    roles[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 0)
