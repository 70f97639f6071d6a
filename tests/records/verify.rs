//! `guard log --verify`.

use super::{FIXTURE, output};
use crate::support::{Outcome, World};

fn verify(world: &World, content: impl AsRef<[u8]>) -> Outcome {
    world.guard(&[
        "log",
        "--verify",
        &world.put(world.root.join("copy.jsonl"), content),
    ])
}

#[test]
fn a_change_to_any_record_is_found() {
    let (world, lines) = (
        World::new(),
        FIXTURE.split_inclusive('\n').collect::<Vec<_>>(),
    );
    assert_eq!(verify(&world, FIXTURE).status, 0);
    for at in 0..lines.len() {
        let with =
            |middle: &str| [&lines[..at].concat(), middle, &lines[at + 1..].concat()].concat();
        let line = lines[at];
        for changed in [
            with(""),
            with(&line.repeat(2)),
            with(&line.replace("\"pid\":", "\"pid\":1")),
            lines[..at].concat() + &line[..40],
        ] {
            assert_eq!(verify(&world, &changed).status, 1, "{changed}");
        }
    }
    for content in [
        "",
        "\n",
        "text\n",
        "{}\n",
        &FIXTURE[..FIXTURE.len() - 1],
        &format!("{FIXTURE}{{\"seq\""),
    ] {
        assert_eq!(verify(&world, content).status, 1, "{content}");
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing_or_is_named() {
    let world = World::new();
    assert_eq!(
        verify(
            &world,
            format!("\u{feff}{}\r\n", FIXTURE.replace('\n', "\r\n"))
        )
        .status,
        0
    );
    let wide: Vec<_> = format!("\u{feff}{FIXTURE}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert!(verify(&world, wide).stderr.contains("UTF-16"));
    assert!(
        verify(&world, FIXTURE.replace("\"version\":1", "\"version\":3"))
            .stderr
            .contains("reads versions 1 to 2, not 3")
    );
}

#[test]
fn several_runs_in_one_file_are_checked_each_by_itself() {
    let world = World::new();
    let run = format!(
        "{} run --audit ../both.jsonl -- sh -c 'ls; sleep 0.1; ls'",
        world.guard.display()
    );
    world.native(&format!("{run} & {run}; wait"));
    assert_eq!(
        output(&world, &["log", "--verify", "../both.jsonl"])
            .matches("intact")
            .count(),
        2
    );
}

#[test]
fn a_new_chain_is_found_out_by_the_runs_own_log() {
    let world = World::new();
    world.run("/bin/echo marker", &[]);
    let hash = |text: &str| blake3::hash(text.as_bytes()).to_hex()[..32].to_owned();
    let (mut forged, mut previous) = (String::new(), "0".repeat(32));
    for line in world
        .text(&world.audit_file)
        .replace("marker", "market")
        .lines()
    {
        let start = format!(
            "{},\"prev\":\"{previous}\"",
            line.split(",\"prev\":").next().unwrap()
        );
        let line = if line.contains("\"seal\"") {
            format!("{start},\"seal\":\"{}\"}}", hash(&start))
        } else {
            start + "}"
        };
        previous = hash(&line);
        forged += &(line + "\n");
    }
    assert!(
        verify(&world, &forged)
            .stderr
            .contains("differs from guard's own log")
    );
    assert_eq!(verify(&World::new(), &forged).status, 0);
}
