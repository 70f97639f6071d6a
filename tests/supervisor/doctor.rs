//! `guard doctor`.

use serde_json::Value;

use crate::support::World;

fn examine(world: &World) -> (i32, Vec<Value>) {
    let outcome = world.guard(&["doctor", "--json"]);
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    (outcome.status, report["checks"].as_array().unwrap().clone())
}

fn named<'a>(checks: &'a [Value], name: &str) -> &'a Value {
    checks
        .iter()
        .find(|check| check["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {checks:#?}"))
}

#[test]
fn every_round_trip_works_and_what_is_missing_has_a_cost_and_a_fix() {
    let [_, (status, checks)] =
        World::on_each_kernel()
            .map(|world| examine(&world))
            .map(|(status, checks)| {
                for trip in [
                    "exec",
                    "read",
                    "write",
                    "mkdir",
                    "connect",
                    "datagram",
                    "Unix socket",
                    "signal",
                ] {
                    assert_eq!(named(&checks, trip)["status"], "ok", "{checks:#?}");
                }
                (status, checks)
            });
    for feature in ["Landlock", "pidfd_getfd"].map(|name| named(&checks, name)) {
        assert!(
            status == 0
                && feature["status"] == "limited"
                && feature["cost"].is_string()
                && feature["fix"].is_string()
        );
    }
}

#[test]
fn it_fails_where_the_filter_is_taken_but_calls_cannot_be_served() {
    for refused in [libc::SYS_ioctl, libc::SYS_ptrace] {
        let mut world = World::new();
        world.refuse_syscalls(&[(refused, libc::EPERM)]);
        let (status, checks) = examine(&world);
        assert!(
            status == 1 && named(&checks, "exec")["status"] == "failed",
            "{checks:#?}"
        );
    }
}

#[test]
fn it_reports_a_broken_policy() {
    let world = World::new();
    world.put(world.config.join("policy.toml"), "mdoe = 1\n");
    let (status, checks) = examine(&world);
    assert!(
        status == 1
            && named(&checks, "policy")["detail"]
                .as_str()
                .unwrap()
                .contains("policy.toml"),
        "{checks:#?}"
    );
}
