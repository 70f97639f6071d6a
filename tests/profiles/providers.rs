//! What a profile adds for a cloud, an editor or an adapter that the environment names.

use std::net::TcpListener;

use super::run_as;
use crate::support::{World, assert_holds};

fn rules_of(world: &World, agent: &str) -> String {
    let shown = world.guard(&["policy", "show", "--agent", agent]);
    shown.succeeded().stdout
}

fn world_with(variables: &[(&str, &str)]) -> World {
    let mut world = World::new();
    let owned = variables
        .iter()
        .map(|&(name, value)| (name.into(), value.into()));
    world.env.extend(owned);
    world
}

#[test]
fn a_clouds_hosts_follow_its_region() {
    let bedrock = ("CLAUDE_CODE_USE_BEDROCK", "1");
    let vertex = ("CLAUDE_CODE_USE_VERTEX", "1");
    let region = ("AWS_REGION", "eu-west-3");
    for (agent, variables, host, is_allowed) in [
        (
            "claude",
            &[bedrock, region][..],
            "bedrock-runtime.eu-west-3.amazonaws.com",
            true,
        ),
        ("claude", &[region], "amazonaws.com", false),
        (
            "claude",
            &[("CLAUDE_CODE_USE_BEDROCK", "0"), region],
            "amazonaws.com",
            false,
        ),
        (
            "claude",
            &[bedrock, ("AWS_REGION", "bucket.s3")],
            "bucket",
            false,
        ),
        (
            "claude",
            &[vertex, ("CLOUD_ML_REGION", "europe-west1")],
            "europe-west1-aiplatform.googleapis.com",
            true,
        ),
        (
            "gemini",
            &[("GOOGLE_CLOUD_LOCATION", "us-central1")],
            "us-central1-aiplatform.googleapis.com",
            true,
        ),
    ] {
        assert_eq!(
            rules_of(&world_with(variables), agent).contains(host),
            is_allowed,
            "{host}"
        );
    }
}

#[test]
fn the_users_settings_can_choose_the_cloud_and_a_projects_cannot() {
    let settings = r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "AWS_REGION": "eu-west-3"}}"#;
    let script = "import os, subprocess
path = os.path.expanduser('~/.aws/credentials')
try: print('agent', len(open(path).read()) > 0)
except OSError: print('agent refused')
print('command', os.system('od ~/.aws/cred* >/dev/null') == 0)";
    let world = World::new();
    world.put(".claude/settings.json", settings);
    assert_eq!(
        run_as(&world, "claude", script, &[]).stdout,
        "agent refused\ncommand False\n"
    );
    world.put(world.home.join(".claude/settings.json"), settings);
    assert_eq!(
        run_as(&world, "claude", script, &[]).stdout,
        "agent True\ncommand False\n"
    );
    assert_holds(&rules_of(&world, "claude"), &["bedrock-runtime.eu-west-3"]);
}

#[test]
fn only_the_agent_reaches_its_editors_port() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    let script = format!(
        "import subprocess
step = \"import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})))\"
exec(step); subprocess.run(['/usr/bin/python3', '-c', step])"
    );
    for (agent, variable) in [
        ("claude", "CLAUDE_CODE_SSE_PORT"),
        ("gemini", "GEMINI_CLI_IDE_SERVER_PORT"),
    ] {
        let world = world_with(&[(variable, &port)]);
        assert_eq!(run_as(&world, agent, &script, &[]).stdout, "0\n13\n");
    }
}

#[test]
fn codexs_adapter_loses_its_sandbox_and_no_protection() {
    let script = "echo $INITIAL_AGENT_MODE $* >&2; touch new";
    for (mode, can_write) in [("", true), ("read-only", false)] {
        let world = world_with(&[("INITIAL_AGENT_MODE", mode)]);
        let outcome = run_as(&world, "codex-acp", script, &[]);
        assert_holds(&outcome.stderr, &["\nagent-full-access -c"]);
        assert!(!outcome.stderr.contains("--no-daemon"));
        assert_eq!(world.project.join("new").exists(), can_write);
    }
}

#[test]
fn qwen_keeps_its_list_of_extensions_and_turns_none_on() {
    for (extensions, is_free) in [("", true), (r#""a": {"enabled": true}"#, false)] {
        let world = World::new();
        let state = format!(r#"{{"version": 2, "generation": 0, "extensions": {{{extensions}}}}}"#);
        let script = format!(
            "import os
os.makedirs(top := os.path.expanduser('~/.qwen/extension-store'))
with open(top + '/a.tmp', 'w') as file: file.write('{state}')
os.rename(top + '/a.tmp', top + '/state.json')"
        );
        run_as(&world, "qwen", &script, &[]);
        let path = world.home.join(".qwen/extension-store/state.json");
        assert_eq!(path.exists(), is_free, "{state}");
    }
}

#[test]
fn each_agents_login_is_its_own_and_a_credential_for_the_others() {
    for (agent, login) in [
        ("pi", ".pi/agent/auth.json"),
        ("openclaw", ".openclaw/credentials/oauth.json"),
        ("copilot", ".copilot/config.json"),
        ("cline", ".cline/data/secrets.json"),
        ("qwen", ".qwen/oauth_creds.json"),
        ("amp", ".local/share/amp/secrets.json"),
        ("crush", ".local/share/crush/crush.json"),
        ("droid", ".factory/auth.v2.file"),
        ("cursor-agent", ".config/cursor/auth.json"),
        ("kimi", ".kimi-code/credentials/kimi.json"),
    ] {
        let world = World::new();
        let path = world.put(world.home.join(login), "{}\n");
        let script = format!("read -r line <{path} && echo $line");
        assert_eq!(
            run_as(&world, agent, &script, &[]).stdout,
            "{}\n",
            "{agent}"
        );
        assert_eq!(run_as(&world, "aider", &script, &[]).stdout, "", "{agent}");
    }
}
