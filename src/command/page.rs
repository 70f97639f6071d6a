//! Recognises a command that only shows a page in the user's browser, as a login runs.

use std::ffi::OsStr;
use std::path::Path;

use crate::request::{Caller, Command, Stage};
use crate::text::fits;
use crate::workspace::program_on_path;

/// The id of the finding about such a command.
pub const FINDING: &str = "browser.open";
/// Programs that only hand an address to the user's browser.
const OPENERS: [&str; 6] = [
    "xdg-open",
    "open",
    "sensible-browser",
    "x-www-browser",
    "gnome-open",
    "wslview",
];
/// Some agents find the browser themselves. A command that starts one may be a test, and keeps it.
const BROWSERS: [&str; 7] = [
    "firefox*",
    "google-chrome*",
    "chromium*",
    "brave*",
    "microsoft-edge*",
    "vivaldi*",
    "opera",
];

/// What a command wants shown.
pub struct Page<'a> {
    /// The name of the program. The user's own of that name is run, and never the caller's file.
    pub opener: &'a str,
    pub address: &'a str,
}

impl<'a> Page<'a> {
    /// It goes by the words alone. Whatever calls itself so gets the question, and is not run.
    pub fn of(command: &'a Command, caller: &dyn Caller) -> Option<Self> {
        let (program, address) = match &command.argv[..] {
            [program, address] => (program, address.to_str()?),
            [program, verb, address] if verb == "open" && name_of(program)? == "gio" => {
                (program, address.to_str()?)
            }
            _ => return None,
        };
        let is_for_here = command.stage != Stage::Launch && !command.remote;
        if !is_for_here || !address.starts_with("https://") && !address.starts_with("http://") {
            return None;
        }
        let opener = match name_of(program)? {
            "gio" if command.argv.len() == 3 => "xdg-open",
            name if OPENERS.contains(&name) => name,
            name if is_browser(name) && caller.program().is_agent() => name,
            _ => return None,
        };
        program_on_path(opener.as_ref()).map(|_| Self { opener, address })
    }
}

fn name_of(program: &OsStr) -> Option<&str> {
    Path::new(program).file_name()?.to_str()
}

fn is_browser(name: &str) -> bool {
    let is_chosen = |chosen: std::ffi::OsString| name_of(&chosen) == Some(name);
    BROWSERS.iter().any(|pattern| fits(pattern, name))
        || std::env::var_os("BROWSER").is_some_and(is_chosen)
}
