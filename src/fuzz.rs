//! What `scripts/fuzz` feeds: each parser that reads what an agent, or a repository, has written.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use std::time::Instant;

use crate::approval::screen::{AgentScreen, Keyboard, Size};
use crate::gateway::{Decision, Gateway};
use crate::inspect::Context;
use crate::policy::hook_file::Origin;
use crate::policy::{Policy, Rule};
use crate::request::{Command, File, Nobody, Request, Stage};
use crate::secrets::files::check::{FORMATS, check_round_trip};
use crate::text;
use crate::workspace::{self, Workspace};

static SURROUNDINGS: LazyLock<(Context, Gateway)> = LazyLock::new(|| {
    let context = Context::new(
        Workspace::find(None).expect("a directory to work in"),
        Policy::default(),
    );
    let gateway = Gateway::new(&context, Vec::new(), None);
    (context, gateway)
});

/// The first byte chooses the parser. Nothing may panic, hang or take much memory, and each
/// result must pass its target's check.
pub fn feed(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else {
        return;
    };
    let workspace = &SURROUNDINGS.0.workspace;
    let text = String::from_utf8_lossy(bytes);
    match choice {
        b'r' => match_rule(&text, workspace),
        b'm' => show_text(&text),
        b'g' => read_settings(&text),
        b'i' => digest_index(bytes),
        b'h' => prepare_hook(&text, workspace),
        b't' => follow_terminal(bytes),
        b'a' => crate::approval::editor::fuzz::relay(bytes),
        b'v' => crate::wire::secrets::fuzz::feed(bytes),
        b'w' => crate::wire::egress::fuzz::opening(bytes),
        b'f' => FORMATS
            .into_iter()
            .for_each(|format| check_round_trip(format, bytes)),
        b'd' => crate::container::fuzz::feed(bytes, workspace),
        b'e' => judge(bytes, Stage::Exec),
        _ => judge(bytes, Stage::Check),
    }
}

fn shell(script: &[u8], stage: Stage) -> Request {
    let argv = vec![
        "bash".into(),
        "-c".into(),
        OsString::from_vec(script.to_vec()),
    ];
    Request::Shell(Command {
        argv,
        cwd: SURROUNDINGS.0.workspace.cwd.clone(),
        stage,
        ..Command::default()
    })
}

/// Nothing is run.
fn judge(script: &[u8], stage: Stage) {
    let ((context, gateway), request) = (&*SURROUNDINGS, shell(script, stage));
    let caller = Nobody {
        cwd: context.workspace.cwd.clone(),
    };
    let verdict = gateway.judge(&request, &caller);
    assert!(
        verdict
            .findings
            .iter()
            .all(|finding| finding.id != "inspector.failed")
    );
    if verdict.decision == Decision::Ask {
        assert!(
            !gateway
                .question(&request, &verdict, &caller)
                .scopes
                .is_empty()
        );
    }
}

/// A rule, then a line that it is tried on. The rule means the same once it has been written and
/// read again, and the narrowest rule for a file matches that file.
fn match_rule(text: &str, workspace: &Workspace) {
    let (rule, subject) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(rule) = Rule::parse(rule, workspace) else {
        return;
    };
    let reread = Rule::parse(&rule.to_string(), workspace).expect("a written rule can be read");
    let read = Request::Read(File {
        path: workspace::join_as_written(&workspace.cwd, subject.as_ref()),
        found: None,
    });
    let Request::Shell(script) = shell(subject.as_bytes(), Stage::Check) else {
        return;
    };
    let parts = crate::command::shell::unfold(&script, workspace);
    for request in parts.iter().chain([&read]) {
        assert_eq!(rule.matches(request), reread.matches(request));
        assert!(!rule.matches(request) || rule.tool().is_none_or(|it| it == request.tool()));
    }
    if let Ok(exact) = Rule::parse(&Rule::exactly(&read, workspace).to_string(), workspace) {
        assert!(exact.matches(&read), "{exact}");
    }
}

/// What is shown holds nothing that acts, so escaping it again changes nothing.
fn show_text(text: &str) {
    let shown = text::show(text);
    assert!(!shown.contains(char::is_control));
    assert_eq!(text::escape(&shown), shown);
}

fn settings_in(text: &str) -> Option<Vec<(String, String)>> {
    let mut settings = Vec::new();
    workspace::read_git_settings(text.as_bytes(), &mut |key, value| {
        settings.push((key.to_owned(), value.to_owned()));
        Some(())
    })?;
    Some(settings)
}

/// The way a file was saved changes nothing, and each value survives being quoted and read again.
fn read_settings(text: &str) {
    let settings = settings_in(text);
    if !text.contains('\r') {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(settings_in(&from_windows), settings);
    }
    for (_, value) in settings.into_iter().flatten() {
        let quoted = value
            .replace('\\', r"\\")
            .replace('"', r#"\""#)
            .replace('\n', r"\n");
        let reread = settings_in(&format!("[a]\nb = \"{quoted}\"\n"));
        assert_eq!(reread, Some(vec![("a.b".to_owned(), value)]));
    }
}

/// The digest depends on the first entry's object, and not on the times that git remembers.
fn digest_index(bytes: &[u8]) {
    const COUNT: Range<usize> = 8..12;
    const FIRST_TIME: usize = 12;
    const FIRST_OBJECT: usize = 52;
    let digest = workspace::staged_digest(bytes, |_| None);
    if digest.is_none() || bytes[COUNT] == [0; 4] {
        return;
    }
    for (at, is_staged) in [(FIRST_TIME, false), (FIRST_OBJECT, true)] {
        let mut changed = bytes.to_vec();
        changed[at] ^= 1;
        assert_eq!(
            workspace::staged_digest(&changed, |_| None) != digest,
            is_staged
        );
    }
}

/// Preparing adds only quotes and the workspace's name, and finds code by absolute paths.
fn prepare_hook(command: &str, workspace: &Workspace) {
    fn bare(script: &str) -> String {
        script
            .replace(['"', '\''], "")
            .replace("$GUARD_WORKSPACE/", "")
    }
    let prepared = Origin::of("hooks.json".as_ref(), workspace).prepare(command);
    assert_eq!(bare(&prepared.script), bare(command));
    assert!(prepared.code.iter().all(|file| file.is_absolute()));
    assert!(prepared.programs.iter().all(|name| !name.contains('/')));
}

/// The terminal ends in the same state however the output is cut into pieces, and while no question
/// is asked the agent gets every byte that is typed.
fn follow_terminal(bytes: &[u8]) {
    assert_eq!(tidying_after(bytes, 7), tidying_after(bytes, usize::MAX));
    let (mut unasked, mut asked) = (Keyboard::default(), Keyboard::default());
    let mut for_agent = Vec::new();
    let now = Instant::now();
    for (index, piece) in bytes.chunks(7).enumerate() {
        assert_eq!(unasked.sort(piece, false, now, &mut for_agent), []);
        let keys = asked.sort(piece, index % 2 == 0, now, &mut Vec::new());
        assert!(keys.len() <= piece.len());
    }
    assert_eq!(for_agent, bytes);
}

/// What restores the terminal after `output` has come in pieces of `length` bytes.
fn tidying_after(output: &[u8], length: usize) -> Vec<u8> {
    let mut screen = AgentScreen::new(Size {
        rows: 5,
        columns: 12,
    });
    for piece in output.chunks(length) {
        screen.follow(piece);
        screen.work_a_little();
    }
    screen.resize(Size {
        rows: 2,
        columns: 3,
    });
    screen.tidy_up()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::text::seeded(1500))]

        #[test]
        fn each_target_passes_its_own_check(input in prop_oneof![
            r"r(read|edit|shell)\([a/*{},.\[\] ]{0,6}\)\n[a/*{},.\[ ~\\]{0,6}",
            r#"v(a|b|\\|%|6|1|n|"|\xe9){1,9}\n(a|b|\\|%|61|u0061|ud83d|n|"|\x01|\x00){0,24}"#,
            r#"dPOST /(containers/create|libpod/containers/create|volumes/create|build\?t=a;b)\n\{("(HostConfig|hoſtconfig|netns)":\{("(Binds|binds|PidMode|nsmode|Mounts)":(\["/tmp/\.\./a:/b"\]|"host"|null|\[\{\}\]),){0,3}"a":0\},){0,3}"Image":"a"\}"#,
            r"m(TOKEN=|#|\[|\x1b|a|\n|\u{202e}){0,6}",
            r#"g\[a\]\n(k ?=|"|\\|n|\n|\r| |#|x){0,8}"#,
            r"iDIRC\x00{3}[\x02\x04]\x00{3}[\x00\x01][a-z]{60}\x00\x01\x00?a\x00{0,9}",
            r#"h(sh |Cargo\.toml|\./|\$\{PLUGIN_ROOT\}|"|'|\\| |;){0,6}"#,
            r#"a(\[?\{("id":[12],)?("(m|M|\\u006d)ethod":"(fs/read_text_file|\$/cancel_request|initialize|session/request_permission)",){0,2}"(params|result)":\{("requestId":[12]|"toolCall":\{"title":"🛡 guard: "\}|"clientCapabilities":\{"fs":1\}|"authMethods":\[\{"args":1\}\])\}\}\]?[\r\n]){1,3}"#,
            r"t(\x1b|\[|\]|\?1049|\?25|2;3|200~|[hlHmr]|é|\x07|\n){0,14}",
        ]) {
            super::feed(input.as_bytes());
        }
    }
}
