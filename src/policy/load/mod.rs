//! Merges the layers into one policy.

pub mod file;
pub mod layer;
mod reload;
mod system;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};

use self::layer::{Layer, Stack};
use super::collector::HEADERS_VARIABLE;
use super::profile::sandbox_source;
use super::rule::Name;
use super::saved::trust;
use super::secrets::Declared;
use super::{Answers, Entry, List, Mode, NEEDS_READS, Options, Policy, Profile, Resolver, Rule};
use crate::request::Tool;
use crate::workspace::Workspace;

const SYSTEM_DIRECTORY: &str = "/etc/guard";
/// A repository brings its own policy, and braces and regular expressions grow as they are read.
const MOST_PATTERNS: usize = 250_000;
const MOST_RESOLVERS: usize = 1000;

impl Policy {
    /// Loads every layer. `profile` is the launched agent's.
    pub fn load(
        options: &Options,
        workspace: &Workspace,
        profile: Option<&Profile>,
    ) -> anyhow::Result<Self> {
        Self::load_layers(options, workspace, profile, true)
    }

    fn load_layers(
        options: &Options,
        workspace: &Workspace,
        profile: Option<&Profile>,
        with_workspace: bool,
    ) -> anyhow::Result<Self> {
        Profile::load_own(workspace)?;
        let (answers, saved) = Answers::load(workspace)?;
        let mut policy = Self {
            answers,
            profile: profile.cloned(),
            ..Self::default()
        };
        policy.origins.get_mut().options = options.clone();
        if let Some(profile) = profile {
            let source: Arc<str> = format!("the profile of {}", profile.name).into();
            // A base URL in the environment may name no host; the agent will say so itself.
            for rule in profile
                .rules()
                .iter()
                .filter_map(|text| Rule::parse(text, workspace).ok())
            {
                policy.needs.push(Entry::new(rule, source.clone()));
            }
        }
        let system = Path::new(SYSTEM_DIRECTORY);
        workspace.protect(system);
        policy.add_first(
            &Stack::of_file(&system.join("policy.toml"), workspace)?,
            workspace,
        )?;
        if let Some(file) = profile.and_then(Profile::source) {
            // What a profile lists is allowed.
            let checked = policy.locks.check("rules.allow");
            checked.with_context(|| file.display().to_string())?;
        }
        if let Some(config) = &workspace.config_dir {
            match Stack::of_file(&config.join("policy.toml"), workspace) {
                Err(_) if lies_with_another_user(config) => {}
                stack => policy.add_stack(&stack?, true, workspace)?,
            }
            policy.add_hooks(&config.join("hooks.json"), workspace)?;
        }
        let local = policy.answers.store().local_policy();
        if let Some(path) = local.filter(|path| path.symlink_metadata().is_ok()) {
            policy.add_stack(&Stack::of_file(&path, workspace)?, true, workspace)?;
        }
        if with_workspace {
            policy.add_workspace(&saved.trusted, workspace)?;
        }
        for name in &options.policy {
            policy.add_stack(&Stack::named(name, workspace)?, true, workspace)?;
        }
        policy.add_flags(options, workspace)?;
        if let Some(profile) = profile {
            policy.take_place_of_sandbox(profile, workspace)?;
        }
        policy.protect_records(workspace);
        policy.check_reads()?;
        policy.check_secret_rules()?;
        Ok(policy)
    }

    /// Keeps from the agent what would let it sign a log, or send records in guard's name.
    fn protect_records(&mut self, workspace: &Workspace) {
        if !self.records.export.is_empty() {
            self.removed_variables.push(Name::exactly(HEADERS_VARIABLE));
        }
        let Some(key) = self.records.signing_key(workspace) else {
            return;
        };
        workspace.protect(&key);
        // A key in `~/.ssh` is a credential already, which the user may want `ssh` to have.
        let is_credential = key.parent().is_some_and(|it| it.ends_with(".ssh"));
        if self.watch_reads && !is_credential {
            let rule = Rule::under(Tool::Read, &key, workspace);
            self.add_rule(List::Deny, Entry::new(rule, "[records] sign"), workspace);
        }
    }

    /// This comes after all layers, so that none weakens what the user asked of the agent.
    fn take_place_of_sandbox(
        &mut self,
        profile: &Profile,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        let source = sandbox_source(profile);
        if let Some(replacement) = profile.replace_sandbox(workspace)? {
            if let Some(mode) = replacement
                .mode
                .filter(|mode| !self.mode.is_as_strict_as(*mode))
            {
                self.mode = mode;
                self.notices
                    .push(format!("{mode} mode takes the place of {source}"));
            }
            for text in &replacement.deny {
                let rule = Rule::parse(text, workspace).context(source.clone())?;
                self.add_rule(List::Deny, Entry::new(rule, source.clone()), workspace);
            }
        }
        Ok(())
    }

    /// Loads only the policy `name` and what it extends, to find its errors.
    pub fn validate(name: &str, workspace: &Workspace) -> anyhow::Result<Self> {
        let mut policy = Self::default();
        policy.add_first(&Stack::named(name, workspace)?, workspace)?;
        policy.check_reads()?;
        policy.check_secret_rules()?;
        Ok(policy)
    }

    fn add_workspace(&mut self, trusted: &[String], workspace: &Workspace) -> anyhow::Result<()> {
        let directory = trust::directory(workspace);
        workspace.protect(&directory);
        if !directory.is_dir() {
            return Ok(());
        }
        let (stack, hooks) = (
            Stack::of_file(&directory.join("policy.toml"), workspace)?,
            directory.join("hooks.json"),
        );
        let content = trust::Content::if_among(trusted, &stack, workspace);
        let names = stack.layers.iter().map(|layer| layer.source.name.clone());
        self.origins.get_mut().of_workspace = names.collect();
        self.add_stack(&stack, content.is_some(), workspace)?;
        if let Some(content) = content {
            // A link in the directory may lead out of it.
            content
                .files
                .iter()
                .for_each(|file| workspace.protect(file));
            self.add_hooks(&hooks, workspace)?;
        } else if !stack.layers.is_empty() || hooks.exists() {
            let state = if !trusted.is_empty() {
                "has changed since it was trusted"
            } else {
                "is not trusted"
            };
            self.notices.push(format!(
                "{} {state}, so it can only tighten the policy and its hooks do not run; read it, then run `guard policy trust`",
                directory.display()
            ));
        }
        Ok(())
    }

    fn add_hooks(&mut self, path: &Path, workspace: &Workspace) -> anyhow::Result<()> {
        if path.symlink_metadata().is_ok() && !self.hook_files.iter().any(|known| known == path) {
            let checked = self.locks.check("hooks");
            checked.with_context(|| path.display().to_string())?;
            workspace.protect(path);
            self.hook_files.push(path.to_owned());
        }
        Ok(())
    }

    fn add_first(&mut self, stack: &Stack, workspace: &Workspace) -> anyhow::Result<()> {
        self.merge(stack, true, workspace)?;
        self.add_locks(stack, workspace)
    }

    fn add_stack(
        &mut self,
        stack: &Stack,
        is_trusted: bool,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        self.check_locks(stack, is_trusted)?;
        self.merge(stack, is_trusted, workspace)
    }

    fn merge(
        &mut self,
        stack: &Stack,
        is_trusted: bool,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        for layer in &stack.layers {
            layer.path.iter().for_each(|path| workspace.protect(path));
            self.digest
                .update(&[is_trusted.into()])
                .update(blake3::hash(layer.source.text.as_bytes()).as_bytes());
            let note = if is_trusted {
                ""
            } else {
                " (not trusted: it only tightens)"
            };
            let name = format!("{}{note}", layer.source.name);
            // A layer that comes again sets its single values again, but its lists are already in.
            if !self.layers.contains(&name) {
                self.add_lists(layer, is_trusted, workspace)?;
                self.layers.push(name);
            }
            self.set_values(layer, is_trusted)?;
        }
        Ok(())
    }

    fn add_lists(
        &mut self,
        Layer {
            source,
            file,
            hooks,
            ..
        }: &Layer,
        is_trusted: bool,
        workspace: &Workspace,
    ) -> anyhow::Result<()> {
        for (list, texts) in
            List::ALL
                .into_iter()
                .zip([&file.rules.allow, &file.rules.ask, &file.rules.deny])
        {
            for text in texts {
                let rule = Rule::parse(text.get_ref(), workspace)
                    .map_err(|error| source.error(text.span(), error))?;
                self.patterns += rule.weight();
                if self.patterns > MOST_PATTERNS {
                    return Err(source.error(
                        text.span(),
                        format!("a policy holds at most {MOST_PATTERNS} patterns"),
                    ));
                }
                if is_trusted || list != List::Allow {
                    let line = Some(source.line(text.span()));
                    self.add_rule(
                        list,
                        Entry {
                            rule,
                            source: source.name.clone(),
                            line,
                        },
                        workspace,
                    );
                }
            }
        }
        for table in &file.resolver {
            if self.resolvers.len() == MOST_RESOLVERS {
                return Err(source.error(
                    table.id.span(),
                    format!("a policy holds at most {MOST_RESOLVERS} resolvers"),
                ));
            }
            self.resolvers
                .push(Resolver::new(table, source, &mut self.regex_bytes)?);
        }
        for table in &file.secret {
            let binding = table
                .binding()
                .map_err(|why| source.error(why.span(), why))?;
            let origin = format!("{}:{}", source.name, source.line(table.name.span()));
            self.secrets
                .extend(is_trusted.then_some(Declared { binding, origin }));
        }
        let variables = if is_trusted {
            &mut self.removed_variables
        } else {
            &mut self.unwanted_variables
        };
        for name in &file.env.remove {
            variables
                .push(Name::parse(name.get_ref()).map_err(|why| source.error(name.span(), why))?);
        }
        hooks
            .iter()
            .filter(|_| is_trusted)
            .try_for_each(|path| self.add_hooks(path, workspace))
    }

    fn set_values(
        &mut self,
        Layer { source, file, .. }: &Layer,
        is_trusted: bool,
    ) -> anyhow::Result<()> {
        if let Some(name) = &file.mode {
            let mode = Mode::named(name.get_ref()).map_err(|why| source.error(name.span(), why))?;
            if is_trusted || mode.is_as_strict_as(self.mode) {
                let checked = self.locks.check_mode(mode);
                checked.map_err(|locked| source.error(name.span(), locked))?;
                self.mode = mode;
            }
        }
        for host in &file.tls.pass {
            let rule =
                Rule::for_host(host.get_ref()).map_err(|why| source.error(host.span(), why))?;
            self.tls_pass.extend(is_trusted.then_some(rule));
        }
        self.limits.merge(&file.limits, is_trusted);
        self.watch_reads = file
            .reads
            .watch
            .filter(|watch| is_trusted || *watch)
            .unwrap_or(self.watch_reads);
        if is_trusted {
            // The key of a model that a later layer replaces is still guard's.
            let key = file
                .model
                .as_ref()
                .and_then(|model| model.api_key_env.as_deref());
            self.removed_variables.extend(key.map(Name::exactly));
            self.model = file.model.clone().or(self.model.take());
            let (records, table) = (&mut self.records, &file.records);
            records.undo = table.undo.unwrap_or(records.undo);
            records.undo_limit_mb = table.undo_limit_mb.unwrap_or(records.undo_limit_mb);
            records.keep_days = table.keep_days.unwrap_or(records.keep_days);
            records.keep_mb = table.keep_mb.unwrap_or(records.keep_mb);
            records.sign = table.sign.clone().or(records.sign.take());
            for collector in &table.export {
                if !records.export.contains(collector) {
                    records.export.push(collector.clone());
                }
            }
        }
        Ok(())
    }

    fn add_flags(&mut self, options: &Options, workspace: &Workspace) -> anyhow::Result<()> {
        self.mode = options.mode.unwrap_or(self.mode);
        self.locks.check_mode(self.mode).context("--mode")?;
        if !options.allow.is_empty() {
            self.locks.check("rules.allow").context("--allow")?;
        }
        for (list, texts) in
            List::ALL
                .into_iter()
                .zip([&options.allow, &options.ask, &options.deny])
        {
            for text in texts {
                let flag: Arc<str> = format!("--{}", list.name()).into();
                self.digest
                    .update(flag.as_bytes())
                    .update(text.as_bytes())
                    .update(&[0]);
                let rule = Rule::parse(text, workspace).context(flag.clone())?;
                self.add_rule(list, Entry::new(rule, flag), workspace);
            }
        }
        Ok(())
    }

    fn add_rule(&mut self, list: List, entry: Entry, workspace: &Workspace) {
        let rule = match list {
            List::Allow => entry.rule,
            List::Ask | List::Deny => entry.rule.widened(),
        };
        self.live.lists.list(list).push(Entry {
            rule: rule.through_links(workspace, &mut self.missing),
            ..entry
        });
    }

    /// A rule that could never apply would leave the user believing in it.
    fn check_reads(&self) -> anyhow::Result<()> {
        if self.watch_reads {
            return Ok(());
        }
        let rules = self.rules();
        let mut entries = [&rules.deny, &rules.ask, &rules.allow]
            .into_iter()
            .flat_map(|set| set.entries());
        if let Some(entry) = entries.find(|entry| entry.rule.tool() == Some(Tool::Read)) {
            bail!(
                "{}: the rule `{}` {NEEDS_READS}",
                entry.origin(),
                entry.rule
            );
        }
        if let Some(resolver) = self
            .resolvers
            .iter()
            .find(|resolver| resolver.tool == Tool::Read)
        {
            bail!(
                "{}: the resolver `{}` {NEEDS_READS}",
                resolver.origin,
                resolver.id
            );
        }
        Ok(())
    }
}

/// As when `su` or a container leaves HOME at `/root`. A directory of the user's own that is closed
/// is an error.
fn lies_with_another_user(config: &Path) -> bool {
    let barrier = config
        .ancestors()
        .enumerate()
        .find_map(|(height, directory)| Some((height, directory.metadata().ok()?)));
    barrier.is_some_and(|(height, metadata)| {
        height > 0 && metadata.uid() != nix::unistd::geteuid().as_raw()
    })
}
