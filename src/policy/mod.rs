//! What the user allows: layers, rules, trust and remembered answers.

pub mod embedded;
pub mod hook_file;
mod import;
mod live_rules;
mod load;
mod merged;
mod mode;
mod profile;
mod resolver;
mod rule;
pub mod saved;
mod show;
mod suggestion;

use self::load::file::List;
pub use self::load::file::{Then, schema};
pub use self::saved::answers::{Answers, forget};
pub use self::saved::trust::{distrust, trust};
pub use import::import;
pub use live_rules::RuleLists;
pub use merged::{NEEDS_READS, Options, Policy, Records};
pub use mode::{Action, Mode, Row};
pub use profile::Profile;
pub use resolver::Resolver;
pub use rule::set::{Entry, RuleSet};
pub use rule::{Rule, can_name, is_private, parse_peer, path_of};
