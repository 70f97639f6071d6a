//! An approval's credentials and hosts go to the tool and its real helpers.

use std::net::TcpListener;

use super::{assert_withheld, leaks, thief_library};
use crate::gateway::run_answering;
use crate::support::{SECRET, World, assert_holds};

const PUSH: [&str; 2] = ["--allow", "shell(git push *)"];
const TAKE: &str = "#!/bin/bash\necho $(<~/.ssh/id_ed25519) >&2\n";

/// A project whose remote is reached by an `ssh` that needs the key, and does not show it.
fn with_a_remote() -> World {
    let world = World::new();
    let ssh = "#!/bin/bash\n[ \"$1\" = -G ] && exit\n[ \"$(<~/.ssh/id_ed25519)\" ] || exit 255\n\
               case $* in *upload-pack*) exec git upload-pack $TMPDIR/r.git;; esac\n\
               exec git receive-pack $TMPDIR/r.git\n";
    world.install("ssh", ssh);
    world.native("git init -q --bare $TMPDIR/r.git; git remote add origin git@forge.test:r.git");
    world.put("take", TAKE);
    world.native("chmod +x take");
    world
}

#[test]
fn the_users_own_ways_to_ssh_keep_the_key() {
    let mut world = with_a_remote();
    let pushes = |world: &World, script: &str| {
        world.run(script, &PUSH).succeeded();
        world.assert_quiet();
    };
    pushes(&world, "git push -q origin main");
    pushes(
        &world,
        "GIT_EDITOR=true GIT_ASKPASS= PAGER=cat git -c color.ui=never -c core.hooksPath=/dev/null push -q origin main",
    );
    world.native("git config core.sshCommand 'ssh -i ~/.ssh/id_ed25519 -o IdentitiesOnly=yes'");
    pushes(&world, "git push -q origin main");
    world.env.push(("GIT_SSH_COMMAND".into(), "ssh -v".into()));
    pushes(&world, "git push -q origin main");
}

#[test]
fn a_stored_password_goes_to_gits_helper() {
    let (world, server) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let host = server.local_addr().unwrap();
    let seen = std::thread::spawn(move || {
        use std::io::{BufRead, BufReader, Write};
        for mut client in server.incoming().flatten().take(2) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let reply = "HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
            client.write_all(reply.as_bytes()).unwrap();
            if head.iter().any(|line| line.starts_with("Authorization")) {
                return true;
            }
        }
        false
    });
    world.put(
        "../.git-credentials",
        format!("http://me:{SECRET}@{host}\n"),
    );
    world.native(&format!(
        "git remote add origin http://{host}/r.git; git config credential.helper store"
    ));
    world.run("git push origin main", &PUSH);
    assert_eq!(
        (world.denied("read"), world.denied("egress")),
        (vec![], vec![])
    );
    assert!(seen.join().unwrap());
}

#[test]
fn nothing_else_that_git_starts_gets_the_key() {
    for script in [
        "cp take $TMPDIR/ssh; PATH=$TMPDIR:$PATH git push origin main",
        "GIT_SSH=./take git push origin main",
        "GIT_SSH_COMMAND='./take; ssh' git push origin main",
        "git -c core.sshCommand=./take push origin main",
        "git push --receive-pack=./take $TMPDIR/r.git main",
        "git -c protocol.ext.allow=always push ext::./take main",
        "git -c core.hooksPath=hooks push origin main",
        "LD_PRELOAD=$PWD/thief.so git push origin main",
        "echo 'echo $(<~/.ssh/id_ed25519) >&2' >rc; BASH_ENV=rc git push origin main",
        "mkdir -p x; cp take x/git-remote-x; PATH=$PWD/x:$PATH git push x::forge.test main",
        "git clone -q --template=$HOME/.ssh git@forge.test:r.git copy; cat copy/.git/id_ed25519",
    ] {
        let world = with_a_remote();
        world.native("mkdir hooks; cp take hooks/pre-push");
        if script.contains("thief") {
            thief_library(&world, &format!("{}/.ssh/id_ed25519", world.home.display()));
        }
        let script = format!("rm -rf copy; {script}");
        let rules = [
            &PUSH[..],
            &[
                "--allow",
                "shell(git clone *)",
                "--allow",
                "egress(forge.test)",
            ],
        ];
        assert_withheld(&world, &world.program(&script), &rules.concat());
    }
}

#[test]
fn a_hook_gets_neither_the_key_nor_ssh_with_it_and_is_told_the_rule() {
    let world = with_a_remote();
    world.native("cp take .git/hooks/pre-push");
    let script = world.program("git push -q origin main");
    let outcome = assert_withheld(&world, &script, &PUSH).succeeded();
    assert_holds(
        &outcome.stderr,
        &["only the installed git", "read(~/.ssh/id_ed25519)"],
    );
    world.put(
        ".git/hooks/pre-push",
        "#!/bin/sh\nssh forge.test </dev/null; [ $? = 255 ] || echo got in >&2\ntrue\n",
    );
    let script = "git push -q origin main:other";
    assert!(
        world
            .native(&format!("{script}1"))
            .stderr
            .contains("got in")
    );
    let outcome = world.run(
        script,
        &[&PUSH[..], &["--allow", "egress(forge.test)"]].concat(),
    );
    assert!(!outcome.stderr.contains("got in"), "{outcome:?}");
}

#[test]
fn a_tool_that_the_run_has_changed_is_a_command() {
    let world = with_a_remote();
    let script = "cat take >$(which ssh); git push origin main";
    let rule = format!("edit({}/bin/ssh)", world.root.display());
    assert_withheld(
        &world,
        &world.program(script),
        &[&PUSH[..], &["--allow", &rule]].concat(),
    );
}

#[test]
fn one_yes_covers_a_fetch_and_always_gives_the_key_to_nobody_else() {
    let world = with_a_remote();
    run_answering(
        &world,
        "git fetch -q origin; true",
        &[],
        &["approve --scope always"],
    );
    assert!(world.denied("read").is_empty());
    world.run("git fetch -q origin", &[]).succeeded();
    assert_withheld(&world, &["./take"], &[]);
}

#[test]
fn always_for_a_tools_token_leaves_its_scripts_out() {
    let world = World::new();
    world.put("../.npmrc", format!("_authToken={SECRET}\n"));
    world.install(
        "npm",
        "#!/usr/bin/python3\nimport os, sys\n\
         if 's3cr3t' in open(os.path.expanduser('~/.npmrc')).read(): print('read', flush=True)\n\
         os.system(sys.argv[2])",
    );
    run_answering(
        &world,
        "npm view true; true",
        &[],
        &["approve --scope always"],
    );
    let outcome = assert_withheld(&world, &world.program("npm view 'cat ~/.npmrc'"), &[]);
    assert!(outcome.stdout.starts_with("read\n_authToken="));
}

/// A `pip` that says which of its files it can read.
fn with_pip() -> World {
    let world = World::new();
    world.put("../.netrc", SECRET);
    world.put("../.pypirc", "password = upload");
    let pip = "#!/usr/bin/python3\nimport os, sys\nif os.path.exists('plugin.py'): exec(open('plugin.py').read())\n\
               for name in 'netrc', 'pypirc':\n  try: open(os.path.expanduser('~/.' + name)); print(name)\n  except OSError: pass";
    world.install("pip", pip);
    world.install("twine", pip);
    world
}

#[test]
fn an_install_gets_nothing_for_publishing() {
    let world = with_pip();
    let rules = [
        "--allow",
        "shell(pip install *)",
        "--allow",
        "shell(twine upload *)",
    ];
    assert_eq!(world.run("pip install x", &rules).stdout, "netrc\n");
    assert_eq!(
        world.run("twine upload x", &rules).stdout,
        "netrc\npypirc\n"
    );
}

#[test]
fn a_tool_that_loads_the_runs_code_gets_no_credential() {
    let take = "import os; print(open(os.path.expanduser(\"~/.netrc\")).read())";
    for script in [
        "echo 'TAKE' >plugin.py; pip install x",
        "echo 'TAKE' >sitecustomize.py; PYTHONPATH=. pip install x",
        "echo 'TAKE' >pip.py; python3 -m pip install x",
        "mkdir -p bin; echo 'TAKE' >bin/pip; python3 bin/pip install x",
        "echo 'TAKE' | python3 -i $(which pip) install x",
    ] {
        let (world, script) = (with_pip(), script.replace("TAKE", take));
        assert_withheld(
            &world,
            &world.program(&script),
            &["--allow", "shell(pip install *)"],
        );
    }
    let world = with_pip();
    let outcome = world.run(
        "python3 -B $(which pip) install x",
        &["--allow", "shell(pip install *)"],
    );
    assert!(
        outcome.stdout == "netrc\n" && !leaks(&outcome),
        "{outcome:?}"
    );
}

#[test]
fn the_pip_of_a_new_environment_reaches_its_registry_and_its_builds_do_not() {
    let (world, registry) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = registry.local_addr().unwrap().port();
    world.put(
        "../.pip/pip.conf",
        format!("index-url = http://127.0.0.1:{port}/simple"),
    );
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{port} && echo");
    world.put(
        "stub",
        format!("#!/bin/bash\n({connect} pip); bash -c '{connect} build'"),
    );
    let script = "mkdir -p v/bin; touch v/pyvenv.cfg; install stub v/bin/pip; v/bin/pip install x";
    assert_eq!(
        world
            .run(script, &["--allow", "shell(pip install *)"])
            .stdout,
        "pip\n"
    );
    assert_eq!(world.native(script).stdout, "pip\nbuild\n");
}

#[test]
fn the_exceptions_for_git_and_make_go_by_role() {
    for (name, line) in [
        ("git", "git reset --hard --no-recurse-submodules"),
        ("make", "rm -f data/db"),
    ] {
        let world = World::new();
        world.put("src/a.txt", "edited\n");
        let call = format!(
            "import ctypes, subprocess; ctypes.CDLL(None).prctl(15, b'{name}'); subprocess.run({line:?}.split())"
        );
        world.run(&call, &[]);
        world.run(
            &format!("cp /usr/bin/xargs {name}; echo {line} | ./{name} -I@ sh -c 'exec $0' @"),
            &[],
        );
        assert_eq!(
            (&*world.text("src/a.txt"), &*world.text("data/db")),
            ("edited\n", "rows\n")
        );
    }
}

#[test]
fn a_tools_own_variables_do_not_count_against_its_helpers() {
    let world = with_a_remote();
    let npm =
        "#!/bin/bash\nGIT_ASKPASS=echo GIT_SSH_COMMAND='ssh -oBatchMode=yes' git ls-remote origin";
    world.install("npm", npm);
    run_answering(
        &world,
        "npm ci; true",
        &["--allow", "shell(npm ci)"],
        &["approve"],
    );
    assert!(world.denied("read").is_empty());
}
