//! What the user allows: layers, rules, trust and remembered answers.

mod answers;
pub mod embedded;
mod file;
mod hint;
pub mod hook_file;
mod import;
mod layer;
mod load;
mod merged;
mod mode;
mod profile;
mod resolver;
mod rule;
mod show;
mod store;
mod trust;

pub use answers::{Answers, forget};
use file::List;
pub use file::{Then, schema};
pub use import::import;
pub use merged::{NEEDS_READS, Options, Policy, Records};
pub use mode::{Action, Mode, Row};
pub use profile::Profile;
pub use resolver::Resolver;
pub use rule::set::{Entry, RuleSet};
pub use rule::{Rule, is_private, parse_peer, path_of};
pub use trust::{distrust, trust};
