//! Turns findings, rules, answers and the mode into a verdict.
//!
//! `evaluate` unfolds a request into parts and takes each through the seven steps; the strictest
//! ruling wins. `question` says what a person is shown, and learns from the answer. A yes or an
//! allow rule leaves `grants` with the process.

mod beneficiary;
mod evaluate;
mod grants;
mod question;
mod scope;
mod state;
mod temp_file;
mod verdict;

pub use question::{APPROVAL_COVERS_IT, Answer, Lifetime, Question};

pub(crate) use evaluate::outside::names_an_outside_effect;
pub use state::Gateway;
pub use verdict::{By, Decision, Outside, Verdict};
