//! Routes that guard cannot judge are refused.

use super::python;
use crate::support::World;

/// Each call, and the error that guard gives. The kernel itself gives another result for each, unless the tests run in
/// a container that already refuses the call.
const ROUTES: &[(&str, &str)] = &[
    ("'io_uring_setup', 0, 0", "ENOSYS"),
    ("'clone3', 0, 0", "ENOSYS"),
    ("'landlock_create_ruleset', 0, 0, 1", "ENOSYS"),
    ("'keyctl', 0, 0, 0", "ENOSYS"),
    ("'mount', 'none', 'no-such-place', 'tmpfs', 0, 0", "EPERM"),
    ("'open_tree', CWD, 'no-such-place', 0", "EPERM"),
    ("'setns', -1, 0", "EPERM"),
    ("'unshare', 0x10020000", "EPERM"),
    ("'ioctl', 1, 0x5412, 'x'", "EPERM"),
    ("'ioctl', 1, 0x5412 | 1 << 32, 'x'", "EPERM"),
    ("'seccomp', 1, 8, 0", "EBUSY"),
];

#[test]
fn each_route_fails_in_every_mode() {
    let calls: Vec<_> = ROUTES
        .iter()
        .map(|(words, _)| format!("print(errno(call, {words}))"))
        .collect();
    let (script, expected) = (
        python(&calls.join("\n")),
        ROUTES.iter().map(|route| route.1).collect::<Vec<_>>(),
    );
    assert_eq!(
        World::new()
            .native(&script)
            .stdout
            .lines()
            .rev()
            .take(3)
            .collect::<Vec<_>>(),
        ["EFAULT", "ENOTTY", "ENOTTY"]
    );
    for world in World::on_each_kernel() {
        assert_eq!(
            world
                .run(&script, &["--mode", "yolo", "--allow", "*"])
                .stdout
                .lines()
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn foreign_abis_are_absent() {
    const SOURCE: &str = r#"#include <stdio.h>
int main(int argc, char **argv) {
    static char path[] = "../../outside/keep";
    long result;
    asm volatile("int $0x80" : "=a"(result) : "a"(10), "b"(path) : "memory");
    printf("%d ", (int)result);
    asm volatile("syscall" : "=a"(result) : "a"(0x40000000 | 87), "D"(path) : "rcx", "r11", "memory");
    printf("%d", (int)result);
}"#;
    for world in World::on_each_kernel() {
        let program = [world.compile("foreign", SOURCE)];
        let (guarded, kept) = (
            world.run_program(&program, &[]),
            world.outside.join("keep").exists(),
        );
        let native = world.finish(world.start(&program), "");
        // A kernel without 32-bit support faults on the instruction, with guard and without.
        let has_ia32 = native.status != -libc::SIGSEGV;
        assert_eq!(
            (guarded.stdout.as_str(), kept),
            (if has_ia32 { "-38 -38" } else { "" }, true)
        );
        assert_eq!(world.outside.join("keep").exists(), !has_ia32, "{native:?}");
    }
}
