# shellcheck shell=bash
# What the scripts that run the tests in another environment share. They start in the repository's root.

die() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# need PACKAGES PROGRAM...: stops unless the programs are there.
need() {
    local program
    for program in "${@:2}"; do
        command -v "$program" >/dev/null || die "no $program; on Debian: apt-get install $1"
    done
}

# build_tests DIRECTORY [CARGO OPTION]...: leaves `guard`, the black-box `tests` and `examples/` in DIRECTORY.
build_tests() {
    mkdir -p "$1/examples"
    cargo build --test guard --examples --message-format=json-render-diagnostics "${@:2}" | python3 -c '
import json, shutil, sys
for message in map(json.loads, sys.stdin):
    if message.get("executable"):
        name = {"bin": "guard", "test": "tests", "example": "examples"}[message["target"]["kind"][0]]
        shutil.copy(message["executable"], f"{sys.argv[1]}/{name}")
' "$1"
}

# scratch_directory: sets `scratch` to a directory that any user can enter, and that goes when the script ends.
scratch_directory() {
    scratch=$(mktemp -d -p /var/tmp guard-tests.XXXXXX)
    trap 'rm -rf --one-file-system "$scratch"' EXIT
    chmod 755 "$scratch"
}
