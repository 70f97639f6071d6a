//! Which code an exec starts, under which names, and whether the run can have chosen it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::changes::Changes;
use super::runtime::{Code, Runtime};
use crate::command::{catalogue, shell};
use crate::request::{Command, File, Label, Trust};
use crate::workspace::{self, Workspace, trace};

/// Tells whose files are.
pub struct Files<'a> {
    pub workspace: &'a Workspace,
    pub changes: &'a Changes,
    /// Whether a file lies where the run cannot write without a question.
    pub is_outside: &'a dyn Fn(&File) -> bool,
}

/// The code that an exec starts. For `python3 -m pip` that is pip, and for `node /usr/bin/npm` npm.
pub struct Started {
    /// As if the script or module had been run by its name.
    pub command: Command,
    pub file: PathBuf,
    pub trust: Trust,
    pub runtime: Option<&'static Runtime>,
    /// It is a script whose `#!` line leaves the choice of the interpreter to `env`.
    pub goes_through_env: bool,
    /// Its own names, and its interpreter's.
    pub names: Vec<Name>,
}

pub struct Name {
    text: String,
    file: PathBuf,
    trust: Trust,
}

/// A file, and the path by which it was reached.
struct Reached {
    file: PathBuf,
    of_file: Trust,
    /// That of the links and directories on the way.
    of_way: Trust,
}

impl Files<'_> {
    pub fn is_installed(&self, file: &File) -> bool {
        // Most programs lie here, and a run that starts no others need not load the list of places.
        let is_systems = ["/usr", "/bin", "/sbin", "/lib", "/etc/alternatives"]
            .iter()
            .any(|top| file.path.starts_with(top));
        !self.workspace.contains(&file.path) && (is_systems || (self.is_outside)(file))
    }

    pub fn trust_of(&self, file: &File) -> Trust {
        if self.changes.includes(file, &self.workspace.provenance) {
            Trust::Written
        } else if self.is_installed(file) {
            Trust::Installed
        } else {
            Trust::Project
        }
    }

    /// `file` is what the kernel found at `path`, if guard has seen that.
    fn reach(&self, cwd: &Path, path: &Path, file: Option<&File>) -> Reached {
        let is_direct = file.is_some_and(|file| file.path == path);
        let (end, links) = if is_direct {
            (path.to_owned(), Vec::new())
        } else {
            trace(cwd, path)
        };
        let file = file.cloned().unwrap_or_else(|| File::at(end.clone()));
        let written = cwd.join(path);
        let of_way = if end != file.path || written.starts_with("/proc") {
            Trust::Written
        } else if is_direct {
            Trust::Installed
        } else {
            let of_links = links.into_iter().map(|link| self.trust_of(&File::at(link)));
            of_links.fold(self.trust_of_directories(cwd, path), Trust::min)
        };
        Reached {
            of_file: self.trust_of(&file),
            file: file.path,
            of_way,
        }
    }

    /// The run can put a link in the place of a directory of its own that `path` climbs out of.
    fn trust_of_directories(&self, cwd: &Path, path: &Path) -> Trust {
        let mut so_far = cwd.to_owned();
        let mut has_descended = false;
        for component in path.components() {
            let directory = File {
                path: so_far.clone(),
                found: None,
            };
            if component == Component::ParentDir && has_descended && !self.is_installed(&directory)
            {
                return Trust::Project;
            }
            has_descended |= matches!(component, Component::Normal(_));
            so_far.push(component);
        }
        Trust::Installed
    }

    /// `command` has its identity filled in, and `file` is the one that was judged.
    pub fn started_by(&self, command: Command, file: &File) -> Started {
        let called = command.invoked_as.clone().unwrap_or(file.path.clone());
        let reached = self.reach(&command.cwd, &called, Some(file));
        if let Some(interpreter) = command.interpreter.first() {
            let below = self.reach(&command.cwd, interpreter.as_ref(), None);
            let goes_through_env = shell::name_of(interpreter.as_ref()) == "env";
            let names = names_of(&shell::name_of(&below.file), interpreter.as_ref(), &below);
            let runtime = Runtime::of(&shell::name_of(&below.file));
            let interpreter = (below.of_file.min(below.of_way), names);
            return Started {
                goes_through_env,
                ..script(command, &called, &reached, interpreter, runtime)
            };
        }
        let names = names_of(&command.program, &called, &reached);
        let runtime = Runtime::of(&command.program);
        let mut own = Started {
            trust: names[0].trust,
            file: reached.file.clone(),
            goes_through_env: false,
            command,
            runtime,
            names,
        };
        if runtime.is_some_and(Runtime::is_python) {
            own.trust = own.trust.min(self.trust_of_prefix(&own.command, &reached));
        }
        match runtime.map(|runtime| runtime.code(&own.command.argv)) {
            Some(Code::Script(position)) => self.with_script(own, position),
            Some(Code::Module(position, name)) => {
                let name = name.to_owned();
                self.with_module(own, position, name)
            }
            _ => own,
        }
    }

    /// Python takes its libraries from beside the link that it was called by.
    fn trust_of_prefix(&self, python: &Command, reached: &Reached) -> Trust {
        let claimed = python.argv.first().map(Path::new);
        match claimed.filter(|path| path.components().count() > 1) {
            Some(path) => {
                let claimed = self.reach(&python.cwd, path, None);
                reached.of_way.min(claimed.of_way).min(claimed.of_file)
            }
            None => reached.of_way,
        }
    }

    fn with_script(&self, interpreter: Started, position: usize) -> Started {
        let (cwd, argv) = (&interpreter.command.cwd, &interpreter.command.argv);
        let called = PathBuf::from(&argv[position]);
        let reached = self.reach(cwd, &called, None);
        let command = shell::identify(&Command {
            argv: argv[position..].to_vec(),
            invoked_as: Some(called.clone()),
            executable: Some(reached.file.clone()),
            interpreter: argv[..position].to_vec(),
            ..interpreter.command.clone()
        });
        let below = (interpreter.trust, interpreter.names);
        script(command, &called, &reached, below, interpreter.runtime)
    }

    /// Python looks for a module in its working directory first.
    fn with_module(&self, mut python: Started, position: usize, name: String) -> Started {
        let top = name.split('.').next().unwrap_or_default();
        for ending in ["", ".py", ".pyc", ".so"] {
            let local = File::at(python.command.cwd.join(format!("{top}{ending}")));
            if local.found.is_some() {
                python.trust = Trust::Written;
            }
        }
        python.command.argv.drain(..position);
        python.command.argv[0] = name.clone().into();
        python.command.program.clone_from(&name);
        let module = Name {
            text: name,
            file: python.file.clone(),
            trust: python.trust,
        };
        python.names.insert(0, module);
        python
    }
}

fn script(
    command: Command,
    called: &Path,
    reached: &Reached,
    (of_interpreter, interpreters_names): (Trust, Vec<Name>),
    runtime: Option<&'static Runtime>,
) -> Started {
    // The interpreter opens the script by its path, after guard has looked. So a way that the run
    // can change counts against the script itself.
    let of_way = match (reached.of_way, reached.of_file) {
        (Trust::Project, Trust::Installed) => Trust::Steered,
        (of_way, _) => of_way,
    };
    let mut names = names_of(&command.program, called, reached);
    for name in &mut names {
        name.trust = name.trust.min(of_way).min(of_interpreter);
    }
    Started {
        trust: names[0].trust,
        file: reached.file.clone(),
        goes_through_env: false,
        names: names.into_iter().chain(interpreters_names).collect(),
        command,
        runtime,
    }
}

/// The names of a file that was `called` by some path, and that acts as `program`; that one first.
fn names_of(program: &str, called: &Path, reached: &Reached) -> Vec<Name> {
    let (real, linked) = (shell::name_of(&reached.file), shell::name_of(called));
    let by_link = reached.of_file.min(reached.of_way);
    let of_program = if program == real {
        reached.of_file
    } else if program == linked {
        by_link
    } else {
        // Only its `argv[0]` says so.
        Trust::Written
    };
    let mut names = vec![(program.to_owned(), of_program)];
    let base = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    // What such a file does depends on its `argv[0]`, and not on its names.
    let acts_by_name = !shell::is_multi_call(&real) || program == linked;
    let others = [
        (base(&reached.file), reached.of_file),
        (base(called), by_link),
    ];
    for (text, trust) in others {
        if names.iter().all(|(known, _)| *known != text) {
            names.push((text, if acts_by_name { trust } else { Trust::Written }));
        }
    }
    let name = |(text, trust)| Name {
        text,
        file: reached.file.clone(),
        trust,
    };
    names.into_iter().map(name).collect()
}

impl Name {
    /// `limit` is the trust that the exec's words and variables leave.
    pub fn label(&self, limit: Trust) -> Arc<Label> {
        let trust = self.trust.min(limit);
        Arc::new(Label {
            is_proven: trust == Trust::Installed || trust == Trust::Project && self.is_its_own(),
            is_intact: trust >= Trust::Project,
            name: self.text.clone(),
            file: self.file.clone(),
        })
    }

    /// A project's `.venv/bin/pytest` is pytest. But a repository, or an earlier run, can bring a
    /// file named `ssh`, or one named after any other program of the user's.
    fn is_its_own(&self) -> bool {
        let is_a_packages = self.file.iter().any(|name| name == "node_modules")
            || is_in_virtual_environment(&self.file);
        let namesake = || workspace::program_on_path(self.text.as_ref());
        !catalogue::has_covers(&self.text)
            && (is_a_packages
                || namesake().is_none_or(|path| workspace::resolve(&path) == self.file))
    }
}

/// Whether `program` lies in the `bin` of a Python environment.
pub fn is_in_virtual_environment(program: &Path) -> bool {
    let top = program.ancestors().nth(2);
    top.is_some_and(|top| top.join("pyvenv.cfg").is_file())
}

/// Whether `name` is that of a part of `tool`, as `git-remote-http` and `gcloud.py` are.
pub fn is_kin(name: &str, tool: &str) -> bool {
    let rest = name.strip_prefix(tool).filter(|_| !tool.is_empty());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
        || tool
            .split_once('-')
            .is_some_and(|(family, _)| family == "git" && is_kin(name, family))
}
