//! Judges a request to show a page in the user's browser, as a login makes. The browser cannot run
//! under guard without many questions, and would end with the run. So guard starts it outside.

use crate::command::page::{FINDING, Page};
use crate::inspect::{Finding, Inspector, Level};
use crate::request::{Caller, Request, Tool};

pub struct BrowserInspector;

impl Inspector for BrowserInspector {
    fn name(&self) -> &'static str {
        "browser"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Shell
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let Request::Shell(command) = request else {
            return Ok(Vec::new());
        };
        let reason = "it opens this address in your browser, outside guard and with your logins";
        let finding =
            Page::of(command, caller).map(|_| Finding::new(Level::Confirm, FINDING, reason));
        Ok(Vec::from_iter(finding))
    }
}
