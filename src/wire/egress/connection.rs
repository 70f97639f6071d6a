//! What all steps of one relayed connection share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::judge::{Admission, Judge, Refusal, Relation};
use crate::request::{Peer, Traffic, is_localhost};
use crate::wire::rewriter::{Origin, Rewriting};
use crate::wire::runtime;
use crate::wire::tcp::State;
use crate::wire::tls::trust::Trust;

pub struct Connection {
    pub(super) judge: Arc<dyn Judge>,
    pub(super) rewriting: Arc<Rewriting>,
    pub(super) trust: Arc<Trust>,
    /// Of guard's socket to the server or the proxy.
    pub(super) server: Arc<State>,
    pub(super) awaited_verdicts: AtomicUsize,
}

/// An allowed host, under the name that the client asked for.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub admission: Admission,
    /// A name, or an address without brackets.
    pub host: String,
    /// The connection does lead to that host, so far as lookups or the user's proxy can tell.
    pub is_genuine: bool,
}

impl Target {
    pub fn of(admission: Admission) -> Self {
        let Peer { host, address, .. } = &admission.peer;
        // A client that gives no name to a loopback address has used none.
        let name = host
            .clone()
            .filter(|name| address.is_none() || !is_localhost(name));
        Self {
            host: name
                .or(address.map(|it| it.to_string()))
                .unwrap_or_default(),
            admission,
            is_genuine: true,
        }
    }

    pub fn origin(&self, is_tls: bool) -> Origin {
        Origin {
            host: self.host.clone(),
            port: self.admission.peer.port.unwrap_or_default(),
            is_tls,
        }
    }
}

/// `peer`, with `host` as its name or its address.
pub(super) fn renamed(peer: &Peer, host: &str) -> Peer {
    let address = host.parse().ok();
    Peer {
        host: address.is_none().then(|| host.to_owned()),
        address: address.or(peer.address),
        ..peer.clone()
    }
}

impl Connection {
    pub fn new(judge: Arc<dyn Judge>, rewriting: Arc<Rewriting>, trust: Arc<Trust>) -> Self {
        Self {
            judge,
            rewriting,
            trust,
            server: Arc::default(),
            awaited_verdicts: AtomicUsize::new(0),
        }
    }

    /// Asks the judge, on a thread that may wait.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&dyn Judge) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let judge = self.judge.clone();
        self.awaited_verdicts.fetch_add(1, Relaxed);
        let answer = runtime::blocking(move || question(&*judge)).await;
        self.awaited_verdicts.fetch_sub(1, Relaxed);
        answer.unwrap_or_else(|error| Err(Refusal(format!("guard: no verdict: {error}\n"))))
    }

    pub(super) async fn refuse(&self, what: String, reason: impl ToString) -> Refusal {
        let reason = reason.to_string();
        let refusal = self.ask(move |judge| Ok(judge.refuse(&what, &reason)));
        refusal.await.unwrap_or_else(|refusal| refusal)
    }

    /// Has `traffic` judged if rules on requests apply to `target`.
    pub(super) async fn allow(&self, target: &Target, traffic: Traffic) -> Result<(), Refusal> {
        if !target.admission.has_rules() {
            return Ok(());
        }
        let (mut peer, rules) = (target.admission.peer.clone(), target.admission.rules);
        peer.traffic = traffic;
        self.ask(move |judge| judge.allow(peer, rules)).await
    }

    pub(super) fn relation(&self, own: &Target, host: &str) -> Relation {
        let peer = &own.admission.peer;
        match host.parse() {
            _ if host == own.host => Relation::Same,
            Ok(address) if peer.address == Some(address) => Relation::Same,
            Ok(_) => Relation::Unrelated,
            Err(_) => self.judge.relation(peer, host),
        }
    }

    /// The target for a client that has reached `own`, and asks there for `host`.
    pub(super) async fn target_at(&self, own: &Target, host: String) -> Result<Target, Refusal> {
        let relation = self.relation(own, &host);
        if relation == Relation::Same {
            return Ok(Target {
                host,
                ..own.clone()
            });
        }
        // A server may ignore a name that it does not know, and serve the request as its own. That
        // would get round its rules on requests.
        if relation == Relation::Unrelated && own.admission.has_rules() {
            return Err(self.refuse_other(own, &host).await);
        }
        let admission = self.admit(renamed(&own.admission.peer, &host)).await?;
        Ok(Target {
            admission,
            host,
            is_genuine: own.is_genuine && relation == Relation::Neighbour,
        })
    }

    pub(super) async fn refuse_other(&self, own: &Target, host: &str) -> Refusal {
        let reason = format!("the connection leads to {}", own.admission.peer);
        self.refuse(format!("a request for {host}"), reason).await
    }

    pub(super) async fn admit(&self, peer: Peer) -> Result<Admission, Refusal> {
        self.ask(move |judge| {
            let admission = judge.admit(peer)?;
            judge.completed(admission.peer.clone(), Ok(()));
            Ok(admission)
        })
        .await
    }
}
