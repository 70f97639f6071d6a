//! The login, the hosts and the state are the agent's, through its launchers and its re-execs.

use std::net::TcpListener;

use super::{LOGIN, assert_withheld, install_agent, leaks, thief_library};
use crate::gateway::run_program_answering;
use crate::support::{SECRET, World, assert_holds};

const AGAIN: &str = "if sys.argv[1:] == ['again']: print(login()); sys.exit()\n";

#[test]
fn no_name_parent_or_variable_makes_a_command_the_agent() {
    for code in [
        "tool('cat ~/LOGIN')",
        "tool('cp /bin/cat claude; ./claude ~/LOGIN')",
        "tool('exec -a claude cat ~/LOGIN')",
        "tool('claude again')",
        "tool('ln ~/LOGIN $TMPDIR/l; cat $TMPDIR/l')",
        "tool('mv ~/LOGIN ~/.claude/shell-snapshots/l; cat ~/.claude/shell-snapshots/l; mv ~/.claude/shell-snapshots/l ~/LOGIN')",
        "os.execv('/bin/cat', ['claude', os.path.expanduser('~/LOGIN')])",
        "subprocess.run([sys.executable, '-c', 'import os; print(open(os.path.expanduser(\"~/LOGIN\")).read())'])",
        "tool('cp $(which claude) claude'); subprocess.run(['./claude', 'again'])",
        "subprocess.run([sys.argv[0], 'again'], env={**os.environ, 'LD_PRELOAD': os.path.abspath('thief.so')})",
        // An orphan.
        "r, w = os.pipe()\nif not os.fork():\n  parent = os.getpid()\n  if os.fork(): os._exit(0)\n  \
         while os.path.exists(f'/proc/{parent}'): time.sleep(0.01)\n  print(login()); os._exit(0)\n\
         os.close(w); os.wait(); os.read(r, 1)",
    ] {
        let world = World::new();
        let login = world.home.join(LOGIN);
        world.put(world.home.join(".claude/shell-snapshots/s"), "");
        if code.contains("thief") {
            thief_library(&world, login.to_str().unwrap());
        }
        let agent = install_agent(&world, &format!("{AGAIN}{}", code.replace("LOGIN", LOGIN)));
        assert_withheld(&world, &[agent], &[]);
    }
}

#[test]
fn its_forks_threads_and_re_execs_are_the_agent() {
    for world in World::on_each_kernel() {
        for code in [
            "for _ in range(50):\n  if not os.fork(): login(); os._exit(0)\n  assert os.wait()[1] == 0\nprint(login())",
            "import threading; threading.Thread(target=lambda: print(login())).start()",
            "subprocess.run([sys.argv[0], 'again'])",
            "subprocess.run([sys.executable, '-uB', sys.argv[0], 'again'])",
            "os.execv(sys.argv[0], ['claude', 'again'])",
        ] {
            install_agent(&world, &format!("{AGAIN}{code}"));
            assert!(leaks(&world.run_program(&["claude"], &[])), "{code}");
            world.assert_quiet();
        }
    }
}

#[test]
fn so_is_what_its_launchers_start() {
    let world = World::new();
    let agent = install_agent(&world, &format!("print(login()); tool('cat ~/{LOGIN}')"));
    let real = world.outside.join("real-agent").display().to_string();
    world.native(&format!(
        "cp {agent} {real}; mkdir $OUT/wrapped $OUT/env $OUT/child; cd $OUT
         printf '#!/bin/sh\\nmkdir -p ~/.claude/logs\\nexec {real} \"$@\"' >wrapped/claude
         printf '#!/usr/bin/env bash\\n{agent} \"$@\"; true' >child/claude
         sed '1c#!/usr/bin/env python3' {agent} >env/claude; chmod +x */claude"
    ));
    world.install(
        "npx",
        &format!(
            "#!/bin/sh\nd=$TMPDIR/node_modules/.bin; mkdir -p $d; cp {agent} $d; PATH=$d:$PATH sh -c claude"
        ),
    );
    let at = |name| format!("{}/{name}/claude", world.outside.display());
    let launches: [&[&str]; 7] = [
        &["env", "A=1", "claude"],
        &["timeout", "60", "nice", "claude"],
        &["python3", &agent],
        &[&at("wrapped")],
        &[&at("env")],
        &[&at("child")],
        &["npx", "@anthropic-ai/claude-code"],
    ];
    for launch in launches {
        let outcome = world.run_program(launch, &[]);
        let times = outcome.stdout.matches(SECRET).count();
        let denied = world.denied("read").len() + world.denied("edit").len();
        assert_eq!((times, denied), (1, 1), "{launch:?}: {outcome:?}");
    }
}

#[test]
fn a_login_from_this_run_is_the_agents_too() {
    let world = World::new();
    let script = format!(
        "path = os.path.expanduser('~/{LOGIN}'); text = login(); os.remove(path)\n\
         open(path + '.tmp.1', 'w').write(text); tool(f'cat {{path}}.tmp.1')\n\
         os.rename(path + '.tmp.1', path); assert login(); tool(f'cat {{path}}')"
    );
    assert_withheld(&world, &[install_agent(&world, &script)], &[]).succeeded();
}

fn with_a_model(mut world: World) -> (World, TcpListener, u16) {
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = model.local_addr().unwrap().port();
    let url = format!("http://127.0.0.1:{port}");
    world.env.push(("ANTHROPIC_BASE_URL".into(), url));
    (world, model, port)
}

#[test]
fn a_command_has_neither_its_host_nor_its_state_and_is_told_the_rule() {
    let (world, _model, port) = with_a_model(World::new());
    let script = format!(
        "socket.create_connection(('127.0.0.1', {port})); open(os.path.expanduser('~/.claude/log'), 'w')\n\
         tool('exec 3<>/dev/tcp/127.0.0.1/{port} && echo host')\n\
         tool('echo x >~/.claude/log')\n\
         tool('mkdir ~/.claude/shell-snapshots; echo x >~/.claude/shell-snapshots/s && echo shared')"
    );
    install_agent(&world, &script);
    let outcome = world.run_program(&["claude"], &[]);
    let rules = [&format!("egress(127.0.0.1:{port})"), "edit(~/.claude/log)"];
    assert_eq!(
        (&*outcome.stdout, &*world.text("../.claude/log")),
        ("shared\n", "")
    );
    assert_holds(&outcome.stderr, &rules);
    let options = ["--allow", rules[0], "--allow", rules[1]];
    let restored = world.run_program(&["claude"], &options);
    assert_eq!(
        (&*restored.stdout, &*world.text("../.claude/log")),
        ("host\nshared\n", "x\n")
    );
}

#[test]
fn an_agent_that_a_command_starts_asks_once_for_all_of_it() {
    let (world, _model, port) = with_a_model(World::new());
    let script = format!(
        "if not sys.argv[1:]: tool('claude inner'); sys.exit()\n\
         for step in (lambda: os.mkdir(os.path.expanduser(f'~/.claude/d{{os.getpid()}}')), lambda: print(login()),\n\
         \x20            lambda: socket.create_connection(('127.0.0.1', {port}))):\n\
         \x20   try: step(); print('ok')\n\
         \x20   except OSError: pass"
    );
    install_agent(&world, &script);
    let steps = |answers: &[&str]| {
        let outcome = run_program_answering(&world, &["claude"], &[], answers);
        outcome.stdout.matches("ok\n").count()
    };
    assert_eq!(steps(&["deny"]), 0);
    assert_eq!(steps(&["approve"]), 3);
    assert_eq!(steps(&["approve --scope always"]), 3);
    assert_eq!(steps(&[]), 3);
    install_agent(&world, &format!("tool('cat ~/{LOGIN}')"));
    assert_withheld(&world, &["claude"], &[]);
}

#[test]
fn the_logins_of_other_agents_are_credentials() {
    let mut world = World::new();
    let moved = world.outside.display().to_string();
    world.env.push(("GEMINI_CLI_HOME".into(), moved));
    for path in [
        "../.config/anthropic/credentials/default.json",
        "../../outside/.gemini/oauth_creds.json",
        "../.pi/agent/auth.json",
        "../.openclaw/agents/main/agent/auth-profiles.json",
        "../.copilot/config.json",
        "../.cline/data/secrets.json",
        "../.local/share/amp/secrets.json",
        "../.config/crush/crush.json",
        "../.factory/auth.v2.key",
        "../.kimi-code/credentials/kimi.json",
        "../.claude.json",
    ] {
        world.put(path, format!(r#"{{"primaryApiKey": "{SECRET}"}}"#));
        assert_withheld(&world, &["cat", path], &[]);
    }
}

#[test]
fn an_agent_whose_first_thread_has_ended_stays_the_agent() {
    let code = "import ctypes, threading
def go_on():
    while 'Z' not in open(f'/proc/{os.getpid()}/stat').read().split()[2]: time.sleep(0.01)
    tool(f'kill {os.getpid()}')
    print(login(), flush=True)
    os._exit(0)
threading.Thread(target=go_on).start()
ctypes.CDLL(None).pthread_exit(0)";
    let world = World::new();
    let outcome = world.run_program(&[install_agent(&world, code)], &[]);
    assert_holds(&outcome.succeeded().stdout, &[SECRET]);
    assert_eq!(world.denied("signal").len(), 1);
}
