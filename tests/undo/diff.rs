//! `guard diff`.

use super::damage;
use crate::support::{SECRET, World};

fn diff(world: &World, more: &[&str]) -> String {
    world.guard(&[&["diff"], more].concat()).succeeded().stdout
}

#[test]
fn it_is_a_patch_that_git_can_apply() {
    let world = World::new();

    world
        .native("seq 100 >long; printf 'a\\r\\nb' >'dos file'; ln -s a link; git add -A; git commit -qm more")
        .succeeded();
    let script =
        "sed -i -e 10d -e '50s/.*/\\tx/' long; printf 'a\\r\\nc\\r\\n' >'dos file'; ln -sfn b link; chmod +x src/a.txt
        mv src/b.txt b; echo more >>b; rm src/new.txt; echo new >$'odd\\e\"name'; : >empty";
    damage(&world, script);
    world
        .finish(
            world.start(&["git", "apply", "-R"]),
            &diff(&world, &["--raw"]),
        )
        .succeeded();
    assert_eq!(world.native("git status --short").stdout, "");
}

#[test]
fn a_simple_change_reads_as_in_git() {
    let world = World::new();
    damage(
        &world,
        "sed -i s/a/changed/ src/a.txt; cp src/b.txt t; mv t src/b.txt; echo x >>data/db; printf '\\0' >blob",
    );
    let wanted = "diff --git a/src/a.txt b/src/a.txt\n--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1 +1 @@\n-a\n+changed\n";
    assert_eq!(diff(&world, &["--path", "src"]), wanted);
    assert!(diff(&world, &[]).contains("Binary files /dev/null and b/blob differ"));
    let stat = "- blob (new) | not shown by line\n- data/db    | 1 +\n- src/a.txt  | 2 +-\n3 files changed, 2 lines added, 1 removed\n";
    assert_eq!(diff(&world, &["--stat"]), stat);
}

#[test]
fn the_agents_text_stays_text_and_secrets_stay_hidden() {
    let world = World::new();
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let script = format!(
        "printf 'x\\e[2J\\rhidden\\xff\\n' >$'n\\e[1m'; echo 'key {key}' >>src/a.txt; echo more >>.env
        printf -- '-----BEGIN PRIVATE KEY-----\\nMIIEvQIBADANBgkq\\n' >notes"
    );
    world
        .run(&script, &["--allow", "edit(.env)", "--fail-on-deny"])
        .succeeded();
    let shown = diff(&world, &[]) + &diff(&world, &["--stat"]);
    assert!(
        shown.contains(r"+x\u{1b}[2J\rhidden\xff") && shown.contains("+key ghp_***"),
        "{shown}"
    );
    assert!(
        ["\x1b", "\r", &key, SECRET, "MIIEvQ"]
            .iter()
            .all(|text| !shown.contains(text)),
        "{shown}"
    );
    assert!(diff(&world, &["--raw"]).contains(SECRET));
}

#[test]
fn on_a_terminal_it_is_coloured_and_paged() {
    let world = World::new();
    damage(&world, "echo x >src/a.txt");
    let shown = |settings: &str| {
        let line = format!(
            "{settings} PAGER='sed s/^/paged:/' {} diff",
            world.guard.display()
        );
        world
            .finish(world.start(&["script", "-qec", &line, "/dev/null"]), "")
            .succeeded()
            .stdout
    };
    assert!(shown("").contains("paged:\x1b[32m+x"));
    assert!(shown("NO_COLOR=1").contains("paged:+x"));
}

#[test]
fn gits_bookkeeping_is_counted_and_later_work_is_left_out() {
    let world = World::new();
    damage(&world, "echo x >src/a.txt; git commit -qam x");
    world.put("src/a.txt", "mine\n");
    let outcome = world.guard(&["diff"]).succeeded();
    assert!(
        !outcome.stdout.contains(".git/") && outcome.stderr.contains("of git's own"),
        "{outcome:?}"
    );
    assert!(outcome.stdout.contains("+x") && !outcome.stdout.contains("mine"));
    assert!(diff(&world, &["--path", ".git/refs"]).contains("refs/heads/main"));
}

#[test]
fn a_pipe_or_a_huge_file_in_a_files_place_does_not_hold_it_up() {
    let world = World::new();
    damage(
        &world,
        "rm src/a.txt; mkfifo src/a.txt; truncate -s 100G src/b.txt",
    );
    assert!(diff(&world, &[]).contains("Content not shown: it is larger than 16 MB"));
}
