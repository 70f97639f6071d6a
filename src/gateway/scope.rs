//! The rules that an answer can store, from the narrowest to the widest.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::beneficiary::Beneficiary;
use super::grants::cover::{Cover, Covers, domain_of, is_whole_tree};
use super::grants::grant::{Authority, Grant, command_of, lifts};
use super::offer::Offer;
use super::{By, Verdict, containers, random_names};
use crate::command::catalogue;
use crate::inspect::Context;
use crate::policy::Rule;
use crate::request::{
    Caller, Command, Destination, Edit, HttpRequest, Peer, Request, Tool, Traffic,
};

/// A choice of what an answer applies to.
#[derive(Clone, Debug)]
pub struct Scope {
    /// Such as "this file" or "its directory".
    pub label: String,
    /// What is stored.
    pub rules: Vec<Rule>,
    /// What a no stores. It holds for every program.
    pub refusals: Vec<Rule>,
    /// Whether a yes may outlast the run.
    pub can_be_saved: bool,
    /// The built-in policy that a yes adds besides.
    pub policy: Option<&'static str>,
}

type Choice = (&'static str, Rule);

/// The scopes of a question about a call of `caller`'s own, which is no exec.
pub(super) fn scopes_for_caller(
    context: &Context,
    verdict: &Verdict,
    caller: &dyn Caller,
) -> Vec<Scope> {
    let mut scopes = scopes(context, verdict, caller);
    let (workspace, program) = (&context.workspace, caller.program());
    let Some(subject) = verdict.subjects.first() else {
        return scopes;
    };
    if context.agents.is_for_started(subject, &program)
        && let Some(agent) = program
            .principals()
            .filter(|it| it.agent == program.agent)
            .last()
        && let Some(rule) = agent
            .command
            .as_ref()
            .and_then(|it| Rule::starting_like(it, 0, workspace))
    {
        return vec![Scope {
            label: "this agent, whenever a command starts it".into(),
            rules: vec![rule],
            ..scopes.swap_remove(0)
        }];
    }
    let whose = |subject| Beneficiary::of(subject, &verdict.findings, caller, context);
    let mut beneficiaries = verdict.subjects.iter().map(whose);
    let beneficiary = beneficiaries.find(|it| !matches!(it, Beneficiary::Everyone));
    for scope in &mut scopes {
        match &beneficiary {
            Some(Beneficiary::Named(who)) => {
                let narrowed = scope
                    .rules
                    .iter()
                    .filter_map(|rule| rule.only_by(who, workspace));
                scope.rules = narrowed.collect();
            }
            Some(_) => {
                scope.label.push_str(", at most for this run");
                scope.can_be_saved = false;
            }
            None => {}
        }
    }
    scopes
}

pub(super) fn scopes(context: &Context, verdict: &Verdict, caller: &dyn Caller) -> Vec<Scope> {
    let workspace = &context.workspace;
    // A rule on a command covers the destinations that it names, and a "never" to `git push` is
    // none to its host.
    let commands = verdict.subjects.iter().filter_map(command_of);
    let implied: FxHashSet<_> = commands
        .flat_map(|command| catalogue::destinations(command, workspace, caller))
        .collect();
    let subjects = verdict
        .subjects
        .iter()
        .filter(|subject| !implied.contains(subject));
    let choices: Vec<_> = subjects
        .map(|subject| {
            // A wider rule that does not spell the thing out would be stored, and the question
            // would come again.
            let wider = wider(subject, context).into_iter().filter(|(_, rule)| {
                rule.matches(subject) && lifts(rule, subject, &verdict.findings)
            });
            let of_subject = std::iter::once(narrowest(subject, verdict, context)).chain(wider);
            of_subject
                .map(|(label, rule)| (label, with_hosts(context, rule, subject, caller)))
                .collect::<Vec<_>>()
        })
        .collect();
    let most = choices.iter().map(Vec::len).max().unwrap_or(1);
    (0..most)
        .map(|width| {
            scope_of(
                choices
                    .iter()
                    .filter_map(|of_subject| of_subject.get(width).or(of_subject.last())),
            )
        })
        .collect()
}

/// For a host that the running `command` names. A rule on the host alone would leave a question
/// about the command's credential, so those on the command come first.
pub(super) fn of_tool(
    context: &Context,
    command: &Command,
    verdict: &Verdict,
    caller: &dyn Caller,
) -> Vec<Scope> {
    let of_command = Verdict {
        subjects: vec![Request::Shell(command.clone())],
        ..Verdict::default()
    };
    let mut all = scopes(context, &of_command, caller);
    all.extend(scopes_for_caller(context, verdict, caller));
    all
}

/// A no with this scope stores what one with the `narrowest` does.
pub(super) fn of_offer(
    context: &Context,
    offer: &Offer,
    narrowest: &Scope,
    caller: &dyn Caller,
) -> Scope {
    Scope {
        label: format!("the built-in policy {}", offer.policy),
        refusals: narrowest.refusals.clone(),
        policy: Some(offer.policy),
        ..scopes(context, &offer.rest, caller).swap_remove(0)
    }
}

/// Gives the rule for a command the hosts and trees that a yes covers now, and that the rule by
/// itself would not. A push to a directory has a tree in the place of a host.
fn with_hosts(context: &Context, mut rule: Rule, subject: &Request, caller: &dyn Caller) -> Rule {
    let Some(command) = command_of(subject) else {
        return rule;
    };
    let authority = Authority {
        by: By::Answer,
        reason: String::new(),
        rule: Some(rule.clone()),
        shown: Vec::new(),
    };
    let authority = Arc::new(authority);
    let own: Covers = Grant::by_rule(command, &authority, context)
        .into_iter()
        .flat_map(|grant| grant.covers.list)
        .collect();
    for (cover, _) in Grant::of_command(command, &authority, context, caller)
        .covers
        .list
    {
        let host = match &cover {
            _ if own.contains(&cover) => None,
            Cover::Tree(top) => Some(Rule::under(Tool::Edit, top, &context.workspace)),
            _ => cover
                .host()
                .map(|host| Rule::exactly(host, &context.workspace)),
        };
        rule.hosts
            .extend(host.filter(|host| !rule.hosts.contains(host)));
    }
    rule
}

fn scope_of<'a>(choices: impl Iterator<Item = &'a Choice>) -> Scope {
    let mut labels = Vec::new();
    let mut rules = Vec::new();
    let mut texts = FxHashSet::default();
    for (label, rule) in choices {
        if !labels.contains(label) {
            labels.push(*label);
        }
        if texts.insert(rule.to_string()) || !rules.contains(rule) {
            rules.push(rule.clone());
        }
    }
    Scope {
        label: labels.join(" and "),
        refusals: rules.clone(),
        rules,
        can_be_saved: true,
        policy: None,
    }
}

fn narrowest(subject: &Request, verdict: &Verdict, context: &Context) -> Choice {
    let workspace = &context.workspace;
    let label = match subject {
        Request::Edit(edit) if is_whole_tree(edit) => {
            return (
                "this directory",
                Rule::under(subject.tool(), &edit.file.path, workspace),
            );
        }
        Request::Shell(_) => "this command",
        Request::Edit(_) | Request::Read(_) => "this file",
        Request::Egress(Destination::Internet(peer)) if peer.traffic.http().is_some() => {
            "this request"
        }
        Request::Egress(Destination::Internet(Peer { port: Some(_), .. })) => "this host and port",
        Request::Egress(Destination::Internet(_)) => "this host",
        Request::Egress(_) => "this socket",
        Request::Signal(_) => "processes of this name",
        Request::Container(_) => "just this",
    };
    match random_names::rule_for(subject, context) {
        Some(rule) if lifts(&rule, subject, &verdict.findings) => ("any name like this one", rule),
        _ => (label, Rule::exactly(subject, workspace)),
    }
}

fn wider(subject: &Request, context: &Context) -> Vec<Choice> {
    let workspace = &context.workspace;
    match subject {
        Request::Shell(command) => [
            ("this subcommand, with any arguments", 1),
            ("this program, with any arguments", 0),
        ]
        .into_iter()
        .filter_map(|(label, words)| Some((label, Rule::starting_like(command, words, workspace)?)))
        .collect(),
        Request::Edit(Edit { file, .. }) | Request::Read(file) => {
            // Not `/`, the home directory or one above that.
            let home = workspace.home.as_deref().unwrap_or("/".as_ref());
            let directory = random_names::lasting_parent(&file.path, context)
                .filter(|directory| !home.starts_with(directory));
            Vec::from_iter(directory.map(|directory| {
                (
                    "its directory",
                    Rule::under(subject.tool(), directory, workspace),
                )
            }))
        }
        Request::Egress(Destination::Internet(
            peer @ Peer {
                traffic: Traffic::Http(request),
                ..
            },
        )) => {
            let anywhere = HttpRequest::new(&request.method, "/");
            let mut choices = vec![
                (
                    "this method, in its directory",
                    Rule::for_directory(peer, request, workspace),
                ),
                (
                    "this method, on this host",
                    Rule::for_directory(peer, &anywhere, workspace),
                ),
                (
                    "this host and port",
                    Rule::exactly(
                        &Request::Egress(Destination::Internet(peer.connection())),
                        workspace,
                    ),
                ),
            ];
            if choices[0].1 == choices[1].1 {
                choices.remove(0);
            }
            choices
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
        Request::Container(request) => {
            let rule =
                containers::wider_rule(request).and_then(|it| Rule::parse(&it, workspace).ok());
            Vec::from_iter(rule.map(|rule| ("any tag of its image", rule)))
        }
        Request::Egress(_) | Request::Signal(_) => Vec::new(),
    }
}
