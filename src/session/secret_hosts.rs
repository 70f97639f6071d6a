//! What the rewriting of secrets on the wire knows of a run.

use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::records::Records;
use crate::inspect::Context;
use crate::policy::Rule;
use crate::request::{Destination, Peer, Request};
use crate::secrets::{self, Host, Secret};
use crate::text;
use crate::wire::rewriter::{Origin, Rewriting};
use crate::wire::secrets::{Run, Secrets};

/// The log names no more pairs of a secret and a host. The run chooses the hosts below a domain.
const MOST_NOTED: usize = 1000;

pub struct SecretHosts {
    context: Context,
    records: Arc<Records>,
    providers: OnceLock<Vec<Host>>,
    /// What the log says has been sent.
    sent: Mutex<FxHashSet<String>>,
}

impl SecretHosts {
    /// Has the secrets of `context` take part in the run's connections.
    pub fn connect(context: &Context, records: &Arc<Records>, wire: &Arc<Rewriting>) -> Arc<Self> {
        let hosts = Arc::new(Self {
            context: context.clone(),
            records: records.clone(),
            providers: OnceLock::new(),
            sent: Mutex::default(),
        });
        let rewriter = Arc::new(Secrets::new(context.secrets.clone(), hosts.clone()));
        wire.rewriter.get_or_init(|| Arc::new(rewriter));
        let wire = Arc::downgrade(wire);
        context.secrets.on_release(move || {
            wire.upgrade().inspect(|wire| wire.close_uninspected());
        });
        hosts
    }

    /// A known agent that fails before any secret has gone out may have sent a stand-in to a
    /// provider that guard does not know. Its screen has long replaced the line at the start.
    pub fn explain_failure(&self, status: ExitStatus) {
        let Context {
            policy, secrets, ..
        } = &self.context;
        if policy.profile.is_some()
            && status.code().is_some_and(|code| code != 0)
            && !secrets.variables().is_empty()
            && !policy.gives_secrets()
            && self.sent.lock().is_empty()
        {
            text::tell(
                "if the agent could not sign in, its key was a stand-in: bind it to its host with \
                 [[secret]], or add --allow 'secret(NAME) by agent'",
            );
        }
    }
}

impl Run for Arc<SecretHosts> {
    fn is_model(&self, origin: &Origin) -> bool {
        let Context {
            policy, workspace, ..
        } = &self.context;
        let address = origin.host.parse().ok();
        let request = Request::Egress(Destination::Internet(Peer {
            host: address.is_none().then(|| origin.host.clone()),
            address,
            port: Some(origin.port),
            ..Peer::default()
        }));
        let is_provider = || {
            let mut providers = self.providers.get_or_init(secrets::model_hosts).iter();
            providers.any(|host| host.covers(origin.destination()))
        };
        [&policy.needs, &policy.rules().allow]
            .iter()
            .any(|rules| rules.find_where(&request, Rule::is_by_agent).is_some())
            || policy
                .answers
                .approval(&request, workspace, Rule::is_by_agent)
                .is_some()
            || secrets::regional_model_hosts().any(|pattern| text::fits(pattern, &origin.host))
            || policy.profile.is_none() && is_provider()
    }

    fn sent(&self, secret: &Secret, origin: &Origin) {
        let name = secret.names().next().unwrap_or("a secret");
        let text = format!("{name} went to {}:{}", origin.host, origin.port);
        let is_new = {
            let mut sent = self.sent.lock();
            sent.len() < MOST_NOTED && sent.insert(text.clone())
        };
        if is_new {
            self.records.note(0, "secret.sent", &text);
        }
    }

    fn refused(&self, text: &str) {
        self.records.warn(0, "secret.not-masked", text);
    }
}
