//! Turns findings, rules, answers and the mode into a verdict.
//!
//! `evaluate` unfolds a request into parts and takes each through the seven steps; the strictest
//! ruling wins. `question` says what a person is shown, and learns from the answer. A yes or an
//! allow rule leaves `grants` with the process, and `intent` applies an answer to the rest of its
//! command.

mod beneficiary;
mod containers;
mod evaluate;
mod grants;
mod intent;
mod offer;
mod question;
mod random_names;
mod remedy;
mod scope;
mod secrets;
mod state;
mod temp_file;
mod verdict;

pub use question::{Answer, Lifetime, Question};

pub(crate) use evaluate::outside::names_an_outside_effect;
pub use state::Gateway;
pub(crate) use temp_file::target_of as temporary_file_target;
pub(crate) use verdict::LACKS_SECRETS;
pub use verdict::{APPROVAL_COVERS_IT, By, Decision, Outside, Verdict};
