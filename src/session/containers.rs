//! The door's choices about container daemons: which connections are relayed, and what becomes of
//! each request on them.

use std::net::SocketAddr;
use std::path::Path;

use super::denial::Denial;
use super::door::Door;
use super::network::SocketFile;
use crate::container::api::{Content, Head, Outcome, Reader, Reading, Route, buildkit};
use crate::container::mounts::Mount;
use crate::container::{Daemon, Failure, HeldSources, locate};
use crate::debug::OrLog;
use crate::gateway::{Decision, Verdict};
use crate::inspect::{Finding, InspectorKind, Level};
use crate::request::{File, Protocol, Request};
use crate::wire::engine::{Handling, Incoming, OnReply, Outgoing, Refusal, Sequel};
use crate::workspace::resolve;

impl From<Failure> for Refusal {
    fn from(Failure { status, body }: Failure) -> Self {
        Self { status, body }
    }
}

/// What the relay does with the body of `request`.
pub fn handling_of(request: &Incoming) -> Handling {
    if request.is_grpc {
        return match &*request.path {
            buildkit::SOLVE => Handling::Read,
            path if buildkit::is_plain_call(path) => Handling::Pass,
            _ => Handling::Stream,
        };
    }
    match Head::parse(&request.method, &request.path, "") {
        Ok(head) if head.streams_body() => Handling::Stream,
        _ => Handling::Read,
    }
}

impl Door<'_> {
    /// The daemon that serves `file`, if a connection to it goes through the relay.
    pub fn relays_socket(
        &self,
        file: &File,
        socket: &dyn SocketFile,
    ) -> Result<Option<Daemon>, Denial> {
        let daemon = Daemon::Unix(file.path.clone());
        if !locate::is_relayed(&daemon) || self.session.context.workspace.provenance.is_new(file) {
            return Ok(None);
        }
        // A link or a rename does not make another service a container daemon.
        let bound = socket
            .bound_paths()
            .into_iter()
            .filter(|it| it.is_absolute());
        let mut bound = bound.map(|path| Daemon::Unix(resolve(&path)));
        let is_relayed = bound.all(|it| locate::is_relayed(&it)) && self.relays(&daemon)?;
        Ok(is_relayed.then_some(daemon))
    }

    /// Whether a connection to `daemon` goes through the relay. It does unless a rule, an answer or a
    /// hook speaks of the connection itself, which is then judged as any other.
    pub fn relays(&self, daemon: &Daemon) -> Result<bool, Denial> {
        let (request, context) = (daemon.connection(), &self.session.context);
        let (rules, program) = (context.policy.rules(), self.caller.program());
        if context.allows_whole(daemon, self.caller)
            || [&rules.deny, &rules.ask]
                .iter()
                .any(|it| it.find_for(&request, &program).is_some())
            || context
                .policy
                .answers
                .refusal(&request, &context.workspace)
                .is_some()
        {
            return Ok(false);
        }
        let verdict = self.session.gateway.judge(&request, self.caller);
        let objects = |it: &Finding| it.level > Level::Allow && it.kind != InspectorKind::BuiltIn;
        if verdict.decision != Decision::Allow && verdict.findings.iter().any(objects) {
            return Ok(false);
        }
        let relayed = Verdict {
            reason: "each request on it is judged".into(),
            ..Verdict::default()
        };
        self.settle(&request, relayed).map(|_| true)
    }

    /// Whether `target`, an address of this machine, leads to a container that the run has made.
    pub fn is_published(&self, target: SocketAddr, protocol: Protocol) -> bool {
        self.caller.will_wait();
        self.session.context.containers.publishes(target, protocol)
    }

    /// A directory of guard's own, for the relay's sockets.
    pub fn run_directory(&self) -> &Path {
        self.session.run_directory()
    }

    /// A quick test before [`Self::is_published`].
    pub fn may_publish(&self) -> bool {
        self.session.context.containers.may_publish()
    }

    /// Reads `incoming`, judges it, asks if need be, and records the outcome.
    pub fn decide_container(
        &self,
        daemon: &Daemon,
        incoming: &Incoming,
    ) -> Result<Outgoing, Refusal> {
        let (reading, sequel) = self.read_container(daemon, incoming)?;
        let request = Request::Container(reading.request);
        let verdict = self.session.gateway.judge(&request, self.caller);
        self.settle(&request, verdict).map_err(forbidden)?;
        let ledger = &self.session.context.containers;
        let mounting = match reading.mounting {
            Some((id, mounts)) => match HeldSources::new(ledger, &mounts) {
                Ok(held) => Some((id, held)),
                Err(mount) => {
                    let denial = self.refuse(&request, "container.source", &was_replaced(&mount));
                    return Err(forbidden(denial));
                }
            },
            None => None,
        };
        self.completed(&request, Ok(()));
        let is_idle = matches!(reading.outcome, Outcome::Nothing) && mounting.is_none();
        if !["GET", "HEAD"].contains(&&*incoming.method) {
            ledger.forget_ports();
        }
        Ok(Outgoing {
            target: reading.target,
            json: reading.json,
            reads_reply: reading.outcome.reads_reply(),
            on_reply: (!is_idle).then(|| self.on_reply(daemon, reading.outcome, mounting)),
            sequel,
        })
    }

    fn read_container(
        &self,
        daemon: &Daemon,
        incoming: &Incoming,
    ) -> Result<(Reading, Sequel), Failure> {
        let context = &self.session.context;
        let reader = Reader::new(&context.workspace, &context.containers, daemon);
        if incoming.is_grpc {
            return Ok((
                reader.read_call(&incoming.path, &incoming.body)?,
                Sequel::Http,
            ));
        }
        let head = Head::parse(&incoming.method, &incoming.path, &incoming.query)?;
        let sequel = match head.route {
            Route::BuildKit => Sequel::Grpc,
            _ if head.is_hijacked() => Sequel::Raw,
            _ => Sequel::Http,
        };
        let content = Content {
            bytes: &incoming.body,
            is_form: incoming.is_form,
        };
        Ok((reader.read(head, &content)?, sequel))
    }

    fn on_reply(
        &self,
        daemon: &Daemon,
        outcome: Outcome,
        mounting: Option<(String, HeldSources)>,
    ) -> OnReply {
        let (session, daemon, pid) = (self.session(), daemon.clone(), self.caller.pid());
        Box::new(move |status, reply| {
            if let Some((id, _)) = mounting.as_ref().filter(|_| status.is_none()) {
                daemon.await_start(id);
            }
            if let Some((id, held)) = &mounting
                && let Some(mount) = held.replaced()
            {
                daemon.kill(id).or_log();
                let text = format!("killed a container: {}", was_replaced(mount));
                session.records.warn(pid, "container.source", &text);
                return Err(Failure::new(403, &format!("guard: {text}")).into());
            }
            if status.is_some_and(|status| (200..300).contains(&status)) {
                outcome.apply(reply, &daemon, &session.context.containers);
            }
            Ok(())
        })
    }
}

fn was_replaced(mount: &Mount) -> String {
    let source = mount.source.display();
    format!("{source} has been replaced since its mount was judged")
}

fn forbidden(denial: Denial) -> Refusal {
    let message = denial.line.as_deref().unwrap_or("guard: denied");
    Failure::new(403, message.trim_end()).into()
}
