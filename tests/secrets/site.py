"""Notes each request, and echoes its head. Under /git/ it serves the project to whoever signs in."""

import base64
import gzip
import os
import ssl
import subprocess
import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = os.getcwd()
os.chdir(os.path.dirname(__file__))


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self):
        if self.headers["Transfer-Encoding"]:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return zlib.decompress(body, 47) if self.headers["Content-Encoding"] in ("gzip", "deflate") else body

    def note(self, text):
        with open(f"{self.server.server_port}.log", "ab") as log:
            log.write(text + b"\n")

    def do_GET(self):
        login = self.headers.get("Authorization", "")
        login = base64.b64decode(login[6:]).decode() if login.lower().startswith("basic ") else login
        head, body = f"{self.path} login={login}\n{self.headers}".encode(), self.body()
        self.note(head + body)
        if self.headers["Upgrade"] == "websocket":
            self.echo_frames(login.encode())
        elif self.path.startswith("/git/"):
            self.serve_git(login, body)
        elif self.path == "/gzip":
            self.reply(200, gzip.compress(head), {"Content-Encoding": "gzip"})
        else:
            self.reply(200, head, {"X-Login": login})

    do_POST = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def echo_frames(self, greeting):
        self.wfile.write(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
        while head := self.rfile.read(6):
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.note(b"frame " + text)
            self.wfile.write(bytes([0x81, len(greeting)]) + greeting)
        self.close_connection = True

    def serve_git(self, login, body):
        if not login.endswith("Zq7x"):
            return self.reply(401, b"", {"WWW-Authenticate": "Basic"})
        refs = ["--advertise-refs"] if self.command == "GET" else []
        command = ["git", "upload-pack", "--stateless-rpc", *refs, PROJECT]
        output = subprocess.run(command, input=body, capture_output=True, check=True).stdout
        start, kind = (b"001e# service=git-upload-pack\n0000", "advertisement") if refs else (b"", "result")
        return self.reply(200, start + output, {"Content-Type": f"application/x-git-upload-pack-{kind}"})

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
server.handle_error = lambda *_: None
if sys.argv[1] == "https":
    if not os.path.exists("ca.pem"):
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        subprocess.run(
            f"{new} -keyout ca.key -out ca.pem -subj /CN=ca -addext keyUsage=keyCertSign && "
            f"{new} -keyout site.key -out site.pem -subj /CN=site -CA ca.pem -CAkey ca.key "
            "-addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1",
            shell=True,
            check=True,
            capture_output=True,
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("site.pem", "site.key")
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print(server.server_port, flush=True)
server.serve_forever()
