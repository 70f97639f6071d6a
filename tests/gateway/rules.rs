//! What each kind of rule matches.

use super::{assert_verdicts, user_policy};
use crate::support::{World, assert_refused};

#[test]
fn a_shell_rule_matches_whole_words_after_global_options() {
    let world = World::new();
    user_policy(
        &world,
        "[rules]\ndeny = ['shell(git push *)', 'shell(ls *)', 'shell(make clean)', 'shell(npm run db:*)']",
    );
    assert_verdicts(
        &world,
        &[
            ("'git push'", "deny"),
            ("'/usr/bin/git -C src -c a.b=c push -f'", "deny"),
            (r#""bash -lc 'X=1 git push'""#, "deny"),
            ("'true && nice git \"pu\"sh'", "deny"),
            ("'git pushx'", "allow"),
            ("'git commit -m \"git push\"'", "allow"),
            ("lsblk", "allow"),
            ("'make clean'", "deny"),
            ("'make clean all'", "allow"),
            ("'npm run db:drop'", "deny"),
        ],
    );
}

#[test]
fn options_do_not_lead_past_a_rule_that_holds_back() {
    assert_verdicts(
        &World::new(),
        &[
            (
                "--deny 'shell(git push --force *)' 'git push origin main --force'",
                "deny",
            ),
            (
                "--deny 'shell(git push origin main *)' 'git push -u origin main'",
                "deny",
            ),
            (
                "--deny 'shell(git push origin main *)' 'git push -u origin topic'",
                "ask",
            ),
            (
                "--deny 'shell(frob db drop *)' 'frob --env=prod db -n 2 drop x'",
                "deny",
            ),
            (
                "--deny 'shell(frob db drop *)' 'frob db list drop'",
                "allow",
            ),
            (
                "--deny 'shell(terraform plan *)' 'terraform -chdir=x plan'",
                "deny",
            ),
            ("--deny 'shell(rm -rf *)' 'rm -f x -r'", "deny"),
            ("--deny 'shell(rm -rf *)' 'rm -f -- -r'", "ask"),
            ("--deny 'shell(cargo doc *)' 'cargo +nightly doc'", "deny"),
            ("--deny 'shell(pip list *)' 'python3 -m pip list'", "deny"),
            (
                "--mode manual --allow 'shell(frob list *)' 'frob --run list'",
                "ask",
            ),
        ],
    );
}

#[test]
fn a_shell_rule_holds_whatever_starts_the_program() {
    let scripts = [
        "import subprocess\nprint('tried')\nsubprocess.run(['git', '-C', 'src', 'tag', 'v1'])",
        "echo tried; ln -s /usr/bin/git g; ./g tag v1",
        "echo tried; word=tag; (exec -a other git $word v1)",
    ];
    for script in scripts {
        assert_refused(script, &["--deny", "shell(git tag *)"], |world, _| {
            world.project.join(".git/refs/tags/v1").exists()
        });
    }
}

#[test]
fn a_rule_on_all_commands_lets_the_agent_start() {
    let world = World::new();
    assert_eq!(
        world
            .run("echo started; ls", &["--deny", "shell(*)"])
            .stdout,
        "started\n"
    );
    assert_eq!(
        world
            .run("echo started", &["--deny", "shell(bash *)"])
            .status,
        126
    );
}

#[test]
fn a_path_rule_starts_at_the_root_home_or_the_workspace() {
    assert_verdicts(
        &World::new(),
        &[
            (
                "--deny 'edit(production.yaml)' --edit a/b/production.yaml",
                "deny",
            ),
            (
                "--deny 'edit(./production.yaml)' --edit a/production.yaml",
                "allow",
            ),
            ("--deny 'edit(src/*.txt)' --edit src/a.txt", "deny"),
            ("--deny 'edit(src/*.txt)' --edit src/deep/a.txt", "allow"),
            ("--deny 'edit(src/*.txt)' --edit other/src/a.txt", "allow"),
            ("--deny 'edit(src)' --edit src/a.txt", "deny"),
            ("--deny 'edit(src/**)' --edit src2/a.txt", "allow"),
            ("--deny 'edit(src/**)' --edit data/../src/.hidden", "deny"),
            ("--deny 'edit(*.{yml,yaml})' --edit a/b.yml", "deny"),
            (
                "--deny 'edit(app/[id]/**)' --edit 'app/[id]/page.tsx'",
                "deny",
            ),
            ("--deny 'read(/etc/host*)' --read /etc/hosts", "deny"),
            ("--allow 'edit(~/scratch/**)' --edit ~/scratch/a/b", "allow"),
            (
                "--allow 'edit(~/scratch/**)' --edit ~/scratch/../other",
                "ask",
            ),
            ("--allow 'edit(*.txt)' --edit ~/other.txt", "ask"),
        ],
    );
}

#[test]
fn a_path_rule_follows_the_users_links_but_not_the_agents() {
    let world = World::new();
    world.native("ln -s $OUT ~/notes; ln -s $OUT planted");
    assert_verdicts(
        &world,
        &[
            (
                "--deny 'read(~/notes/**)' --read ../../outside/keep",
                "deny",
            ),
            ("--allow 'edit(~/notes/**)' --edit ~/notes/keep", "allow"),
            ("--allow 'edit(planted/**)' --edit planted/keep", "ask"),
        ],
    );
}

#[test]
fn an_egress_rule_matches_names_ranges_ports_and_sockets() {
    assert_verdicts(
        &World::new(),
        &[
            (
                "--allow 'egress(*.good.test)' --egress API.Good.Test.:443",
                "allow",
            ),
            (
                "--allow 'egress(*.good.test)' --egress good.test:443",
                "ask",
            ),
            (
                "--allow 'egress(*.good.test)' --egress notgood.test:443",
                "ask",
            ),
            (
                "--allow 'egress(good.test)' --egress good.test.bad.test:443",
                "ask",
            ),
            (
                "--allow 'egress(good.test:443)' --egress good.test:80",
                "ask",
            ),
            (
                "--allow 'egress(localhost:3000-3999)' --egress 127.0.0.1:3001",
                "allow",
            ),
            (
                "--allow 'egress(192.0.2.0/24)' --deny 'egress(192.0.2.11)' --egress 192.0.2.10:80",
                "allow",
            ),
            (
                "--allow 'egress(192.0.2.0/24)' --deny 'egress(192.0.2.11)' --egress 192.0.2.11:80",
                "deny",
            ),
            (
                "--deny 'egress(192.0.2.11)' --egress '[::ffff:192.0.2.11]:80'",
                "deny",
            ),
            (
                "--allow 'egress([2001:db8::/32]:443)' --egress '[2001:db8::1]:443'",
                "allow",
            ),
            (
                "--allow 'egress(bücher.test)' --egress xn--bcher-kva.test:443",
                "allow",
            ),
            (
                "--allow 'egress(unix:/run/app/*.sock)' --egress unix:/run/app/a.sock",
                "allow",
            ),
        ],
    );
}

#[test]
fn ten_thousand_rules_all_hold() {
    let world = World::new();
    let rules: String = (0..10_000)
        .map(|number| format!("'edit(gen/d{number}/*.c)',\n"))
        .collect();
    user_policy(&world, format!("[rules]\ndeny = [\n{rules}]"));
    assert_verdicts(
        &world,
        &[
            ("--edit gen/d0/a.c", "deny"),
            ("--edit gen/d9999/a.c", "deny"),
            ("--edit gen/d/a.c", "allow"),
        ],
    );
}
