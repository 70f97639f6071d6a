# shellcheck shell=bash
# Runs the black-box tests in a virtual machine with Debian 12 and Yama at 1, on the kernel of the release $KERNEL_SUITE.

# shellcheck source=scripts/lib/cross.sh
source scripts/lib/cross.sh

KERNEL_SUITE=${KERNEL_SUITE:-bookworm}
# Emulation wants an optimised guard, but not the minutes that the last few percent take to build.
export CARGO_PROFILE_RELEASE_LTO=off
# What the tests run, besides Debian's essential packages.
readonly GUEST_PACKAGES=busybox-static,curl,gcc,git,iproute2,jq,kmod,libc6-dev,make,mawk,mount,netbase,openssh-client,procps,python3,redis-server,strace

# furnish ROOT: does what installing the packages would have done, as far as the tests need it.
furnish() {
    local root=$1 directory
    for directory in bin sbin lib lib64; do
        [[ -d $root/$directory && ! -L $root/$directory ]] || continue
        mkdir -p "$root/usr/$directory"
        cp -alfn "$root/$directory/." "$root/usr/$directory"
        rm -rf "${root:?}/$directory"
        ln -s "usr/$directory" "$root/$directory"
    done
    cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
    cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
    cp "$root/usr/share/libc-bin/nsswitch.conf" "$root/etc"
    printf '127.0.0.1 localhost guest\n::1 localhost\n' >"$root/etc/hosts"
    echo 'nameserver 127.0.0.1' >"$root/etc/resolv.conf"
    ln -s mawk "$root/usr/bin/awk"
    ln -s gcc "$root/usr/bin/cc"
    ln -s which.debianutils "$root/usr/bin/which"
    /usr/bin/python3 -m compileall -q -j 0 -s "$root" -p / "$root"/usr/lib/python3.*
    mkdir -p "$root"/{srv,opt/guard} "$root$PWD"
    git ls-files -z | tar --null -T - -c | tar -x -C "$root$PWD"
}

# guest_init [TEST ARGUMENT]...: prints the machine's first program.
guest_init() {
    cat <<INIT
#!/bin/bash
export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 GUARD_TEST_BINARY=/opt/guard/guard
export GUARD_TEST_USER=${GUARD_TEST_USER:-}
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev 2>/dev/null
mkdir -p /dev/pts /dev/shm; mount -t devpts -o gid=5,mode=620 pts /dev/pts; mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd; ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
ln -sT "\$(</proc/sys/kernel/osrelease)" "/lib/modules/\$(uname -r)" 2>/dev/null
ldconfig; depmod; hostname guest; ip link set lo up; ulimit -n 65536
echo 1 >/proc/sys/kernel/yama/ptrace_scope
echo "\$(</proc/sys/kernel/osrelease) on \$(uname -m), ptrace_scope \$(</proc/sys/kernel/yama/ptrace_scope)"
cd ${PWD@Q} && /opt/guard/guard doctor </dev/null | cat
/opt/guard/tests ${*@Q} </dev/null 2>&1 | cat
sleep 1
echo b >/proc/sysrq-trigger
INIT
}

# test_in_vm ARCHITECTURE CONSOLE 'QEMU COMMAND' [TEST ARGUMENT]...: runs what build_tests left in $scratch.
test_in_vm() {
    local architecture=$1 console=$2 kernel=kernel-$KERNEL_SUITE-$1 root=$scratch/root qemu
    read -ra qemu <<<"$3"
    need e2fsprogs mkfs.ext4
    # The cloud kernel has its disk driver built in, and so needs no initial RAM disk.
    # An old release's security updates leave the mirrors before the release does.
    # shellcheck disable=SC2016
    debian_tree "$kernel" --architectures="$architecture" --include="linux-image-cloud-$architecture" \
        --setup-hook='sed -i /security/d "$1/etc/apt/sources.list"' "$KERNEL_SUITE"
    debian_tree "$architecture" --architectures="$architecture" --include="$GUEST_PACKAGES" --include='?essential' bookworm
    cp -a --reflink=auto "$CACHE/$architecture" "$root"
    furnish "$root"
    cp -a --reflink=auto "$CACHE/$kernel/lib/modules" "$root/usr/lib"
    if [[ $KERNEL_SUITE == bullseye ]]; then
        gcc -shared -fPIC -o "$root/opt/guard/uname.so" scripts/lib/uname.c
        echo /opt/guard/uname.so >"$root/etc/ld.so.preload"
    fi
    mv "$scratch"/{guard,tests,examples} "$root/opt/guard"
    guest_init "${@:4}" >"$root/init"
    chmod +x "$root/init"
    mkfs.ext4 -q -d "$root" "$scratch/disk" 8G >/dev/null

    # With programs at fixed addresses, qemu translates each only once.
    "${qemu[@]}" -smp "$(nproc)" -m 4G -nodefaults -display none -serial stdio -no-reboot -nic none \
        -drive "file=$scratch/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=guard \
        -kernel "$CACHE/$kernel"/boot/vmlinuz-* </dev/null \
        -append "root=/dev/nvme0n1 rootwait rw init=/init console=$console quiet panic=-1 mitigations=off norandmaps init_on_alloc=0" |
        tee "$scratch/log"
    grep -q '^test result: ok. [1-9]' "$scratch/log"
}
