//! How a run starts and ends.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{World, wait_for};

#[test]
fn guard_ends_as_its_program_ends() {
    let world = World::new();
    let status = |argv: &[&str]| world.run_program(argv, &[]).status;
    assert_eq!(
        [
            status(&["sh", "-c", "exit 7"]),
            status(&["sh", "-c", "kill -TERM $$"])
        ],
        [7, -libc::SIGTERM]
    );
    assert_eq!(
        [
            status(&["no-such-program"]),
            status(&["./none"]),
            status(&["src/a.txt"])
        ],
        [127, 127, 126]
    );
    assert_eq!(
        world
            .run_program(&["true"], &["--deny", "shell(true)"])
            .status,
        126
    );
    assert_eq!(
        world
            .run_program(&["true"], &["--mode", "no-such-mode"])
            .status,
        125
    );
    assert_eq!(
        world.run("rm $OUT/keep; true", &["--fail-on-deny"]).status,
        4
    );
}

#[test]
fn a_quiet_run_prints_nothing_of_its_own() {
    let world = World::new();
    let outcome = world.finish(world.start(&world.guarded(&["cat"], &[])), "through\n");
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.as_str()),
        ("through\n", "")
    );
}

#[test]
fn signals_to_guard_reach_the_agent() {
    for signal in [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
        Signal::SIGUSR1,
    ] {
        let world = World::new();
        let script = format!(
            "trap 'exit 9' {}; : >ready; while :; do sleep 0.05; done",
            signal as i32
        );
        let guard = world.start(&world.guarded(&world.program(&script), &[]));
        wait_for(|| world.project.join("ready").exists().then_some(()));
        kill(Pid::from_raw(guard.id() as i32), signal).unwrap();
        assert_eq!(world.finish(guard, "").status, 9, "{signal}");
    }
}

#[test]
fn survivors_are_asked_to_end_and_then_killed() {
    for world in World::on_each_kernel() {
        // The outcome is complete only once no survivor holds the pipes.
        let outcome = world.run(
            "setsid sleep 999 &
            (trap 'echo asked; exit' TERM; : >one; while :; do sleep 0.05; done) &
            (trap '' TERM; : >two; while :; do sleep 999 & sleep 0.05; done) &
            until [ -e one -a -e two ]; do sleep 0.05; done",
            &[],
        );
        assert_eq!((outcome.stdout.as_str(), outcome.status), ("asked\n", 0));
    }
}

#[test]
fn guard_inside_guard_names_the_cause() {
    let world = World::new();
    let outcome = world.run_program(&[world.guard.to_str().unwrap(), "run", "--", "true"], &[]);
    assert!(
        outcome.status == 125 && outcome.stderr.contains("inside guard"),
        "{outcome:?}"
    );
}

#[test]
fn a_kernel_without_seccomp_names_the_cause() {
    let mut world = World::new();
    world.refuse_syscalls(&[(libc::SYS_seccomp, libc::EINVAL)]);
    let outcome = world.run("echo ran", &[]);
    assert!(
        outcome.status == 125 && outcome.stdout.is_empty() && outcome.stderr.contains("seccomp"),
        "{outcome:?}"
    );
}

#[test]
fn an_old_docker_that_refuses_to_copy_memory_is_no_obstacle() {
    let mut world = World::new();
    let refused = [
        libc::SYS_process_vm_readv,
        libc::SYS_process_vm_writev,
        libc::SYS_pidfd_getfd,
    ];
    world.refuse_syscalls(&refused.map(|call| (call, libc::EPERM)));
    let outcome = world.run("cp src/a.txt copy; cat copy; unlink $OUT/keep 2>&1", &[]);
    assert!(
        outcome.stdout.starts_with("a\nguard: denied: "),
        "{outcome:?}"
    );
}

#[test]
fn many_processes_share_few_descriptors() {
    let world = World::new();
    let work = "for i in {1..30}; do (for j in {1..5}; do /bin/echo $j >$i-$j; : >$OUT/keep; done 2>/dev/null) & done; wait";
    let outcome = world.native(&format!(
        "ulimit -n 40; {} run --quiet -- bash -c '{work}'; cat *-? | wc -l",
        world.guard.display()
    ));
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.as_str()),
        ("150\n", "")
    );
}

#[test]
fn closed_streams_and_few_descriptors_are_no_obstacle() {
    let world = World::new();
    let guard = world.guard.display();
    let outcome = world.native(&format!(
        "{guard} run -- sh -c 'cat src/a.txt >one' <&- >&- 2>&-; (ulimit -n 40; {guard} run --quiet -- cp -r src two); cat one two/b.txt"
    ));
    assert_eq!(
        (outcome.stdout.as_str(), outcome.stderr.as_str()),
        ("a\nb\n", "")
    );
}

#[test]
fn a_double_forked_daemon_is_judged_like_any_other_process() {
    let script = "(setsid sh -c 'sleep 0.2; echo x >$OUT/keep; echo x >inside' &)
        until [ -e inside ]; do sleep 0.05; done; echo tried";
    crate::support::assert_refused(script, &[], |world, _| {
        world.text(world.outside.join("keep")) == "x\n"
    });
}
