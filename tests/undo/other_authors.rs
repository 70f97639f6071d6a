//! Undo takes back the run's changes, and nobody else's.

use super::live::Live;
use super::{damage, undo};
use crate::support::{SECRET, World};

const FILE: &str = "seq 9 >f; git add f; git commit -qm f";
/// Replaces a line without giving the file another inode.
const EDIT: &str = r#"edit() { t=$(sed "s/^$1\$/$2/" f); echo "$t" >f; }"#;

fn world_after(setup: &str, steps: &[&str]) -> World {
    let world = World::new();
    world.native(setup).succeeded();
    let mut live = Live::start(&world, &["--mode", "auto-run"]);
    live.run(EDIT);
    let steps: Vec<_> = steps
        .iter()
        .map(|step| step.replace("me:", &format!("me:{EDIT}; ")))
        .collect();
    live.play(&steps.iter().map(String::as_str).collect::<Vec<_>>());
    live.end();
    world
}

/// Each case is the steps, undo's status, and what `look` prints afterwards on one line.
#[track_caller]
fn check(setup: &str, look: &str, cases: &[(&[&str], i32, &str)]) {
    let mut wrong = Vec::new();
    for (steps, status, wanted) in cases {
        let world = world_after(setup, steps);
        // A second undo changes nothing.
        for _ in 0..2 {
            let outcome = undo(&world, &[]);
            let found = world.native(&format!("({look}) 2>&1 | xargs")).stdout;
            if (outcome.status, found.trim()) != (*status, wanted) {
                wrong.push(format!("{steps:?}: {found} {outcome:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn texts_are_merged_however_each_side_saves_them() {
    let mine = "1 2 3 4 5 6 7 m 9";
    check(
        FILE,
        "cat f",
        &[
            (&["edit 2 a", "me:edit 8 m"], 0, mine),
            (&["edit 2 a", "me:sed -i s/8/m/ f"], 0, mine),
            (&["sed -i s/2/a/ f", "me:edit 8 m"], 0, mine),
            (&["me:edit 8 m", "edit 2 a"], 0, mine),
            (&["edit 2 a", "me:edit 8 m", "edit 5 a"], 0, mine),
            (
                &["edit 2 a", "me:sed -i s/8/m/ f", "sed -i s/5/a/ f"],
                0,
                mine,
            ),
            (
                &["edit 2 a", "me:edit 8 x", "edit 5 a", "me:edit x m"],
                0,
                mine,
            ),
            (
                &["edit 2 a", "me:cp -p f ../t; edit 8 m; touch -r ../t f"],
                0,
                mine,
            ),
            (
                &[
                    "edit 2 a",
                    "me:ln f ../link; cd ..; cp link f; edit 8 m; cat f >link",
                ],
                0,
                mine,
            ),
            (
                &[
                    "edit 2 a; mv f g",
                    "me:printf m | dd of=g bs=1 seek=14 conv=notrunc status=none",
                ],
                0,
                mine,
            ),
            (&["chmod +x f", "me:edit 8 m"], 0, mine),
            (&[": >>f", "me:sed -i s/8/m/ f"], 0, mine),
            (&["edit 2 a", "me:edit 8 m", "rm f"], 0, mine),
            (&["sed -i s/2/a/ f", "me:edit 8 m", "mv f g"], 0, mine),
            (
                &["sed -i s/2/a/ f", "me:$guard undo -y; edit 8 m", "mv f g"],
                0,
                mine,
            ),
            (&["edit 2 a", "me:edit 8 m", "git checkout -q f"], 0, mine),
        ],
    );
}

#[test]
fn what_cannot_be_told_apart_stays() {
    check(
        FILE,
        "cat f",
        &[
            (&["edit 2 a", "me:edit a m"], 1, "1 m 3 4 5 6 7 8 9"),
            (
                &["edit 2 a", "me:edit a m", "edit 8 a"],
                1,
                "1 m 3 4 5 6 7 a 9",
            ),
            (
                &["exec 3>>f; echo a >&3", "me:edit 2 m", "echo b >&3"],
                1,
                "1 m 3 4 5 6 7 8 9 a b",
            ),
            (
                &["exec 3>>f; echo a >&3", "me:edit 2 m", "exec 3>&-"],
                1,
                "1 m 3 4 5 6 7 8 9 a",
            ),
            (&["rm f", "me:echo m >f", "echo a >>f"], 1, "m a"),
        ],
    );
}

#[test]
fn what_the_run_destroyed_of_mine_comes_back() {
    check(
        FILE,
        "cat f g",
        &[
            (
                &["echo a >g", "me:echo m >>g", "rm g"],
                1,
                "1 2 3 4 5 6 7 8 9 a m",
            ),
            (
                &["echo a >g", "me:echo m >t; mv t g", "echo b >g"],
                1,
                "1 2 3 4 5 6 7 8 9 m",
            ),
            (
                &["edit 2 a", "me:echo m >g; edit a m", "echo b >f; rm g"],
                1,
                "1 m 3 4 5 6 7 8 9 m",
            ),
            (
                &["exec 3>g", "me:echo m >>g", "rm g"],
                1,
                "1 2 3 4 5 6 7 8 9 m",
            ),
        ],
    );
}

#[test]
fn a_killed_run_spares_my_edit_too() {
    let world = World::new();
    world.native(FILE).succeeded();
    let mut live = Live::start(&world, &[]);
    live.play(&[
        "sed -i s/2/a/ f; echo a >g",
        "me:sed -i s/8/m/ f; echo m >>g",
        "echo a >h",
    ]);
    live.guard.kill().unwrap();
    live.end();
    assert_eq!(undo(&world, &[]).status, 1);
    assert_eq!(
        world.native("cat f g h | xargs").stdout,
        "1 2 3 4 5 6 7 m 9 a m\n"
    );
}

#[test]
fn a_repository_that_others_build_on_stays_whole() {
    let commit = "git commit -q --allow-empty -m";
    let look = "git fsck --no-dangling; cd $OUT/w; git fsck --no-dangling; git log --format=%s";
    let theirs = format!("echo a >src/a.txt; git add src; {commit} theirs");
    let wanted = "mine theirs start";
    check(
        "",
        look,
        &[
            (
                &[
                    &theirs,
                    &format!("me:git worktree add -q $OUT/w; cd $OUT/w; {commit} mine"),
                ],
                1,
                wanted,
            ),
            (
                &[
                    &theirs,
                    "git worktree add -q $OUT/w",
                    &format!("me:cd $OUT/w; {commit} mine"),
                ],
                1,
                wanted,
            ),
            (
                &[
                    &theirs,
                    &format!("me:git clone -qs . $OUT/w; cd $OUT/w; {commit} mine"),
                ],
                0,
                wanted,
            ),
            (
                &[
                    &theirs,
                    &format!("me:{commit} mine; ln -s $PWD $OUT/w"),
                    &format!("{commit} more"),
                ],
                1,
                "more mine theirs start",
            ),
        ],
    );
    let push = "git push -q $OUT/w main";
    check(
        "git init -q --bare $OUT/w",
        look,
        &[(
            &[
                &theirs,
                push,
                &format!("me:git clone -q $OUT/w ../c; cd ../c; {commit} mine; {push}"),
            ],
            1,
            wanted,
        )],
    );
}

#[test]
fn a_database_goes_back_whole_or_not_at_all() {
    let sql = |text: &str, end: &str| {
        format!(
            r#"python3 -c "import os, sqlite3; c = sqlite3.connect('db', isolation_level=None); print(*c.execute('{text}')); {end}""#
        )
    };
    let insert = |value: u8, end| sql(&format!("insert into t values({value})"), end);
    let (close, crash) = ("c.close()", "os._exit(0)");
    let setup = sql(
        "pragma journal_mode=wal",
        "c.execute('create table t(x)'); c.close()",
    );
    let look = format!(
        "cp db ../; cp db-wal ../ 2>/dev/null; cd ..; {}",
        sql("select * from t", close)
    );
    check(
        &setup,
        &look,
        &[
            (&[&insert(1, close)], 0, ""),
            (&[&insert(1, crash)], 0, ""),
            (
                &[&insert(1, close), &format!("me:{}", insert(2, crash))],
                1,
                "(1,) (2,)",
            ),
            (
                &[&insert(1, crash), &format!("me:{}", insert(2, crash))],
                1,
                "(1,) (2,)",
            ),
            (
                &[
                    &insert(1, close),
                    &format!("me:{}", insert(2, close)),
                    &insert(3, crash),
                ],
                1,
                "(1,) (2,) (3,)",
            ),
            (
                &[
                    &sql("select * from t", close),
                    &format!("me:{}", insert(2, close)),
                ],
                0,
                "(2,)",
            ),
        ],
    );
}

#[test]
fn a_kept_link_that_is_written_later_is_never_passed_off_as_the_earlier_file() {
    let world = World::new();
    let guard = world.guard.display();
    let script = format!(
        "exec 3<>src/new.txt; {guard} run -- rm src/new.txt; echo late >&3; {guard} undo --yes"
    );
    let outcome = world.native(&script);
    assert!(
        outcome.status == 1 && outcome.stderr.contains("has been written to"),
        "{outcome:?}"
    );

    world.native("ln src/a.txt $OUT/link").succeeded();
    damage(&world, "rm src/a.txt");
    world.put(world.outside.join("link"), "later\n");
    undo(&world, &[]).succeeded();
    assert_eq!(
        [
            world.text("src/a.txt"),
            world.text(world.outside.join("link"))
        ],
        ["a\n", "later\n"]
    );
}

#[test]
fn a_file_that_i_wrote_to_is_no_longer_the_runs_to_read_or_remove() {
    for is_mine in [false, true] {
        let world = World::new();
        let mut live = Live::start(&world, &[]);
        live.run("mkdir plan; echo idea >plan/p.md; : >.env.local");
        if is_mine {
            live.play(&[
                &format!("me:echo mine >>plan/p.md; echo API_TOKEN={SECRET} >>.env.local"),
                "echo more >>plan/p.md",
            ]);
        }
        for line in [
            &format!("test ! -s .env.local || grep -q {SECRET} .env.local"),
            "rm -rf plan",
        ] {
            live.send(line);
            assert_eq!(live.wait(), !is_mine, "{line}");
        }
        live.end();
    }
}

#[test]
fn a_file_that_the_run_opens_again_as_its_stderr_is_still_its_own() {
    const TWICE: &str = "{ echo a; echo b >/dev/stderr; } >log 2>&1";
    check("true", "test -e log || echo gone", &[(&[TWICE], 0, "gone")]);
    check(
        "echo old >log",
        "cat log",
        &[(&[TWICE], 0, "old"), (&[TWICE, TWICE], 0, "old")],
    );
}

#[test]
fn a_long_text_is_merged() {
    let steps = ["sed -i 2s/^/a/ f", "me:echo m >>f"];
    check("seq 50000 >f", "sed -n '2p;$p' f", &[(&steps, 0, "2 m")]);
}
