//! What the user allows: layers, rules, trust and remembered answers.

pub mod collector;
mod edit;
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
mod secret_rules;
mod secrets;
mod show;
mod suggestion;

pub use self::load::file::{List, Then, schema};
pub use self::saved::answers::{Answers, forget, forget_opposite};
pub use self::saved::trust::{distrust, keeping_trust, trust};
pub use edit::Target;
pub use import::{import, rules_matching};
pub use limits::Limits;
pub use live_rules::RuleLists;
pub use lock::Locked;
pub use merged::{NEEDS_READS, Options, Policy, Records};
pub use mode::{Action, Mode, Row};
pub use profile::Profile;
pub use resolver::Resolver;
pub use rule::set::{Entry, RuleSet};
pub use rule::{Rule, acts_for_model, can_name, is_private, parse_action, parse_peer, path_of};
