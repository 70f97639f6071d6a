//! Turns findings, rules, answers and the mode into a verdict.
//!
//! A request is unfolded into parts (`evaluation`, `moves`), each part goes through the seven steps (`steps`), and the
//! strictest ruling wins. An approval or an allow rule leaves a grant (`grant`, `effects`, `cover`) with the process (`grants`).

pub mod evaluate;
pub mod grants;
mod question;
mod scope;
mod temp_file;
mod verdict;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use clap::ValueEnum;

use self::evaluate::request::Evaluation;
use self::grants::store::GrantStore;
pub use self::question::{APPROVAL_COVERS_IT, Answer, Lifetime, Question};
pub use self::scope::Scope;
pub use self::verdict::{By, Decision, Verdict};
use crate::inspect::{self, Context, Finding, Inspector, Panel};
use crate::model::Classifier;
use crate::policy::Mode;
use crate::request::{Caller, Command, Request};

/// Judges the requests of one run, on any number of threads.
pub struct Gateway {
    context: Context,
    /// The inspectors that see each part.
    of_parts: Panel,
    /// Those that see each request once.
    of_requests: Panel,
    /// Only the user's resolvers.
    of_resolvers: Panel,
    classifier: Option<Classifier>,
    mode: AtomicUsize,
    grants: GrantStore,
    /// The program that the user launched, and what it merely wraps.
    launched: OnceLock<Vec<Command>>,
}

impl Gateway {
    /// `extra` inspectors join the built-in ones.
    pub fn new(
        context: &Context,
        extra: Vec<Arc<dyn Inspector>>,
        classifier: Option<Classifier>,
    ) -> Self {
        let inspectors = [inspect::built_in(context), extra].concat();
        Self {
            context: context.clone(),
            of_parts: Panel::new(&inspectors, |inspector| !inspector.sees_whole_requests()),
            of_requests: Panel::new(&inspectors, |inspector| inspector.sees_whole_requests()),
            of_resolvers: Panel::new(&inspectors, |inspector| inspector.name() == "permission"),
            classifier,
            mode: AtomicUsize::new(context.policy.mode as usize),
            grants: GrantStore::default(),
            launched: OnceLock::new(),
        }
    }

    /// Goes through the seven steps. It never waits for a person.
    pub fn judge(&self, request: &Request, caller: &dyn Caller) -> Verdict {
        Evaluation::new(self, caller).run(request, None)
    }

    /// Judges a request that is waiting for an answer once more, without troubling hooks or the adversary again.
    pub fn judge_again(
        &self,
        request: &Request,
        earlier: &Verdict,
        caller: &dyn Caller,
    ) -> Verdict {
        let is_kept = |finding: &&Finding| {
            finding.inspector == OWN_FINDINGS
                || self.of_requests.has(&finding.inspector, request.tool())
        };
        Evaluation::new(self, caller).run(
            request,
            Some(earlier.findings.iter().filter(is_kept).cloned().collect()),
        )
    }

    /// The verdict for an allowed request that guard's own `finding` escalates, such as a change that cannot be undone.
    pub fn judge_finding(
        &self,
        request: &Request,
        finding: Finding,
        caller: &dyn Caller,
    ) -> Verdict {
        Evaluation::new(self, caller).run(
            request,
            Some(vec![Finding {
                inspector: OWN_FINDINGS.into(),
                ..finding
            }]),
        )
    }

    /// An allowed exec has succeeded, so what a rule or an answer granted with it begins to hold.
    pub fn started(&self, command: &Command, caller: &dyn Caller) {
        self.grants.exec_succeeded(command, caller);
    }

    /// The present mode.
    pub fn mode(&self) -> Mode {
        Mode::value_variants()[self.mode.load(Ordering::Relaxed)]
    }

    /// Switches the mode for all later verdicts.
    pub fn set_mode(&self, mode: Mode) {
        self.mode.store(mode as usize, Ordering::Relaxed);
    }
}

/// The inspector's name on findings that guard makes itself.
const OWN_FINDINGS: &str = "guard";
