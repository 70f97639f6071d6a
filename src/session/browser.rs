//! Shows a page in the user's browser for the run, once that has been allowed.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use nix::errno::Errno;

use super::denial::Denial;
use super::door::{Door, Ruling};
use crate::command::page::{self, Page};
use crate::debug::OrLog;
use crate::gateway::Verdict;
use crate::hooks::Inheritance;
use crate::inspect::Context;
use crate::request;
use crate::sys::inherited::Inherited;

impl Door<'_> {
    /// For a command that `verdict` has allowed. If it was allowed as the showing of a page, its
    /// exec never takes place, and its process ends as the opener would have.
    pub(super) fn show_page(
        &self,
        command: &request::Command,
        verdict: &Verdict,
    ) -> Option<Ruling> {
        verdict.findings.iter().find(|it| it.id == page::FINDING)?;
        let page = Page::of(command, self.caller)?;
        self.caller.will_wait();
        Some(Ruling::Deny(match open(&page, &self.session.context) {
            Ok(()) => {
                self.note(
                    "browser.opened",
                    "the address was handed to the browser, outside the run",
                );
                Denial {
                    exit_status: Some(0),
                    ..Denial::silent(Errno::EPERM)
                }
            }
            Err(error) => Denial::new(
                Errno::ENOENT,
                command.masked(),
                &format!("no browser started: {error}"),
            ),
        }))
    }
}

/// As for hooks, no directory that the run can write to is searched for programs or libraries.
fn open(page: &Page, context: &Context) -> io::Result<()> {
    let (inheritance, inherited) = (Inheritance::new(context), Inherited::get()?);
    let program = inheritance.program(page.opener);
    let mut command = Command::new(program.ok_or(io::ErrorKind::NotFound)?);
    command.arg(page.address).current_dir("/");
    command.env_clear().envs(inheritance.environment);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // Only the thread that started a child collects it, and an opener may last as long as the browser.
    let (report, started) = mpsc::channel();
    std::thread::Builder::new().spawn(move || match inherited.spawn_detached(&mut command) {
        Ok(mut child) => report
            .send(Ok(()))
            .or_log()
            .and(child.wait().or_log())
            .map(drop),
        Err(error) => report.send(Err(error)).or_log(),
    })?;
    started.recv().map_err(io::Error::other)?
}
