//! Inspectors judge requests. Each can raise a verdict, and none can lower one.

pub mod agent_wrapper;
pub mod content;
pub mod files;
mod finding;
pub mod inspectors;
pub mod patterns;
mod set;

use std::sync::Arc;

pub use self::inspectors::adversary::AdversaryInspector;
pub(crate) use self::inspectors::adversary::AgentWrapper;
pub use self::inspectors::edit::{Place, Places};
pub use self::inspectors::egress::Lookups;
pub use self::set::Panel;
pub use finding::{Class, Finding, Level};

use crate::policy::Policy;
use crate::request::{Caller, Request, Tool};
use crate::workspace::Workspace;

/// Judges requests.
pub trait Inspector: Send + Sync {
    /// The name that its findings carry.
    fn name(&self) -> &'static str;

    /// Whether it wants to see requests of this tool. Asked once, when the run starts.
    fn is_enabled(&self, tool: Tool) -> bool;

    /// Whether it sees each request once, as it was made. Otherwise it sees each part of it: every command that a
    /// script will run, both ends of a rename.
    fn sees_whole_requests(&self) -> bool {
        false
    }

    /// What it finds. An error denies the request. Call [`Caller::will_wait`] before anything slow.
    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>>;
}

/// What the built-in inspectors know.
#[derive(Clone)]
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub policy: Arc<Policy>,
    pub places: Arc<Places>,
}

impl Context {
    pub fn new(workspace: Workspace, policy: Policy) -> Self {
        let (workspace, policy) = (Arc::new(workspace), Arc::new(policy));
        Self {
            places: Arc::new(Places::new(&workspace, &policy)),
            workspace,
            policy,
        }
    }
}

/// The inspectors that need no hook and no model.
pub fn built_in(context: &Context) -> Vec<Arc<dyn Inspector>> {
    vec![
        Arc::new(inspectors::resolvers::ResolverInspector::new(context)),
        Arc::new(inspectors::shell::ShellInspector::new(context)),
        Arc::new(inspectors::edit::EditInspector::new(context)),
        Arc::new(inspectors::egress::EgressInspector::new(context)),
        Arc::new(inspectors::signal::SignalInspector),
    ]
}

/// Whether the inspector of this name judges by guard's own data, and not by a resolver, a hook or a model.
pub fn is_guards_own(inspector: &str) -> bool {
    ["shell", "edit", "egress", "signal"].contains(&inspector)
}
