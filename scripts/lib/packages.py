"""Packs one build of guard as an archive, a wheel, an npm package and a .deb, for scripts/release.

usage: packages.py ARCHITECTURE PROGRAM SHARE-DIRECTORY OUTPUT-DIRECTORY

No package runs a script as it is installed, and none puts an interpreter in front of the program.
"""

import base64
import gzip
import hashlib
import io
import json
import os
import sys
import tarfile
import time
import tomllib
import zipfile
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[2]
CRATE = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]
VERSION, SUMMARY = CRATE["version"], CRATE["description"]
# On PyPI and npm, `guard` is the name of other people's projects, which an upgrade would fetch in this one's place.
NAME = "guard-supervisor"
TIME = int(os.environ["SOURCE_DATE_EPOCH"])
ELSEWHERE = {"x86_64": {"npm": "x64", "debian": "amd64"}, "aarch64": {"npm": "arm64", "debian": "arm64"}}

Files = dict[str, bytes]


def mode_of(content: bytes) -> int:
    return 0o755 if content.startswith(b"\x7fELF") else 0o644


def fields(*pairs: tuple[str, object]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in pairs).encode()


def tar_gz(top: str, files: Files) -> bytes:
    directories = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name in sorted({"", *directories, *files}):
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.mtime, entry.uname, entry.gname = TIME, "root", "root"
            if name in files:
                entry.size, entry.mode = len(files[name]), mode_of(files[name])
                tar.addfile(entry, io.BytesIO(files[name]))
            else:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(entry)
    return gzip.compress(packed.getvalue(), mtime=0)


def archive(architecture: str, files: Files) -> tuple[str, bytes]:
    name = f"guard-{VERSION}-{architecture}"
    return f"{name}.tar.gz", tar_gz(name, files)


def wheel(architecture: str, files: Files) -> tuple[str, bytes]:
    name = f"{NAME.replace('-', '_')}-{VERSION}"
    # A static program suits both C libraries.
    platforms = [f"manylinux_2_17_{architecture}", f"musllinux_1_1_{architecture}"]
    about = fields(
        ("Metadata-Version", "2.1"),
        ("Name", NAME),
        ("Version", VERSION),
        ("Summary", SUMMARY),
        ("Description-Content-Type", "text/markdown"),
    )
    tags = [("Tag", f"py3-none-{platform}") for platform in platforms]
    members = {f"{name}.data/data/{path}": content for path, content in files.items() if path.startswith("share/")} | {
        f"{name}.data/scripts/guard": files["bin/guard"],
        f"{name}.dist-info/METADATA": about + b"\n" + files["share/doc/guard/README.md"],
        f"{name}.dist-info/WHEEL": fields(
            ("Wheel-Version", "1.0"), ("Generator", "guard"), ("Root-Is-Purelib", "false"), *tags
        ),
    }
    record = ""
    for path, content in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(content)}\n"
    members[f"{name}.dist-info/RECORD"] = f"{record}{name}.dist-info/RECORD,,\n".encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for path, content in members.items():
            entry = zipfile.ZipInfo(path, time.gmtime(TIME)[:6])
            entry.external_attr = (0o100000 | mode_of(content)) << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"{name}-py3-none-{'.'.join(platforms)}.whl", packed.getvalue()


def npm_package(architecture: str, files: Files) -> tuple[str, bytes]:
    cpu = ELSEWHERE[architecture]["npm"]
    manifest = {
        "name": NAME,
        "version": VERSION,
        "description": SUMMARY,
        "bin": {"guard": "bin/guard"},
        "os": ["linux"],
        "cpu": [cpu],
    }
    own = {"package.json": json.dumps(manifest, indent=2).encode(), "README.md": files["share/doc/guard/README.md"]}
    return f"{NAME}-{VERSION}-linux-{cpu}.tgz", tar_gz("package", files | own)


def deb(architecture: str, files: Files) -> tuple[str, bytes]:
    debian = ELSEWHERE[architecture]["debian"]
    installed = {}
    for path, content in files.items():
        if path.startswith("share/man/"):
            installed[f"usr/{path}.gz"] = gzip.compress(content, mtime=0)
        else:
            installed[f"usr/{path}".replace("zsh/site-functions", "zsh/vendor-completions")] = content
    control = fields(
        ("Package", NAME),
        ("Version", VERSION),
        ("Architecture", debian),
        ("Maintainer", "The guard project"),
        ("Installed-Size", sum(map(len, installed.values())) // 1024),
        # It has a /usr/bin/guard too.
        ("Conflicts", "ruby-guard"),
        ("Section", "devel"),
        ("Priority", "optional"),
        ("Description", f"supervisor for AI agents\n {SUMMARY}."),
    )
    sums = "".join(f"{hashlib.md5(content).hexdigest()}  {path}\n" for path, content in installed.items())
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar_gz(".", {"control": control, "md5sums": sums.encode()}),
        "data.tar.gz": tar_gz(".", installed),
    }
    packed = b"!<arch>\n"
    for name, content in members.items():
        header = f"{name:<16}{TIME:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n"
        packed += header.encode() + content + b"\n" * (len(content) % 2)
    return f"{NAME}_{VERSION}_{debian}.deb", packed


def main(architecture: str, program: Path, share: Path, output: Path) -> None:
    shared = sorted(path for path in share.rglob("*") if path.is_file())
    files = {"bin/guard": program.read_bytes()} | {f"share/{p.relative_to(share)}": p.read_bytes() for p in shared}
    output.mkdir(exist_ok=True)
    for pack in (archive, wheel, npm_package, deb):
        name, content = pack(architecture, files)
        checksum = f"{hashlib.sha256(content).hexdigest()}  {name}\n"
        (output / name).write_bytes(content)
        (output / f"{name}.sha256").write_text(checksum)
        print(checksum, end="")


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
