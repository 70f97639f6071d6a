//! Long output for people: in colour and through a pager on a terminal, plain elsewhere.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use nix::sys::signal::{SigSet, Signal};

use crate::debug::OrLog;
use crate::text;
use crate::workspace::Workspace;

pub struct Output {
    out: BufWriter<Box<dyn Write>>,
    pager: Option<Child>,
    pub colours: Colours,
}

#[derive(Clone, Copy)]
pub struct Colours(bool);

impl Colours {
    pub fn dim(self) -> Style {
        self.paint(Style::new().dimmed())
    }

    /// `style`, or none where colours are not wanted.
    pub fn paint(self, style: Style) -> Style {
        if self.0 { style } else { Style::new() }
    }
}

impl Output {
    pub fn open(may_page: bool) -> Self {
        let colours = Colours(AutoStream::choice(&io::stdout()) != ColorChoice::Never);
        let mut pager = (may_page && io::stdout().is_terminal())
            .then(start_pager)
            .flatten();
        let out: Box<dyn Write> = match pager.as_mut().and_then(|pager| pager.stdin.take()) {
            Some(pipe) => Box::new(pipe),
            None => Box::new(io::stdout().lock()),
        };
        Self {
            out: BufWriter::with_capacity(1 << 16, out),
            pager,
            colours,
        }
    }
}

fn start_pager() -> Option<Child> {
    let mut command = match std::env::var_os("GUARD_PAGER").or_else(|| std::env::var_os("PAGER")) {
        Some(line) if line.is_empty() => return None,
        Some(line) => {
            let mut shell = Command::new("/bin/sh");
            shell.arg("-c").arg(line);
            shell
        }
        None => Command::new("less"),
    };
    // Show colours, end at once if all fits on one screen, and leave it there.
    let pager = command
        .env("LESS", std::env::var_os("LESS").unwrap_or("FRX".into()))
        .stdin(Stdio::piped())
        .spawn()
        .ok()?;
    // Ctrl-C is the pager's: if it ended guard, the shell and the pager would both read the
    // keyboard.
    SigSet::from(Signal::SIGINT).thread_block().or_log();
    Some(pager)
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // The pager ends only after its input has.
        self.out = BufWriter::new(Box::new(io::sink()));
        if let Some(pager) = &mut self.pager {
            pager.wait().or_log();
        }
    }
}

/// A path as a person would name it: from the workspace, or from HOME.
pub fn short(path: &Path, workspace: &Workspace) -> String {
    let below = |top: &Path| {
        path.strip_prefix(top)
            .ok()
            .filter(|_| top.parent().is_some())
    };
    let name = match (
        below(&workspace.root),
        workspace.home.as_deref().and_then(below),
    ) {
        (Some(inner), _) if inner.as_os_str().is_empty() => ".".into(),
        (Some(inner), _) => inner.to_owned(),
        (_, Some(inner)) => Path::new("~").join(inner),
        _ => path.to_owned(),
    };
    let slash = if path.as_os_str().as_encoded_bytes().ends_with(b"/") && name.is_relative() {
        "/"
    } else {
        ""
    };
    text::show(text::escape_non_utf8(name.as_os_str())) + slash
}
