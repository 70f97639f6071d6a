//! The door's choices about what a connection carries: whether guard must read it, and the verdicts
//! on what it has read.

use nix::errno::Errno;

use super::denial::Denial;
use super::door::Door;
use crate::gateway::{Decision, Verdict};
use crate::policy::Rule;
use crate::request::http::normal_segment;
use crate::request::{Destination, Peer, Protocol, Request, Role, Traffic, Trust, is_localhost};
use crate::wire::egress::{Admission, Rules};
use crate::wire::rewriter::{Interest, Origin};

impl Door<'_> {
    /// What holds for a connection to `peer`, which has just been allowed.
    pub fn admission(&self, peer: Peer) -> Admission {
        let is_whole = self.allows_quietly(with(&peer, Traffic::NotHttp));
        let rules = if !is_whole && self.allows_quietly(peer.clone()) {
            Rules::AllowSome
        } else if self.is_restricted(&with(&peer, Traffic::Encrypted)) {
            Rules::RestrictSome
        } else {
            Rules::None
        };
        let request = egress(peer.clone());
        let mut passed = self.session.context.policy.tls_pass.iter();
        Admission {
            is_passed: passed.any(|rule| rule.matches(&request)),
            is_from_tool: self.is_installed_tool(),
            peer,
            rules,
        }
    }

    fn is_installed_tool(&self) -> bool {
        let program = self.caller.program();
        let mut tools = program.principals().filter(|tool| tool.command.is_some());
        program.role() == Role::Tool
            || tools.any(|tool| program.trust_as(tool) == Some(Trust::Installed))
    }

    /// Whether `peer` is allowed under its name only, so that its address may serve other hosts.
    pub fn is_allowed_by_name(&self, peer: &Peer) -> bool {
        let unnamed = Peer {
            host: None,
            ..with(peer, Traffic::NotHttp)
        };
        peer.host.as_deref().is_some_and(|name| !is_localhost(name))
            && !self.allows_quietly(unnamed)
    }

    /// Whether rules on requests that ask or deny, or secrets, need guard to see what goes to `peer`.
    pub fn must_see(&self, peer: &Peer) -> bool {
        let stream = Peer {
            protocol: Protocol::Tcp,
            ..with(peer, Traffic::Encrypted)
        };
        let hosts = [peer.host.clone(), peer.address.map(|it| it.to_string())];
        let has_secrets = |host: String, is_tls| {
            let port = peer.port.unwrap_or_default();
            self.session.wire.interest(&Origin { host, port, is_tls }) != Interest::Never
        };
        self.is_restricted(&stream)
            || (hosts.into_iter().flatten())
                .any(|it| has_secrets(it.clone(), true) || has_secrets(it, false))
    }

    /// Decides on the traffic to a host that has `rules` on requests.
    pub fn decide_traffic(&self, mut peer: Peer, rules: Rules) -> Result<(), Denial> {
        // An answer has allowed the connection as a whole, and is not asked for again.
        if rules != Rules::AllowSome
            && !self.is_restricted(&peer)
            && !self.allows_quietly(peer.clone())
        {
            return Ok(());
        }
        if let Traffic::Http(request) = &mut peer.traffic {
            self.hide_secrets(&mut request.path);
        }
        let request = self.decide_peer(peer)?;
        self.completed(&request, Ok(()));
        Ok(())
    }

    /// Denies bytes that guard cannot judge.
    pub fn refuse_traffic(&self, what: &str, reason: &str) -> Denial {
        self.warn("wire.refused", &format!("refused {what}: {reason}"));
        Denial::new(Errno::EACCES, what, reason)
    }

    /// Some services take a token in the path, and hooks see a request unmasked.
    fn hide_secrets(&self, path: &mut String) {
        for secret in self.session.context.secrets.select(|_| true) {
            let value = String::from_utf8_lossy(&secret.value);
            let segments: Vec<_> = value.split('/').map(normal_segment).collect();
            for spelling in [segments.join("/"), segments.join("%2F")] {
                if path.contains(&spelling) {
                    *path = path.replace(&spelling, &normal_segment(&secret.stand_in));
                }
            }
        }
    }

    /// Whether a rule on requests asks about or denies the traffic to `peer`.
    fn is_restricted(&self, peer: &Peer) -> bool {
        let context = &self.session.context;
        let (rules, request) = (context.policy.rules(), egress(peer.clone()));
        let connection = egress(peer.connection());
        let is_on_requests = |rule: &Rule| !rule.matches(&connection);
        let refusal = || context.policy.answers.refusal(&request, &context.workspace);
        rules.deny.find_where(&request, is_on_requests).is_some()
            || rules.ask.find_where(&request, is_on_requests).is_some()
            || refusal().is_some()
    }

    /// By rules and answers alone. Nothing is recorded, and no hook hears of it.
    fn allows_quietly(&self, peer: Peer) -> bool {
        let gateway = &self.session.gateway;
        let verdict = gateway.judge_again(&egress(peer), &Verdict::default(), self.caller);
        verdict.decision == Decision::Allow
    }
}

fn with(peer: &Peer, traffic: Traffic) -> Peer {
    Peer {
        traffic,
        ..peer.clone()
    }
}

fn egress(peer: Peer) -> Request {
    Request::Egress(Destination::Internet(peer))
}
