"""A network of its own with web sites under real names, served by nginx. Nothing in it can reach another machine."""

import contextlib
import os
import resource
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

ADDRESS = "192.0.2.10"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{ worker_connections 16000; }}
http {{
    access_log off; client_max_body_size 0; keepalive_requests {requests};
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 80 backlog=4096; listen 443 ssl http2 backlog=4096;
        ssl_certificate site.pem; ssl_certificate_key site.key; ssl_protocols TLSv1.2 TLSv1.3;
        sendfile on; root files;
        location / {{ try_files $uri @backend; }}
        location @backend {{
            proxy_pass http://127.0.0.1:8000; proxy_http_version 1.1; proxy_set_header Host $host;
            proxy_buffering off; proxy_request_buffering {buffers};
        }}
    }}
}}
"""


def enter_namespaces() -> None:
    """Starts this script again in a network and a mount namespace, unless that has happened."""
    if "GUARD_SITES" not in os.environ:
        os.environ["GUARD_SITES"] = "1"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", "--mount", sys.executable, *sys.argv])
    for name in [name for name in os.environ if any(part in name.upper() for part in ("PROXY", "CERT", "_CA"))]:
        del os.environ[name]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    subprocess.run(["ip", "-batch", "-"], input=f"link set lo up\naddr add {ADDRESS} dev lo\n", text=True, check=True)


def make_certificates(directory: Path, names: Sequence[str]) -> None:
    """ca.pem, and site.pem with site.key."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    listed = ",".join(f"DNS:{name}" for name in names)
    for arguments in [
        "-keyout ca.key -out ca.pem -subj /CN=sites -addext keyUsage=keyCertSign",
        f"-keyout site.key -out site.pem -subj /CN=site -CA ca.pem -CAkey ca.key -addext subjectAltName={listed}"
        + " -addext basicConstraints=CA:false",
    ]:
        subprocess.run(f"{new} {arguments}".split(), cwd=directory, check=True, capture_output=True)


@contextlib.contextmanager
def server(argv: Sequence[str | Path], port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server for the time of the block, which starts once the port is open."""
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                sys.exit(f"{argv[0]} did not start")
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def sites(directory: Path, names: Sequence[str], requests: int, buffers: bool) -> Iterator[None]:
    """Serves DIRECTORY/files, and passes other requests to port 8000. A connection takes so many requests."""
    make_certificates(directory, names)
    (directory / "files").mkdir()
    (directory / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(names)}\n")
    subprocess.run(["mount", "--bind", directory / "hosts", "/etc/hosts"], check=True)
    (directory / "nginx.conf").write_text(
        "user root;" + NGINX.format(requests=requests, buffers="on" if buffers else "off")
    )
    os.environ["SSL_CERT_FILE"] = str(directory / "ca.pem")
    with server(["/usr/sbin/nginx", "-e", "error.log", "-p", directory, "-c", "nginx.conf"], 443):
        yield
