//! Each trapped socket call gives the kernel's own result, for valid and invalid arguments.

use super::on_every_kernel;

/// Whether `docs/egress.md` lists this result among the differences.
fn is_documented(line: &str, has_pidfd_getfd: bool) -> bool {
    let (call, result) = line.rsplit_once(": ").unwrap();
    let is_internet = ["tcp", "udp", "listener"]
        .iter()
        .any(|word| call.contains(word));
    let is_released = !has_pidfd_getfd && call.contains("established");
    match call.split(' ').next().unwrap() {
        "setsockopt" => is_internet && result == "EPERM",
        "bind" | "connect" => is_released && ["EACCES", "EISCONN", "EINVAL"].contains(&result),
        _ => false,
    }
}

fn assert_same(group: &str, threads: &[&str]) {
    let mut differences = Vec::new();
    for (kernel, world) in on_every_kernel().enumerate() {
        let script = world.put(world.root.join("calls.py"), include_str!("calls.py"));
        let doctor = world.guard(&["doctor"]).stdout;
        let has_pidfd_getfd = doctor.contains("ok      pidfd_getfd");
        for threads in threads {
            let program = ["/usr/bin/python3", "-B", &script, group, threads];
            let native = world.finish(world.start(&program), "").succeeded().stdout;
            let guarded = world.run_program(&program, &["--quiet"]).succeeded().stdout;
            assert!(!native.is_empty() && native.lines().count() == guarded.lines().count());
            for (native, guarded) in native.lines().zip(guarded.lines()) {
                if native != guarded && !is_documented(guarded, has_pidfd_getfd) {
                    let expected = native.rsplit_once(": ").unwrap().1;
                    differences.push(format!(
                        "kernel {kernel}, {threads}: {guarded}, not {expected}"
                    ));
                }
            }
            world.assert_quiet();
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn making_sockets() {
    assert_same("creation", &["alone"]);
}

#[test]
fn connecting_binding_and_listening() {
    assert_same("addresses", &["alone", "threads"]);
}

#[test]
fn sending() {
    assert_same("sends", &["alone", "threads"]);
}

#[test]
fn receiving_and_options() {
    assert_same("others", &["alone", "threads"]);
}
