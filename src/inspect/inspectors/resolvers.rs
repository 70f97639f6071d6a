//! The user's resolvers. Rules and remembered answers can also relax, so the gateway applies those.

use crate::inspect::{Context, Finding, Inspector, Level};
use crate::policy::{Resolver, Then};
use crate::request::{Caller, Request, Tool};

pub struct ResolverInspector(pub Context);

impl Inspector for ResolverInspector {
    fn name(&self) -> &'static str {
        "permission"
    }

    fn is_enabled(&self, tool: Tool) -> bool {
        self.0
            .policy
            .resolvers
            .iter()
            .any(|resolver| resolver.tool == tool)
    }

    fn inspect(&self, request: &Request, caller: &dyn Caller) -> anyhow::Result<Vec<Finding>> {
        let resolvers = self.0.policy.resolvers.iter();
        Ok(resolvers
            .filter(|resolver| resolver.matches(request, caller, &self.0.workspace))
            .map(finding_of)
            .collect())
    }
}

fn finding_of(resolver: &Resolver) -> Finding {
    let level = match resolver.then {
        Then::Ask => Level::Ask,
        Then::Confirm => Level::Confirm,
        Then::Deny => Level::Deny,
    };
    Finding::new(level, resolver.id.clone(), resolver.reason.clone())
        .with_source(resolver.origin.clone())
}
