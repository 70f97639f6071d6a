//! Runs a command under guard with one more inspector: a migration that exists may not change.

use std::process::ExitCode;

use guard::request::{Caller, Kind, Request, Tool};
use guard::{Finding, Guard, Inspector, Level, Settings};

struct FrozenMigrations;

impl Inspector for FrozenMigrations {
    fn name(&self) -> &'static str {
        "migrations"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Edit
    }

    fn inspect(&self, request: &Request, _caller: &dyn Caller) -> guard::Result<Vec<Finding>> {
        let Request::Edit(edit) = request else {
            return Ok(Vec::new());
        };
        // A rename or a link also touches its source.
        let touches_one = edit.source.iter().chain([&edit.file]).any(|file| {
            file.kind() == Some(Kind::Regular)
                && file
                    .path
                    .parent()
                    .is_some_and(|parent| parent.ends_with("migrations"))
        });
        let finding = || {
            Finding::new(
                Level::Deny,
                "migration.frozen",
                "it may have been applied; add a new migration",
            )
        };
        Ok(touches_one.then(finding).into_iter().collect())
    }
}

fn main() -> guard::Result<ExitCode> {
    let mut settings = Settings::default();
    settings.policy.deny.push("shell(dropdb *)".into());
    let outcome = Guard::new(settings)
        .inspector(FrozenMigrations)
        .run(std::env::args_os().skip(1))?;
    Ok(outcome
        .status
        .code()
        .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
