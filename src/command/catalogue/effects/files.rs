//! The files that a command's words name.

use std::path::PathBuf;

use super::effect::{Action, Effect};
use super::peers::remote_peer;
use super::{Effects, writing};
use crate::command::catalogue::Invocation;
use crate::command::options::Word;
use crate::request::{Direction, Edit, File, FileId, Found, Kind, Op, Request, Stage};
use crate::workspace;

impl Invocation<'_> {
    /// Whether the entry says which of the words are the paths that it removes or overwrites.
    pub fn names_its_victims(&self) -> bool {
        self.entry.effects.iter().any(Effect::is_harmful)
    }

    /// The paths that it removes or overwrites. `None` for one that is not evident.
    pub fn victims(&self) -> Vec<Option<PathBuf>> {
        let victim = |action, word| {
            let is_remote = action == Action::To && remote_peer(word, Direction::Upload).is_some();
            let path = self
                .context
                .path(word)
                .filter(|_| !self.context.is_computed(word) && !is_remote)?;
            Some(if matches!(action, Action::Write | Action::To) {
                workspace::resolve(&path)
            } else {
                path
            })
        };
        let selections = self.selections(Effect::is_harmful);
        let mut victims: Vec<_> = selections
            .flat_map(|(action, words)| words.into_iter().map(move |word| victim(action, word)))
            .collect();
        victims.sort_unstable();
        victims.dedup();
        victims
    }

    /// `sources` gathers what is read or moved, for a later `place`.
    pub(super) fn add_file(
        &self,
        action: Action,
        word: Word,
        sources: &mut Vec<(Op, File)>,
        effects: &mut Effects,
    ) {
        let word = match action {
            Action::Attach => match memchr::memchr2(b'@', b'<', word.text) {
                Some(at) => word.part(
                    word.text[at + 1..]
                        .split(|byte| *byte == b';')
                        .next()
                        .unwrap_or_default(),
                ),
                None => return,
            },
            Action::From | Action::To if remote_peer(word, Direction::Both).is_some() => return,
            _ => word,
        };
        let Some(path) = self.context.path(word).filter(|_| word.text != b"-") else {
            return;
        };
        let followed = || workspace::resolve(&path);
        match action {
            Action::Read | Action::Attach | Action::From => {
                sources.push((
                    Op::Write,
                    File {
                        path: path.clone(),
                        found: None,
                    },
                ));
                effects.files.push(Request::Read(self.existing(followed())));
            }
            Action::Write => effects.files.push(self.writing_at(followed())),
            Action::Make => {
                let outermost = path.ancestors().take_while(|above| !above.exists()).last();
                effects.files.extend(
                    outermost.map(|new| Request::Edit(Edit::new(Op::Mkdir, File::at(new.into())))),
                );
            }
            Action::Chmod => effects.files.push(Request::Edit(Edit::new(
                Op::Chmod,
                self.existing(followed()),
            ))),
            Action::Remove
                if self
                    .entry
                    .effects
                    .iter()
                    .any(|effect| effect.action == Action::Place) =>
            {
                sources.push((Op::Rename, self.existing(path)));
            }
            Action::Remove => effects
                .files
                .push(Request::Edit(Edit::removing(self.existing(path)))),
            Action::Place | Action::To => {
                let is_directory = word.text.ends_with(b"/") || path.is_dir();
                if sources.is_empty() {
                    effects.files.push(self.writing_at(path.clone()));
                }
                for (op, source) in sources.drain(..) {
                    let name = source.path.file_name().filter(|_| is_directory);
                    let target = name.map_or_else(|| path.clone(), |name| followed().join(name));
                    effects
                        .trees
                        .extend(source.path.is_dir().then(|| target.clone()));
                    effects.files.push(match op {
                        Op::Rename => Request::Edit(Edit {
                            source: Some(source),
                            ..Edit::new(op, File::at(target))
                        }),
                        _ => writing(workspace::resolve(&target)),
                    });
                }
            }
            Action::Tree => effects.trees.push(path),
            _ => {}
        }
    }

    /// `guard check` judges a directory that is written to by its entries: `/tmp` is nobody's, but
    /// what is in it is free.
    fn writing_at(&self, path: PathBuf) -> Request {
        writing(
            if self.context.command.stage == Stage::Check && path.is_dir() {
                path.join("*")
            } else {
                path
            },
        )
    }

    /// The file at `path`. Under `guard check`, an operand counts as existing.
    fn existing(&self, path: PathBuf) -> File {
        let file = File::at(path);
        let assumed = Found {
            kind: Kind::Regular,
            id: FileId::default(),
        };
        File {
            found: file
                .found
                .or((self.context.command.stage == Stage::Check).then_some(assumed)),
            ..file
        }
    }
}
