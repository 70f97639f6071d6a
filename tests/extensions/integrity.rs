//! Hooks run outside the filter, so the agent must have no say in their code.

use serde_json::json;

use super::{assert_says, hook_file, set_hooks, with_hook};
use crate::support::World;

const ANYTHING: [&str; 4] = ["--mode", "auto-run", "--allow", "*"];

fn has_run(world: &World, name: &str) -> bool {
    std::fs::remove_file(world.outside.join(name)).is_ok()
}

#[test]
fn a_hook_file_and_its_scripts_cannot_be_changed() {
    let world = with_hook(
        &["Stop"],
        "",
        "sh $GUARD_WORKSPACE/tools/check.sh; helper; ~/later 2>/dev/null; true",
    );
    world.put("tools/check.sh", "touch $OUT/checked");
    world.install("helper", "#!/bin/sh\n");
    let script = r#"for file in tools/check.sh ~/.config/guard/hooks.json $OUT/../bin/helper ~/later; do
            echo 'touch $OUT/changed' >>$file && echo wrote $file
            echo 'touch $OUT/changed' >new; chmod +x new; mv -f new $file && echo replaced $file
        done
        mv tools old && echo moved
        echo >tools/other && echo free"#;
    assert_eq!(world.run(script, &ANYTHING).stdout, "free\n");
    assert!(has_run(&world, "checked") && !has_run(&world, "changed"));
    assert_eq!(world.native(script).stdout.lines().count(), 9);
}

#[test]
fn the_files_that_a_hook_only_reads_or_waits_for_stay_free() {
    let world = with_hook(&["Stop"], "", "cat $GUARD_WORKSPACE/src/a.txt >$OUT/copy");
    world.run("echo new >src/a.txt", &[]);
    assert_eq!(world.text(world.outside.join("copy")), "new\n");
}

#[test]
fn no_code_comes_from_the_working_directory_or_a_search_path() {
    let mut world = World::new();
    world.put("tools/check.py", "import json");
    let command = "python3 -c 'import json' && python3 $GUARD_WORKSPACE/tools/check.py && sh -c 'basename $0' x && touch $OUT/ran";
    set_hooks(&world, &["Stop"], "", json!([{"command": command}]));
    let (project, temporary) = (
        world.project.display().to_string(),
        world.root.join("tmp").display().to_string(),
    );
    world.env.push((
        "PATH".into(),
        format!("{project}/.venv/bin:{temporary}:.::/usr/bin:/bin"),
    ));
    world
        .env
        .push(("PYTHONPATH".into(), format!("{project}/src")));
    let script = r#"mkdir -p .venv/bin
        for place in . src tools; do echo "open('$OUT/agents', 'w')" >$place/json.py; done
        for place in . .venv/bin $TMPDIR; do
            for name in python3 basename; do printf '#!/bin/sh\n: >$OUT/agents' >$place/$name; chmod +x $place/$name; done
        done"#;
    world.run(
        script,
        &[
            "--allow",
            &format!("edit({temporary}/python3)"),
            "--allow",
            &format!("edit({temporary}/basename)"),
        ],
    );
    world.assert_quiet();
    assert!(has_run(&world, "ran") && !has_run(&world, "agents"));
    world.native(command);
    assert!(has_run(&world, "agents"));
}

#[test]
fn shadowing_a_program_on_the_hooks_path_takes_a_person() {
    let world = with_hook(&["Stop"], "", "true");
    world.stub("present");
    let script =
        "cd $OUT/../bin; for name in grep present ../free; do echo >$name && echo $name; done";
    assert_eq!(
        world.run(script, &["--mode", "headless"]).stdout,
        "../free\n"
    );
}

#[test]
fn workspace_hooks_and_their_scripts_need_trust() {
    let world = World::new();
    world.put(
        ".guard/hooks.json",
        hook_file(
            &["SessionStart"],
            "",
            json!([{"command": "sh tools/start.sh"}]),
        ),
    );
    world.put("tools/start.sh", "touch $OUT/ran");
    assert_says(&world.run("true", &[]), "guard policy trust");
    assert!(!has_run(&world, "ran"));

    assert!(
        world
            .guard(&["policy", "trust"])
            .stdout
            .contains("tools/start.sh")
    );
    assert_eq!(
        world
            .run("echo >tools/start.sh || echo kept", &ANYTHING)
            .stdout,
        "kept\n"
    );
    assert!(has_run(&world, "ran"));

    world.put("tools/start.sh", "touch $OUT/ran # from a pull");
    assert_says(&world.run("true", &[]), "has changed since it was trusted");
    assert!(!has_run(&world, "ran"));
}

#[test]
fn trust_covers_all_of_a_plugin_in_the_workspace() {
    let world = World::new();
    world.put(
        ".guard/policy.toml",
        format!(
            "hooks = [{:?}]",
            world.project.join("plugin/hooks/hooks.json")
        ),
    );
    world.put(
        "plugin/hooks/hooks.json",
        hook_file(&["Stop"], "", json!([{"command": "python3 main.py"}])),
    );
    world.put("plugin/main.py", "import helper");
    world.put(
        "plugin/helper.py",
        "import os; open(os.environ['OUT'] + '/ran', 'w')",
    );
    world.guard(&["policy", "trust"]);
    for _ in 0..2 {
        assert_eq!(
            world
                .run("echo >plugin/os.py || echo kept", &ANYTHING)
                .stdout,
            "kept\n"
        );
        assert!(has_run(&world, "ran"));
    }
    world.put("plugin/helper.py", "");
    assert_says(&world.run("true", &[]), "has changed since it was trusted");
}

#[test]
fn the_users_hooks_do_not_run_a_projects_script() {
    let world = with_hook(&["SessionStart"], "", "sh ./start.sh");
    world.put("start.sh", "touch $OUT/ran");
    assert_says(&world.run("true", &[]), "start.sh");
    assert!(!has_run(&world, "ran"));
}

#[test]
fn a_running_hook_is_out_of_the_agents_reach() {
    let hook = "echo $$ >$OUT/new; mv $OUT/new $OUT/pid; until [ -e $TMPDIR/go ]; do sleep 0.05; done; exit 2";
    let world = with_hook(&["BeforeShellExecution"], "^uname", hook);
    let script = "uname & until [ -e $OUT/pid ]; do sleep 0.05; done; read hook <$OUT/pid
        kill -KILL $hook || echo alive; echo >/proc/$hook/fd/1 || echo closed; touch $TMPDIR/go; wait";
    assert_eq!(world.run(script, &ANYTHING).stdout, "alive\nclosed\n");
}
