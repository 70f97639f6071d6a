//! Remembered answers: those for this run, and the saved "always" and "never".

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Context;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::store::{Saved, Store, digest_of};
use crate::debug::OrLog;
use crate::policy::{Entry, List, Rule, RuleSet};
use crate::request::{Program, Request, Tool};
use crate::secrets;
use crate::text;
use crate::workspace::{Revision, Workspace};

/// The rules that answers have left.
#[derive(Debug, Default)]
pub struct Answers {
    store: Store,
    /// Taken before `lists`, so that an older reading of the file cannot replace a newer one.
    reloading: Mutex<()>,
    lists: RwLock<Lists>,
    /// One bit for each tool that has a refusal, so that other requests take no lock.
    refusing: AtomicU8,
    /// Why no "always" is saved or used, if a lock says so.
    bar: Option<String>,
}

#[derive(Debug, Default)]
struct Lists {
    /// Each pair holds what is refused, then what is allowed.
    this_run: [RuleSet; 2],
    saved: [RuleSet; 2],
    /// The saved answers to commands with secrets, by their digests.
    masked: FxHashMap<String, Entry>,
    revision: Option<Revision>,
}

impl Lists {
    fn find_saved(
        &self,
        allow: bool,
        request: &Request,
        workspace: &Workspace,
        accept: &Accept,
    ) -> Option<Entry> {
        if let Some(entry) = self.saved[usize::from(allow)].find_where(request, accept) {
            return Some(entry.clone());
        }
        if self.masked.is_empty() || request.tool() != Tool::Shell {
            return None;
        }
        let mut rule = Rule::exactly(request, workspace);
        let entry = self.masked.get(&digest_of(allow, &rule))?;
        rule.hosts.clone_from(&entry.rule.hosts);
        Some(Entry::new(rule, entry.source.clone()))
    }
}

type Accept<'a> = dyn Fn(&Rule) -> bool + 'a;

impl Answers {
    /// Also returns the file's content.
    pub(crate) fn load(workspace: &Workspace) -> anyhow::Result<(Self, Saved)> {
        let answers = Self {
            store: Store::of(workspace),
            ..Self::default()
        };
        let saved = answers.reload(workspace)?.unwrap_or_default();
        Ok((answers, saved))
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// Keeps each "always" from being saved or used, for the reason given.
    pub(crate) fn bar_approvals(
        &mut self,
        why: String,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        self.bar = Some(why);
        *self.lists.get_mut() = Lists::default();
        self.reload(workspace).map(drop)
    }

    /// Takes up what other runs and `guard policy forget` have changed. Returns whether there was
    /// anything.
    pub fn refresh(&self, workspace: &Workspace) -> bool {
        // A file that cannot be read leaves the answers as they were.
        self.reload(workspace).or_log().flatten().is_some()
    }

    fn reload(&self, workspace: &Workspace) -> anyhow::Result<Option<Saved>> {
        if self.store.revision() == self.lists.read().revision {
            return Ok(None);
        }
        // Reading and parsing are slow, so requests go on against the old lists meanwhile.
        let _one_at_a_time = self.reloading.lock();
        let revision = self.store.revision();
        let saved = self.store.read()?;
        let source: Arc<str> = self
            .store
            .path
            .clone()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        let (mut sets, mut masked) = (<[RuleSet; 2]>::default(), FxHashMap::default());
        for (allow, texts) in [(false, &saved.deny), (true, &saved.allow)] {
            for text in texts.iter().filter(|_| !allow || self.bar.is_none()) {
                let parse =
                    |text: &String| Rule::parse(text, workspace).with_context(|| source.clone());
                let digests = saved.digests.get(text);
                let mut rule = if digests.is_some() {
                    Rule::masked(text)
                } else {
                    parse(text)?
                };
                rule.hosts = saved
                    .hosts
                    .get(text)
                    .into_iter()
                    .flatten()
                    .map(parse)
                    .collect::<Result<_, _>>()?;
                let entry = Entry::new(rule, source.clone());
                for digest in digests.into_iter().flatten() {
                    masked.insert(digest.clone(), entry.clone());
                }
                self.add(&mut sets, allow, entry);
            }
        }
        let mut lists = self.lists.write();
        (lists.saved, lists.masked, lists.revision) = (sets, masked, revision);
        Ok(Some(saved))
    }

    fn add(&self, sets: &mut [RuleSet; 2], allow: bool, mut entry: Entry) {
        if !allow {
            self.refusing.fetch_or(
                entry.rule.tool().map_or(u8::MAX, |tool| 1 << tool as u8),
                Ordering::Release,
            );
            entry.rule = entry.rule.widened();
        }
        sets[usize::from(allow)].push(entry);
    }

    /// Lets `rules` hold until the run ends. A refusal's `message` is repeated whenever it applies.
    pub fn keep_for_run(&self, allow: bool, rules: &[Rule], message: Option<&str>) {
        let source = message.map_or_else(
            || "an answer for this run".into(),
            |message| format!("an answer for this run: {message}"),
        );
        for rule in rules {
            let entry = Entry::new(rule.clone(), &*source);
            self.add(&mut self.lists.write().this_run, allow, entry);
        }
    }

    /// Saves `rules` for this workspace. If that fails, they hold for this run.
    pub fn keep_always(
        &self,
        allow: bool,
        rules: &[Rule],
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        let save = || {
            if let Some(why) = self.bar.as_ref().filter(|_| allow) {
                anyhow::bail!("{why}, so it holds for this run only");
            }
            // One bad rule would stop every later run.
            for rule in rules
                .iter()
                .flat_map(|rule| rule.hosts.iter().chain([rule]))
            {
                Rule::parse(&rule.to_string(), workspace)?;
            }
            self.store.update(workspace, |saved| {
                rules.iter().for_each(|rule| saved.remember(allow, rule))
            })?;
            self.reload(workspace)
        };
        save()
            .map(drop)
            .inspect_err(|_| self.keep_for_run(allow, rules, None))
    }

    /// A "never", or a "no" for this run, that matches `request`.
    pub fn refusal(&self, request: &Request, workspace: &Workspace) -> Option<Entry> {
        if self.refusing.load(Ordering::Acquire) & (1 << request.tool() as u8) == 0 {
            return None;
        }
        self.find(false, request, workspace, &|_| true)
    }

    /// An "always", or a "yes" for this run, that matches `request` and that `accept` takes.
    pub fn approval(
        &self,
        request: &Request,
        workspace: &Workspace,
        accept: impl Fn(&Rule) -> bool,
    ) -> Option<Entry> {
        self.find(true, request, workspace, &accept)
    }

    fn find(
        &self,
        allow: bool,
        request: &Request,
        workspace: &Workspace,
        accept: &Accept,
    ) -> Option<Entry> {
        if let Some(entry) =
            self.lists.read().this_run[usize::from(allow)].find_where(request, accept)
        {
            return Some(entry.clone());
        }
        let entry = self
            .lists
            .read()
            .find_saved(allow, request, workspace, accept)?;
        // A saved answer may have been forgotten since it was read.
        if self.refresh(workspace) {
            return self
                .lists
                .read()
                .find_saved(allow, request, workspace, accept);
        }
        Some(entry)
    }

    /// Whether a yes ends in `by` and the name of `program`.
    pub fn names(&self, program: &Program) -> bool {
        let lists = self.lists.read();
        let ([_, this_run], [_, saved]) = (&lists.this_run, &lists.saved);
        this_run.names(program) || saved.names(program)
    }

    /// The saved "always" (`allow`) or "never" rules.
    pub fn saved(&self, allow: bool) -> Vec<Entry> {
        self.lists.read().saved[usize::from(allow)]
            .entries()
            .to_vec()
    }
}

/// Removes the saved answer `rule`, given as it is stored or as it is shown.
pub fn forget(rule: &str, workspace: &Workspace) -> anyhow::Result<()> {
    let (store, rule) = (Store::of(workspace), rule.trim());
    let is_it = |text: &String| {
        let shown = text::toml_string(&secrets::mask(text));
        [text, &*text::show(text), &shown, &shown[1..shown.len() - 1]].contains(&rule)
    };
    let saved = store.read()?;
    let known = [saved.allow, saved.deny].concat();
    anyhow::ensure!(
        !known.is_empty(),
        "no answers are remembered for {}",
        workspace.root.display()
    );
    if !known.iter().any(is_it) {
        let closest = known
            .iter()
            .min_by_key(|text| strsim::levenshtein(text, rule))
            .map_or("", String::as_str);
        anyhow::bail!("`{rule}` is no remembered answer; the closest is `{closest}`");
    }
    store.update(workspace, |saved| {
        saved.allow.retain(|text| !is_it(text));
        saved.deny.retain(|text| !is_it(text));
        saved.hosts.retain(|text, _| !is_it(text));
        saved.digests.retain(|text, _| !is_it(text));
    })
}

/// Removes the saved answers that have one of these `rules`, and would overrule them in `list`.
pub fn forget_opposite(list: List, rules: &[String], workspace: &Workspace) -> anyhow::Result<()> {
    Store::of(workspace).update(workspace, |saved| {
        if list != List::Deny {
            saved.deny.retain(|text| !rules.contains(text));
        }
        if list != List::Allow {
            saved.allow.retain(|text| !rules.contains(text));
            saved.hosts.retain(|text, _| !rules.contains(text));
        }
    })
}
