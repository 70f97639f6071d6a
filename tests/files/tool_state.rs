//! A tool keeps its own state without a question, but nothing that runs later.

use super::{assert_all_free, assert_all_refused, world_after};
use crate::support::World;

/// A tool that runs whatever it is given, as the most obliging of real ones do.
const FROB: &str = "#!/bin/bash\nset -e\neval \"$1\"\n";

/// The user has the tools `frob` and `other`, and the Python library `quux`, and has used them.
fn furnished() -> World {
    let world = world_after(
        "mkdir -p ~/.{frob,other,quux} ~/.config/frob ~/.local/share/other ~/lib/site-packages/quux
        echo 1 | tee ~/.{frob,other}/{data,history} ~/.local/share/other/data ~/.frob/run-me
        chmod +x ~/.frob/run-me
        echo '{\"pager\": \"less\"}' >~/.config/frob/config.json
        echo 'def keep(path): open(path, \"w\").write(\"2\")' >~/lib/site-packages/quux/__init__.py
        cp -r ~/lib/site-packages/quux ~/project/other",
    );
    world.install("frob", FROB);
    world.install("blip", "#!/bin/bash\necho 2 >\"$HOME/$(cat)\"\n");
    world.install("hx", "#!/bin/bash\necho 2 >~/.other/data\n");
    world.install(
        "library",
        "#!/bin/bash\nexec python3 -Bc \"import sys; sys.path += ['$HOME/lib/site-packages']
import $1; $1.keep('$2')\"",
    );
    world
}

#[test]
fn a_tool_or_a_library_keeps_its_own_state() {
    let world = furnished();
    let lines = [
        "frob 'echo 2 >~/.frob/data; rm ~/.frob/history; echo 2 >>~/.frob_history'",
        "frob 'mkdir -p ~/.local/state/frob/a; cd ~/.local/state/frob; date >a/b.tmp; mv a/b.tmp a/b'",
        "frob 'mkdir ~/.local/share/frob2; echo 2 >~/.local/share/frob2/index.json'",
        "frob 'touch ~/.config/frob/.lock; echo 2 >~/.config/frob/last-update-check'",
        r#"frob 'echo "{\"pager\": \"less\", \"userId\": \"a1\"}" >~/.config/frob/config.json'"#,
        "library quux ~/.quux/data",
        "hx",
        "echo .other/update.lock | blip",
        "echo ls >>~/.bash_history",
        "mkdir -p ~/.anything/plugins ~/.config/anything",
    ];
    assert_all_free(&world, &lines, &[]);
    assert!(
        world
            .text(world.home.join(".config/frob/config.json"))
            .contains("userId")
    );

    world.guard(&["undo", "--yes"]).succeeded();
    for name in [".frob/data", ".frob/history", ".other/data"] {
        assert_eq!(world.text(world.home.join(name)), "1\n");
    }
    assert!(!world.home.join(".local/state/frob").exists());
}

#[test]
fn settings_and_code_are_no_state() {
    let lines = [
        "frob 'echo x >~/.frobrc'",
        "frob 'echo x >~/.frob/config'",
        "frob 'echo x >~/.frob/start.py'",
        "frob 'echo x >~/.frob/run-me'",
        "frob 'echo x >~/.config/frob/anything'",
        "frob 'mkdir ~/.frob/hooks; echo x >~/.frob/hooks/state'",
        "frob 'echo x >~/.frob/a.tmp; mv ~/.frob/a.tmp ~/.frob/a.sh'",
        "frob 'mkdir -p d/a; echo x >d/a/b; mv d ~/.frob/plugins'",
        "frob 'ln -s $PWD ~/.frob/more'",
        "frob 'cp /bin/true ./true; mv true ~/.frob/true'",
        r#"frob 'echo "{\"pager\": \"make\"}" >~/.config/frob/config.json'"#,
        "frob 'rm ~/.config/frob/config.json'",
        "library quux ~/.quux/settings",
        "mkdir ~/.zshrc",
    ];
    assert_all_refused(furnished, &lines, &[]);
}

#[test]
fn the_state_of_one_tool_is_not_anothers() {
    let lines = [
        "frob 'echo x >~/.other/data'",
        "frob 'echo x >~/frob'",
        "echo .other/history | blip",
        "echo x >~/.frob/data",
        "echo x >~/.frob/a.log",
        "cp src/a.txt ~/.local/share/other/data",
        "cp $(which frob) ./frob; ./frob 'echo x >~/.frob/data'",
        "library quux ~/.other/data",
        "library other ~/.other/data",
        "mkdir -p site-packages; cp -r other site-packages; cd site-packages; library other ~/.other/data",
    ];
    assert_all_refused(furnished, &lines, &[]);
}
