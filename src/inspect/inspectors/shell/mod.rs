//! Judges commands by the catalogue, and by what they would really destroy.

mod discards;
mod find;
mod loss;
mod scratch;
mod servers;
mod tally;

use std::os::unix::fs::MetadataExt;

use self::loss::LossEstimator;
use self::servers::Client;
use self::tally::Estimate;
use crate::command::catalogue::{CommandClass, Hit, Invocation, Severity};
use crate::inspect::{Class, Context, Finding, Inspector, Level};
use crate::request::{Caller, Command, Request, Stage, Tool};

pub struct ShellInspector(pub Context);

impl Inspector for ShellInspector {
    fn name(&self) -> &'static str {
        "shell"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        tool == Tool::Shell
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let Request::Shell(command) = request else {
            return Ok(Vec::new());
        };
        let invocation = Invocation::new(command, &self.0.workspace, caller);
        let mut assessment = invocation.assess();
        if !assessment.hits.is_empty() && self.0.is_left_to_relay(command, caller) {
            // A client can also publish by itself, or through a builder that guard cannot see into.
            // One prune is several requests, and an answer here covers them all.
            let prunes = |hit: &Hit| hit.telling.as_deref() == Some("prune");
            assessment
                .hits
                .retain(|hit| hit.rule.id.ends_with(".publish") || prunes(hit));
        }
        let estimator = LossEstimator::new(&self.0, &invocation, command, caller);
        let mut findings: Vec<Finding> = Vec::new();
        if !assessment.hits.is_empty() && cannot_gain_rights(&invocation, command) {
            let reason = "it cannot work here: under guard no program gains another user's rights (no_new_privs). \
                          Ask the user to run it";
            findings.push(Finding::new(Level::Deny, "privilege.unavailable", reason));
        } else if !assessment.hits.is_empty()
            && !estimator.is_in_scratch_repository()
            && !Client::of(&invocation, command, caller).is_some_and(|client| {
                client.is_harmless(&assessment.hits, &self.0.workspace.provenance)
            })
        {
            for hit in assessment.hits {
                let mut finding = finding_for(&hit, command);
                if findings
                    .first()
                    .is_some_and(|worst| worst.level > finding.level)
                {
                    break;
                }
                match hit.rule.loses.map(|loss| estimator.estimate(loss)) {
                    Some(Estimate::Nothing) => continue,
                    Some(Estimate::Counted(tally)) => finding.impact = Some(tally.to_string()),
                    _ => {}
                }
                findings.push(finding);
            }
        }
        if findings.is_empty() {
            findings.push(classed(assessment.class).with_source(invocation.source()));
        }
        Ok(findings)
    }
}

fn finding_for(hit: &Hit, command: &Command) -> Finding {
    let level = match hit.rule.level {
        Severity::Ask => Level::Ask,
        Severity::Confirm => Level::Confirm,
        // Only the user knows what `/data` or `/dev/sdb` is on another machine.
        Severity::Deny if command.remote => Level::Confirm,
        Severity::Deny => Level::Deny,
    };
    Finding {
        spelled_by: hit.telling.iter().cloned().collect(),
        ..Finding::new(level, hit.rule.id.as_str(), hit.rule.reason.as_str())
            .with_source(hit.source)
    }
}

fn classed(class: CommandClass) -> Finding {
    match class {
        CommandClass::ReadOnly => {
            Finding::classed(Class::ReadOnly, "command.read-only", "it changes nothing")
        }
        CommandClass::Ordinary => {
            Finding::classed(Class::Ordinary, "command.ordinary", "it is everyday work")
        }
        CommandClass::Unknown => Finding::classed(
            Class::Unknown,
            "command.unknown",
            "guard does not know this program",
        ),
    }
}

/// Whether it relies on a setuid bit, which the kernel ignores under a seccomp filter. Asking would
/// be in vain.
fn cannot_gain_rights(invocation: &Invocation, command: &Command) -> bool {
    let has_bit = |path: std::path::PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.mode() & libc::S_ISUID != 0)
    };
    invocation.is_setuid()
        && command.stage != Stage::Check
        && !command.remote
        && !nix::unistd::geteuid().is_root()
        && invocation.executable().is_some_and(has_bit)
}
