//! The levels of destinations, by `guard check`, which reaches none of them.

use serde_json::Value;

use crate::support::World;

fn finding(world: &World, destination: &str) -> (String, String) {
    let outcome = world.guard(&["check", "--json", "--egress", destination]);
    let verdict: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    ["id", "level"]
        .map(|key| verdict["findings"][0][key].as_str().unwrap().to_owned())
        .into()
}

#[test]
fn each_known_service_matches_its_examples() {
    let (world, known) = (
        World::new(),
        include_str!("../../policies/egress.toml")
            .parse::<toml::Table>()
            .unwrap(),
    );
    for service in known["confirm"].as_array().unwrap() {
        let list = |key: &str| {
            service[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|text| text.as_str().unwrap())
                .collect::<Vec<_>>()
        };
        for example in list("examples") {
            assert_eq!(
                finding(&world, example),
                (service["id"].as_str().unwrap().into(), "confirm".into()),
                "{example}"
            );
        }
        list("unlike")
            .iter()
            .for_each(|example| assert_eq!(finding(&world, example).1, "ask", "{example}"));
        let rules: Vec<_> = list("match")
            .iter()
            .map(|pattern| format!("--deny=egress({pattern})"))
            .collect();
        assert_eq!(
            world.verdict(
                &rules
                    .iter()
                    .map(String::as_str)
                    .chain(["true"])
                    .collect::<Vec<_>>()
            ),
            "allow"
        );
    }
}

#[test]
fn a_socket_that_a_variable_names_is_known_under_any_name() {
    let mut world = World::new();
    let path = world.put(world.outside.join("odd name"), "");
    assert_eq!(finding(&world, &format!("unix:{path}")).0, "egress.socket");
    for (variable, value, id) in [
        ("SSH_AUTH_SOCK", path.clone(), "egress.keys"),
        ("TMUX", format!("{path},81,0"), "egress.terminal"),
        (
            "DBUS_SESSION_BUS_ADDRESS",
            format!("unix:path={path},guid=1"),
            "egress.bus",
        ),
        ("DOCKER_HOST", format!("unix://{path}"), "egress.containers"),
    ] {
        world.env.push((variable.into(), value));
        assert_eq!(finding(&world, &format!("unix:{path}")).0, id);
    }
}
