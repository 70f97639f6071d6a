//! Guard's inspectors, one to a file or folder. To add one, implement [`Inspector`] in a new file
//! here and list it in [`built_in`].

pub mod adversary;
mod browser;
mod container;
mod edit;
pub mod egress;
mod resolvers;
mod shell;
mod signal;

use std::sync::Arc;

use super::InspectorKind::{self, BuiltIn, Resolver};
use super::{Context, Inspector};

/// The inspectors that need no hook and no model.
pub fn built_in(context: &Context) -> Vec<(InspectorKind, Arc<dyn Inspector>)> {
    vec![
        (
            Resolver,
            Arc::new(resolvers::ResolverInspector(context.clone())),
        ),
        (BuiltIn, Arc::new(shell::ShellInspector(context.clone()))),
        (BuiltIn, Arc::new(edit::EditInspector::new(context))),
        (BuiltIn, Arc::new(egress::EgressInspector::new(context))),
        (BuiltIn, Arc::new(browser::BrowserInspector)),
        (BuiltIn, Arc::new(signal::SignalInspector)),
        (
            BuiltIn,
            Arc::new(container::ContainerInspector(context.clone())),
        ),
    ]
}
