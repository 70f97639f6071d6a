//! A tool's own state: what it keeps in a directory of its name, such as `~/.frob` or
//! `~/.local/state/frob`. Changing that needs no question. Settings and code in there are not state.

mod claim;
mod content;
mod names;
mod tmux;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use self::claim::{Claim, Claims};
use self::names::Holds;
use crate::inspect::content::version;
use crate::inspect::patterns::data::{STATE, paths_in};
use crate::request::{Caller, Edit, File, Kind, Op};
use crate::workspace::{Workspace, below, resolve};

pub struct ToolState {
    workspace: Arc<Workspace>,
    homes: OnceLock<Vec<Home>>,
    claims: Claims,
}

/// A directory in which tools have their own.
struct Home {
    path: PathBuf,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    State,
    Data,
    Settings,
}

/// A path in a tool's directory.
struct Location<'a> {
    /// The tool's directory, or its single file.
    top: PathBuf,
    /// The names from that on. There is at least one.
    names: Vec<&'a str>,
    purpose: Purpose,
}

/// What it takes for a change to be one of a tool's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// Nothing more.
    Free,
    /// The file may hold settings, so its content decides.
    ByContent,
    No,
}

impl ToolState {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        Self {
            workspace: workspace.clone(),
            homes: OnceLock::new(),
            claims: Claims::default(),
        }
    }

    /// For a change outside the workspace. `is_listed` says whether guard knows the file as a
    /// credential or as one that runs later.
    pub fn fit(&self, edit: &Edit, caller: &dyn Caller, is_listed: &dyn Fn() -> bool) -> Fit {
        if tmux::is_for_own_server(edit, caller, &self.workspace.provenance) {
            return Fit::Free;
        }
        let Some(location) = self.locate(&edit.file.path) else {
            return Fit::No;
        };
        let provenance = &self.workspace.provenance;
        let is_directory = edit.op == Op::Mkdir
            || edit.source.as_ref().unwrap_or(&edit.file).is_directory() && edit.op != Op::Exchange;
        let is_removal = matches!(edit.op, Op::Unlink | Op::Rmdir);
        // An empty directory runs nothing, and the entries of a moved one are judged one by one.
        if is_directory && edit.file.found.is_none() && !location.is_for_a_file()
            || (is_removal || is_directory) && provenance.is_new(&edit.file)
        {
            return Fit::Free;
        }
        let holds = match is_directory {
            true if edit.file.found.is_some() => Holds::Records,
            true => return Fit::No,
            false => location.holds(edit),
        };
        if holds == Holds::Code || is_listed() && !location.is_a_lock() {
            return Fit::No;
        }
        let is_new = provenance.is_made(&File::at(location.top.clone()))
            || location.names.len() == 1 && edit.file.found.is_none();
        let claim = match self.claims.of(caller, &location.top, location.names[0]) {
            Claim::Newcomer if is_new => Claim::Owner,
            claim => claim,
        };
        let needed = match holds {
            Holds::Bookkeeping | Holds::Settings => Claim::Visitor,
            Holds::Records if edit.file.found.is_none() || provenance.is_new(&edit.file) => {
                Claim::Visitor
            }
            Holds::Records => Claim::Utility,
            Holds::Data | Holds::Code => Claim::Owner,
        };
        match holds {
            _ if claim < needed => Fit::No,
            Holds::Settings => self.fit_of_settings(edit, &location),
            _ => Fit::Free,
        }
    }

    fn fit_of_settings(&self, edit: &Edit, location: &Location) -> Fit {
        let is_made = self.workspace.provenance.is_made(&edit.file);
        if edit.op == Op::Utimes || edit.op.is_metadata() && is_made {
            Fit::Free
        } else if names::is_readable(location.file()) && !edit.brings_link() {
            Fit::ByContent
        } else {
            Fit::No
        }
    }

    /// Whether `edit` leaves the settings in its file as they are, apart from bookkeeping.
    pub fn adds_only_bookkeeping(edit: &Edit) -> bool {
        let old = || version::of(&File::at(edit.file.path.clone())).unwrap_or_default();
        let new = edit.content.as_deref();
        let mut known = STATE.defaults.iter();
        let defaults =
            known.find_map(|(end, list)| edit.file.path.ends_with(end).then_some(&**list));
        new.is_some_and(|new| {
            content::differs_in_bookkeeping(&old(), new, defaults.unwrap_or_default())
        })
    }

    fn locate<'a>(&self, path: &'a Path) -> Option<Location<'a>> {
        let inner = |home: &Path| below(path, home)?.to_str().filter(|it| !it.is_empty());
        let homes = self.homes.get_or_init(|| self.find_homes());
        let nearest = homes
            .iter()
            .filter_map(|home| Some((&*home.path, inner(&home.path)?, home.purpose)))
            .min_by_key(|(_, inner, _)| inner.len());
        let (home, inner, purpose) = nearest.or_else(|| {
            let home = self.workspace.home.as_deref()?;
            Some((
                home,
                inner(home).filter(|it| it.starts_with('.'))?,
                Purpose::Data,
            ))
        })?;
        let names: Vec<_> = inner.split('/').collect();
        Some(Location {
            top: home.join(names[0]),
            names,
            purpose,
        })
    }

    fn find_homes(&self) -> Vec<Home> {
        let mut homes = Vec::new();
        for (patterns, purpose) in [
            (&STATE.settings_homes, Purpose::Settings),
            (&STATE.data_homes, Purpose::Data),
            (&STATE.state_homes, Purpose::State),
        ] {
            for pattern in patterns {
                let paths = match pattern.strip_prefix('$') {
                    Some(variable) => paths_in(variable),
                    None => vec![resolve(
                        &self.workspace.locate("/".as_ref(), pattern.as_ref()),
                    )],
                };
                // A variable must not make a tool's directory of everything.
                let is_narrow =
                    |path: &PathBuf| !self.workspace.bases().any(|it| it.starts_with(path));
                homes.extend(
                    paths
                        .into_iter()
                        .filter(is_narrow)
                        .map(|path| Home { path, purpose }),
                );
            }
        }
        homes
    }
}

impl Location<'_> {
    fn file(&self) -> &str {
        self.names[self.names.len() - 1]
    }

    fn is_a_lock(&self) -> bool {
        names::is_always_bookkeeping(self.file())
    }

    /// A directory in the place of `~/.frobrc` would break the tool.
    fn is_for_a_file(&self) -> bool {
        let name = self.file();
        self.names.len() == 1
            && name != ".config"
            && ["rc", "config", "profile"]
                .iter()
                .any(|it| name.ends_with(it))
    }

    fn holds(&self, edit: &Edit) -> Holds {
        let directories = &self.names[..self.names.len() - 1];
        let holds = names::classify(directories, self.file(), self.purpose == Purpose::Settings);
        // What lies behind a link can be anything, and whatever the name, a program gets run.
        let is_new_state = self.purpose == Purpose::State && edit.file.found.is_none();
        let is_link = edit.brings_link() && holds != Holds::Bookkeeping && !is_new_state;
        let arriving = edit.source.as_ref().unwrap_or(&edit.file);
        if is_link || holds == Holds::Data && (is_program(&edit.file) || is_program(arriving)) {
            Holds::Code
        } else {
            holds
        }
    }
}

fn is_program(file: &File) -> bool {
    file.kind() == Some(Kind::Regular)
        && file
            .path
            .symlink_metadata()
            .is_ok_and(|found| found.permissions().mode() & 0o111 != 0)
}
