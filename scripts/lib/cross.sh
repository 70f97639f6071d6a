# shellcheck shell=bash
# Compilers and Debian's packages for another architecture or release than this machine's.

# shellcheck source=scripts/lib/tests.sh
source scripts/lib/tests.sh

readonly CACHE=${VM_CACHE:-$PWD/target/vm}
HOST=$(uname -m)

# debian_tree NAME OPTION... SUITE: unpacks packages into $CACHE/NAME, once. None of their scripts runs.
debian_tree() {
    local tree=$CACHE/$1 stamp=$CACHE/$1.options
    [[ -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
    need mmdebstrap mmdebstrap
    mkdir -p "$CACHE"
    rm -rf --one-file-system "$tree" "$stamp"
    mmdebstrap --quiet --variant=extract --skip=check/qemu "${@:2}" "$tree"
    echo "${*:2}" >"$stamp"
}

# use_compiler_for ARCHITECTURE: sets C_COMPILER and cargo's variables. Call it in a subshell.
use_compiler_for() {
    local target=$1-unknown-linux-gnu debian=${1/aarch64/arm64}
    export RUSTFLAGS='' C_COMPILER=cc
    [[ $1 == "$HOST" ]] && return
    C_COMPILER=$1-linux-gnu-gcc
    need "gcc-${1/_/-}-linux-gnu libc6-dev-${debian/x86_64/amd64}-cross" "$C_COMPILER"
    export "CARGO_TARGET_${1^^}_UNKNOWN_LINUX_GNU_LINKER=$C_COMPILER"
    [[ -d $(rustc --print target-libdir --target "$target") ]] && return
    [[ $HOST == x86_64 && $EUID == 0 ]] || die "Rust lacks the target; run: rustup target add $target"
    # Debian's Rust compiler comes with the standard library for aarch64.
    debian_tree rustc --architectures=amd64,arm64 --include=rustc-web,libstd-rust-web-dev:arm64 bookworm
    export RUSTC=$CACHE/rustc/usr/bin/rustc RUSTFLAGS="--sysroot $CACHE/rustc/usr"
    export LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu:$CACHE/rustc/usr/lib/x86_64-linux-gnu
}
