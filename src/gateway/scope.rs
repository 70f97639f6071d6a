//! The rules that an answer can store, from the narrowest to the widest.

use std::sync::Arc;

use super::evaluate::steps::lifts;
use super::grants::cover::is_whole_tree;
use super::grants::grant::{Authority, Grant, command_of};
use super::{By, Gateway, Verdict};
use crate::command::catalogue;
use crate::policy::{Mode, Rule};
use crate::request::{Caller, Destination, Edit, Nobody, Peer, Request};
use crate::workspace::Workspace;

/// A choice of what an answer applies to.
#[derive(Clone, Debug)]
pub struct Scope {
    /// Such as "this file" or "its directory".
    pub label: String,
    /// What is stored.
    pub rules: Vec<Rule>,
}

type Choice = (&'static str, Rule);

impl Gateway {
    /// The rules that would allow a denied request; none if no rule can.
    pub fn rules_to_allow(&self, verdict: &Verdict) -> Vec<Rule> {
        let policy = &self.context.policy;
        let is_final = |subject: &Request| {
            policy.ask.find(subject).is_some()
                || policy
                    .answers
                    .refusal(subject, &self.context.workspace)
                    .is_some()
                || (self.mode() == Mode::Plan && !matches!(subject, Request::Read(_)))
        };
        if !(verdict.asked || matches!(verdict.by, By::Mode | By::Answer))
            || verdict.subjects.iter().any(is_final)
        {
            return Vec::new();
        }
        let caller = Nobody {
            cwd: self.context.workspace.cwd.clone(),
        };
        let narrowest = self
            .scopes(&self.about_targets(verdict, &caller), &caller)
            .swap_remove(0)
            .rules;
        let with_hosts = |mut rule: Rule| {
            let hosts = std::mem::take(&mut rule.hosts);
            std::iter::once(rule).chain(hosts)
        };
        narrowest.into_iter().flat_map(with_hosts).collect()
    }

    pub(super) fn scopes(&self, verdict: &Verdict, caller: &dyn Caller) -> Vec<Scope> {
        let workspace = &self.context.workspace;
        // A rule on a command covers the destinations that it names, and a "never" to `git push` is none to its host.
        let commands = verdict.subjects.iter().filter_map(command_of);
        let implied: Vec<_> = commands
            .flat_map(|command| catalogue::destinations(command, workspace, caller))
            .collect();
        let subjects = verdict
            .subjects
            .iter()
            .filter(|subject| !implied.contains(subject));
        let ladders: Vec<_> = subjects
            .map(|subject| {
                // A wider rule that does not spell the thing out would be stored, and the question would come again.
                let wider = wider(subject, workspace).into_iter().filter(|(_, rule)| {
                    rule.matches(subject) && lifts(rule, subject, &verdict.findings)
                });
                let ladder = std::iter::once(narrowest(subject, workspace)).chain(wider);
                ladder
                    .map(|(label, rule)| (label, self.with_hosts(rule, subject, caller)))
                    .collect::<Vec<_>>()
            })
            .collect();
        let height = ladders.iter().map(Vec::len).max().unwrap_or(1);
        (0..height)
            .map(|rung| {
                scope_of(
                    ladders
                        .iter()
                        .filter_map(|ladder| ladder.get(rung).or(ladder.last())),
                )
            })
            .collect()
    }

    /// Gives the rule for a command the hosts that a yes covers now, and that the rule by itself would not.
    fn with_hosts(&self, mut rule: Rule, subject: &Request, caller: &dyn Caller) -> Rule {
        let Some(command) = command_of(subject) else {
            return rule;
        };
        let authority = Authority {
            by: By::Answer,
            reason: String::new(),
            rule: Some(rule.clone()),
            shown: Vec::new(),
        };
        let (authority, context) = (Arc::new(authority), &self.context);
        let own: Vec<_> = Grant::by_rule(command, &authority, context)
            .into_iter()
            .flat_map(|grant| grant.covers)
            .collect();
        for (cover, _) in Grant::of_command(command, &authority, context, caller).covers {
            let host = cover
                .host()
                .filter(|_| own.iter().all(|(known, _)| *known != cover));
            let host = host.map(|host| Rule::exactly(host, &context.workspace));
            rule.hosts
                .extend(host.filter(|host| !rule.hosts.contains(host)));
        }
        rule
    }
}

fn scope_of<'a>(choices: impl Iterator<Item = &'a Choice>) -> Scope {
    let (mut labels, mut rules) = (Vec::new(), Vec::new());
    for (label, rule) in choices {
        if !labels.contains(label) {
            labels.push(*label);
        }
        if !rules.contains(rule) {
            rules.push(rule.clone());
        }
    }
    Scope {
        label: labels.join(" and "),
        rules,
    }
}

fn narrowest(subject: &Request, workspace: &Workspace) -> Choice {
    let label = match subject {
        Request::Edit(edit) if is_whole_tree(edit) => {
            return (
                "this directory",
                Rule::under(subject.tool(), &edit.file.path, workspace),
            );
        }
        Request::Shell(_) => "this command",
        Request::Edit(_) | Request::Read(_) => "this file",
        Request::Egress(Destination::Internet(Peer { port: Some(_), .. })) => "this host and port",
        Request::Egress(Destination::Internet(_)) => "this host",
        Request::Egress(_) => "this socket",
        Request::Signal(_) => "processes of this name",
    };
    (label, Rule::exactly(subject, workspace))
}

fn wider(subject: &Request, workspace: &Workspace) -> Vec<Choice> {
    match subject {
        Request::Shell(command) => [
            ("this subcommand, with any arguments", 1),
            ("this program, with any arguments", 0),
        ]
        .into_iter()
        .filter_map(|(label, words)| Some((label, Rule::starting_like(command, words, workspace)?)))
        .collect(),
        Request::Edit(Edit { file, .. }) | Request::Read(file) => {
            let is_modest = |directory: &&std::path::Path| {
                directory.parent().is_some()
                    && !workspace
                        .home
                        .as_ref()
                        .is_some_and(|home| home.starts_with(directory))
            };
            let directory = file.path.parent().filter(is_modest);
            directory
                .map(|directory| {
                    (
                        "its directory",
                        Rule::under(subject.tool(), directory, workspace),
                    )
                })
                .into_iter()
                .collect()
        }
        Request::Egress(Destination::Internet(peer)) => {
            let any_port = Request::Egress(Destination::Internet(Peer {
                port: None,
                ..peer.clone()
            }));
            let host = peer
                .port
                .map(|_| ("this host", Rule::exactly(&any_port, workspace)));
            let domain = peer
                .host
                .as_deref()
                .and_then(domain_of)
                .and_then(|domain| Rule::parse(&format!("egress(*.{domain})"), workspace).ok());
            host.into_iter()
                .chain(domain.map(|rule| ("its domain", rule)))
                .collect()
        }
        Request::Egress(_) | Request::Signal(_) => Vec::new(),
    }
}

/// `github.com` for `api.github.com`, but not `com` or `co.uk`.
fn domain_of(host: &str) -> Option<&str> {
    let (_, domain) = host.split_once('.')?;
    let (name, rest) = domain.split_once('.')?;
    (name.len() > 3 || rest.len() > 2).then_some(domain)
}
