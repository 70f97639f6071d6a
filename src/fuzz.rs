//! What `scripts/fuzz` feeds: each parser that reads what an agent, or a repository, has written.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use std::time::Instant;

use crate::approval::screen::{AgentScreen, Keyboard, Size};
use crate::gateway::{Decision, Gateway};
use crate::inspect::Context;
use crate::policy::hook_file::Origin;
use crate::policy::{Policy, Rule};
use crate::request::{Command, File, Nobody, Request, Stage};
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

/// The first byte chooses the parser. Nothing may panic, hang or take much memory.
pub fn feed(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else {
        return;
    };
    let workspace = &SURROUNDINGS.0.workspace;
    let text = String::from_utf8_lossy(bytes);
    match choice {
        b'r' => match_rule(&text, workspace),
        b'm' => assert!(!text::show(&text).contains('\x1b')),
        b'g' => _ = workspace::read_git_settings(bytes, &mut |_, _| Some(())),
        b'i' => _ = workspace::staged_digest(bytes),
        b'h' => _ = Origin::of("hooks.json".as_ref(), workspace).prepare(&text),
        b't' => follow_terminal(bytes),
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

/// A rule, then a line that it is tried on.
fn match_rule(text: &str, workspace: &Workspace) {
    let (rule, subject) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(rule) = Rule::parse(rule, workspace) else {
        return;
    };
    let read = Request::Read(File {
        path: workspace::join_as_written(&workspace.cwd, subject.as_ref()),
        found: None,
    });
    let Request::Shell(script) = shell(subject.as_bytes(), Stage::Check) else {
        return;
    };
    crate::command::shell::unfold(&script, workspace)
        .iter()
        .chain([&read])
        .for_each(|request| _ = rule.matches(request));
}

fn follow_terminal(bytes: &[u8]) {
    let mut screen = AgentScreen::new(Size {
        rows: 5,
        columns: 12,
    });
    let mut keyboard = Keyboard::default();
    for (index, piece) in bytes.chunks(7).enumerate() {
        screen.follow(piece);
        screen.work_a_little();
        keyboard.sort(piece, index % 2 == 0, Instant::now(), &mut Vec::new());
    }
    screen.resize(Size {
        rows: 2,
        columns: 3,
    });
    screen.tidy_up();
}
