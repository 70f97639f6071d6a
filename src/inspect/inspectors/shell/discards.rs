//! What a git command would lose when it discards edits, stashes or references.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::tally::{Estimate, Tally};
use crate::command::catalogue::{Invocation, Loss};
use crate::request::{Command, Stage};
use crate::workspace::{OwnWork, Repository, Workspace, join_as_written};

/// With one of these, the operands do not tell which files git overwrites.
const ANY_FILE: [&str; 5] = ["--pathspec-from-file", "-f", "--force", "-p", "--patch"];

pub fn estimate(
    loss: Loss,
    invocation: &Invocation,
    command: &Command,
    workspace: &Workspace,
) -> Estimate {
    let repository = invocation.repository();
    let work = repository
        .as_ref()
        .filter(|_| command.stage != Stage::Check && !command.remote)
        .and_then(|repository| Some((OwnWork::of(&workspace.provenance, repository)?, repository)));
    let Some((work, repository)) = work else {
        return Estimate::Unknown;
    };
    let discard = Discard {
        operands: invocation
            .operands()
            .map(String::from_utf8_lossy)
            .map(Into::into)
            .collect(),
        is_foreseen: command.stage == Stage::Foreseen,
        invocation,
        repository,
        work,
    };
    let estimate = match loss {
        // What is not evident yet is judged at the command's own exec. That includes each stash,
        // since the script may push another first.
        _ if discard.is_foreseen && (loss == Loss::Stashes || !command.computed.is_empty()) => {
            Some(Estimate::Nothing)
        }
        Loss::Stashes => discard.of_stashes(),
        Loss::References => discard.of_references(),
        Loss::Commits => discard.of_commits(),
        Loss::History => discard.of_history(),
        Loss::Tip => discard.of_tip(),
        _ => discard.of_edits(None),
    };
    estimate.unwrap_or(Estimate::Unknown)
}

/// Its methods return `None` where something may be lost that they cannot count.
struct Discard<'a> {
    invocation: &'a Invocation<'a>,
    repository: &'a Repository,
    work: OwnWork<'a>,
    operands: Vec<String>,
    is_foreseen: bool,
}

impl Discard<'_> {
    /// `git stash drop` and `git stash clear`.
    fn of_stashes(&self) -> Option<Estimate> {
        let stashes: Vec<_> = match &self.operands[..] {
            [verb] if verb == "clear" => self.work.stashes().collect(),
            [_] => vec!["stash@{0}".into()],
            [_, age] if age.parse::<u32>().is_ok() => vec![format!("stash@{{{age}}}")],
            [_, revision] => vec![revision.clone()],
            _ => return None,
        };
        // Guard lists stashes by their log, which a repository with reftables does not have.
        let is_listed = !stashes.is_empty() || self.work.resolve("refs/stash").is_none();
        let is_own = |stash: &String| self.work.is_own_stash(stash) == Some(true);
        (is_listed && stashes.iter().all(is_own)).then_some(Estimate::Nothing)
    }

    /// `git branch -D`, `git tag -d` and `git checkout -B`.
    fn of_references(&self) -> Option<Estimate> {
        let created = self.invocation.values(&["-B", "-C", "--force-create"]);
        let names: Vec<String> = match &created[..] {
            [] => self.operands.clone(),
            names => names
                .iter()
                .map(|it| String::from_utf8_lossy(it).into())
                .collect(),
        };
        let is_own = |name: &String| {
            // `-` and `@{-1}` stand for other branches.
            name != "-"
                && !name.contains('@')
                && ["heads", "tags", "remotes"]
                    .iter()
                    .all(|kind| self.work.is_own_reference(&format!("refs/{kind}/{name}")))
        };
        names.iter().all(is_own).then_some(Estimate::Nothing)
    }

    /// `git reset --hard`.
    fn of_commits(&self) -> Option<Estimate> {
        let revision = self.operands.first().map_or("HEAD", String::as_str);
        // The script may commit first, and then `HEAD~` is another commit.
        if self.is_foreseen {
            return self.of_edits(Some("HEAD"));
        }
        let target = self.work.resolve(revision)?;
        self.work
            .may_move_head(&target)?
            .then(|| self.of_edits(Some(revision)))?
    }

    /// `git rebase -i`.
    fn of_history(&self) -> Option<Estimate> {
        let reaches_further = self.invocation.has_option(&["--root", "--onto"]);
        let ([base], false) = (&self.operands[..], reaches_further) else {
            return None;
        };
        // The script may make its commits first.
        let is_own = self.is_foreseen || self.work.may_move_head(&self.work.resolve(base)?)?;
        is_own.then_some(Estimate::Nothing)
    }

    /// `git update-ref`, with which other tools commit.
    fn of_tip(&self) -> Option<Estimate> {
        if self.invocation.has_option(&["--graft", "--stdin"]) {
            return None;
        }
        if self.invocation.has_option(&["-d", "--delete"]) {
            let name = self.operands.first().filter(|it| it.starts_with("refs/"))?;
            return self
                .work
                .is_own_reference(name)
                .then_some(Estimate::Nothing);
        }
        let [name, revision, ..] = &self.operands[..] else {
            return None;
        };
        let target = self.work.resolve(revision)?;
        let is_own = match &**name {
            "HEAD" => self.work.may_move_head(&target)?,
            name => self.work.may_move_branch(name, &target),
        };
        is_own.then_some(Estimate::Nothing)
    }

    /// `git restore`, `git checkout -- FILE`, and all that overwrites the whole work tree from
    /// `revision`.
    fn of_edits(&self, revision: Option<&str>) -> Option<Estimate> {
        let named_source = self.invocation.values(&["-s", "--source"]).pop();
        let named_source = named_source.map(String::from_utf8_lossy);
        let mut operands = &self.operands[..];
        let source = match revision.or(named_source.as_deref()) {
            Some(revision) => Some(self.work.resolve(revision)?),
            None => operands.first().and_then(|first| self.work.resolve(first)),
        };
        if let [only] = operands
            && source.is_some()
            && !self.invocation.directory().join(only).exists()
        {
            operands = &[];
        }
        // A first word that is neither a file nor a known revision may be another revision.
        let is_unclear = |first: &String| first == "-" || first.contains(['@', '^', '~']);
        if source.is_none() && operands.first().is_some_and(is_unclear) {
            return None;
        }
        let is_whole = revision.is_some() || self.invocation.has_option(&ANY_FILE);
        let paths: Option<Vec<_>> = operands.iter().map(|word| self.path_of(word)).collect();
        let paths = paths.filter(|paths| !is_whole && !paths.is_empty());
        let is_named = |name: &Path| {
            paths
                .as_ref()
                .is_none_or(|paths| paths.iter().any(|it| name.starts_with(it)))
        };
        let mut tally = Tally::default();
        for path in self.work.others_files(source.as_ref(), &is_named)? {
            tally.add(&path.symlink_metadata().ok()?, false);
        }
        Some(match tally.files {
            0 => Estimate::Nothing,
            _ => Estimate::Counted(tally),
        })
    }

    /// The path in the work tree that `word` names, unless git may take it for a pattern.
    fn path_of(&self, word: &str) -> Option<PathBuf> {
        let is_pattern = word.starts_with(':')
            || word.contains(['*', '?', '[', '\\'])
            || self.invocation.count("--icase-pathspecs") > 0;
        let path = join_as_written(
            self.invocation.directory(),
            OsStr::from_bytes(word.as_bytes()).as_ref(),
        );
        let inner = path.strip_prefix(&self.repository.top).ok();
        inner.filter(|_| !is_pattern).map(Path::to_owned)
    }
}
