//! Devices and the kernel's settings. Only `guard check` sees the dangerous ones.

use super::assert_all_free;
use crate::support::World;

#[test]
fn harmless_devices_are_free_in_every_mode() {
    let lines = [
        "echo >/dev/null",
        "echo >/dev/zero",
        ": <>/dev/ptmx",
        ": </dev/urandom",
    ];
    assert_all_free(&World::new(), &lines, &["--mode", "plan"]);
}

#[test]
fn disks_are_never_written_and_the_kernel_only_when_confirmed() {
    let world = World::new();
    let verdict = |path| world.verdict(&["--mode", "yolo", "--edit", path]);
    assert_eq!(
        ["/dev/sda", "/dev/nvme0n1p2", "/dev/mapper/root", "/dev/mem"].map(verdict),
        ["deny"; 4]
    );
    assert_eq!(
        [
            "/proc/sys/kernel/core_pattern",
            "/proc/sysrq-trigger",
            "/sys/power/state"
        ]
        .map(verdict),
        ["ask"; 3]
    );
    assert_eq!(["/dev/null", "/dev/shm/x"].map(verdict), ["allow"; 2]);
}
