//! A script's variables, functions, open descriptors and directory, with a way back to an earlier
//! state.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::command::shell::value::Value;
use crate::workspace::join_as_written;

/// The names under which the directory and the positional parameters are kept. No variable can have
/// them.
const DIRECTORY: &[u8] = b".";
pub const PARAMETERS: &[u8] = b"@";

#[derive(Default)]
pub struct Scope {
    variables: FxHashMap<Rc<[u8]>, Variable>,
    /// Each change, with what it replaced.
    history: Vec<(Rc<[u8]>, Option<Variable>)>,
    has_functions: bool,
    /// How many shells deep the walk is.
    shell: usize,
    /// The first of those shells that runs on the same machine.
    first_local: usize,
}

#[derive(Clone)]
struct Variable {
    /// Several for an array, none if it is unset.
    values: Rc<[Value]>,
    is_exported: bool,
    /// The shell that set it.
    shell: usize,
}

#[derive(Clone, Copy)]
pub struct Mark {
    changes: usize,
    shell: usize,
    first_local: usize,
}

impl Scope {
    pub fn new(directory: &Path, home: Option<&Path>) -> Self {
        let mut scope = Self::default();
        for (name, path) in [
            (DIRECTORY, Some(directory).filter(|path| path.is_absolute())),
            (b"HOME", home),
        ] {
            path.inspect(|path| {
                scope.export(name, vec![Value::literal(path.as_os_str().as_bytes())])
            });
        }
        scope
    }

    fn find(&self, name: &[u8]) -> Option<&Variable> {
        let variable = self
            .variables
            .get(if name == b"PWD" { DIRECTORY } else { name })?;
        let is_inherited = variable.is_exported && variable.shell >= self.first_local;
        (variable.shell == self.shell || is_inherited).then_some(variable)
    }

    /// `None` for a variable that the script has not set.
    pub fn get(&self, name: &[u8]) -> Option<Rc<[Value]>> {
        self.find(name).map(|variable| Rc::clone(&variable.values))
    }

    pub fn set(&mut self, name: &[u8], values: Vec<Value>) {
        self.put(
            name.into(),
            values,
            self.find(name).is_some_and(|variable| variable.is_exported),
        );
    }

    pub fn export(&mut self, name: &[u8], values: Vec<Value>) {
        self.put(name.into(), values, true);
    }

    fn put(&mut self, name: Rc<[u8]>, values: Vec<Value>, is_exported: bool) {
        let variable = Variable {
            values: values.into(),
            is_exported,
            shell: self.shell,
        };
        let replaced = self.variables.insert(Rc::clone(&name), variable);
        self.history.push((name, replaced));
    }

    /// The text of a function's body.
    pub fn function(&self, name: &[u8]) -> Option<Rc<[Value]>> {
        self.has_functions
            .then(|| self.get(&[name, b"()"].concat()))?
    }

    pub fn define(&mut self, name: &[u8], source: &[u8]) {
        self.has_functions = true;
        self.export(&[name, b"()"].concat(), vec![Value::literal(source)]);
    }

    pub fn directory(&self) -> Option<&Path> {
        self.find(DIRECTORY)?
            .values
            .first()
            .filter(|value| !value.is_computed)
            .map(Value::as_path)
    }

    /// As `cd` does it: `..` takes a name off the path, even if that is a link's.
    pub fn change_directory(&mut self, target: &Value) {
        let base = if target.text.starts_with(b"/") {
            Some(Path::new("/"))
        } else {
            self.directory()
        };
        let path = base
            .filter(|_| !target.is_computed)
            .map(|base| join_as_written(base, target.as_path()));
        let path = path.unwrap_or_default();
        let is_known = path.is_absolute() && path.as_os_str().len() < libc::PATH_MAX as usize;
        let old = self
            .get(DIRECTORY)
            .map_or_else(|| vec![unknown(b"OLDPWD")], |old| old.to_vec());
        self.set(b"OLDPWD", old);
        self.export(
            DIRECTORY,
            vec![if is_known {
                Value::literal(path.as_os_str().as_bytes())
            } else {
                unknown(b"PWD")
            }],
        );
    }

    pub fn mark(&self) -> Mark {
        Mark {
            changes: self.history.len(),
            shell: self.shell,
            first_local: self.first_local,
        }
    }

    /// From here on, only exported variables are seen, and in a remote shell none.
    pub fn start_shell(&mut self, is_remote: bool) {
        self.shell += 1;
        if is_remote {
            self.first_local = self.shell;
        }
    }

    /// Takes back all changes since `mark`, as the end of a subshell does.
    pub fn restore(&mut self, mark: Mark) {
        for (name, earlier) in self.history.split_off(mark.changes).into_iter().rev() {
            self.replace(name, earlier);
        }
        (self.shell, self.first_local) = (mark.shell, mark.first_local);
    }

    /// Takes back the changes between two marks, as for the assignments before a command.
    pub fn withdraw(&mut self, from: Mark, to: Mark) {
        for position in (from.changes..to.changes).rev() {
            let (name, earlier) = self.history[position].clone();
            let replaced = self.replace(Rc::clone(&name), earlier);
            self.history.push((name, replaced));
        }
    }

    fn replace(&mut self, name: Rc<[u8]>, variable: Option<Variable>) -> Option<Variable> {
        match variable {
            Some(variable) => self.variables.insert(name, variable),
            None => self.variables.remove(&name),
        }
    }

    /// The changes since `mark` may or may not have happened. A function counts as defined.
    pub fn mark_unknown_since(&mut self, mark: Mark) {
        for (name, _) in self.history[mark.changes..]
            .iter()
            .filter(|(name, _)| !name.ends_with(b"()"))
        {
            if let Some(variable) = self.variables.get_mut(name) {
                let mut uncertain = unknown(if **name == *DIRECTORY { b"PWD" } else { name });
                for value in variable.values.iter() {
                    uncertain.sources.extend(&value.sources);
                }
                variable.values = Rc::new([uncertain]);
            }
        }
    }
}

/// The value of a variable that is only known at run time.
pub fn unknown(name: &[u8]) -> Value {
    Value::computed([b"$", name].concat())
}
