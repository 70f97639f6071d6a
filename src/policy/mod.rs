//! What the user allows: layers, rules, trust and remembered answers.

pub mod collector;
pub mod embedded;
pub mod hook_file;
mod import;
mod limits;
mod live_rules;
mod load;
mod lock;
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
pub use import::{import, rules_matching};
pub use limits::Limits;
pub use live_rules::RuleLists;
pub use lock::Locked;
pub use merged::{NEEDS_READS, Options, Policy, Records};
pub use mode::{Action, Mode, Row};
pub use profile::Profile;
pub use resolver::Resolver;
pub use rule::set::{Entry, RuleSet};
pub use rule::{Rule, acts_for_model, can_name, is_private, parse_peer, path_of};
