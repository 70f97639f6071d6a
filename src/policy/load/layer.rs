//! Finds the files that make up a policy, and follows their `extends`.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};

use super::file::{PolicyFile, Source};
use crate::policy::{embedded, suggestion};
use crate::workspace::{self, Workspace};

/// The most files that one policy may bring in through `extends`.
const MOST_LAYERS: usize = 64;

/// One policy file, read and parsed.
pub struct Layer {
    pub source: Source,
    pub file: PolicyFile,
    /// `None` for a built-in policy or a stream.
    pub path: Option<PathBuf>,
    /// The hook files that it names.
    pub hooks: Vec<PathBuf>,
}

/// A policy and all that it extends, in the order in which they apply.
pub struct Stack<'a> {
    pub layers: Vec<Layer>,
    /// The files whose `extends` are being followed.
    open: Vec<PathBuf>,
    workspace: &'a Workspace,
}

impl<'a> Stack<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        Self {
            layers: Vec::new(),
            open: Vec::new(),
            workspace,
        }
    }

    /// Empty if there is no file at `path`.
    pub fn of_file(path: &Path, workspace: &'a Workspace) -> anyhow::Result<Self> {
        let mut stack = Self::new(workspace);
        if let Some(source) = Source::read(path)? {
            stack.push(source, Some(path.to_owned()))?;
        }
        Ok(stack)
    }

    /// For `--policy NAME|FILE`.
    pub fn named(name: &str, workspace: &'a Workspace) -> anyhow::Result<Self> {
        let mut stack = Self::new(workspace);
        let (source, path) = match Source::read_stream(name.as_ref()) {
            Some(source) => (source?, None),
            None => stack.find(name, &workspace.cwd)?,
        };
        stack.push(source, path)?;
        Ok(stack)
    }

    fn find(&self, name: &str, directory: &Path) -> anyhow::Result<(Source, Option<PathBuf>)> {
        if let Some((name, text)) =
            embedded::built_in().find(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            return Ok((
                Source::new(format_args!("built-in policy {name}"), text.to_string()),
                None,
            ));
        }
        let path = self.workspace.locate(directory, name.as_ref());
        match Source::read(&path)? {
            Some(source) => Ok((source, Some(path))),
            None if name.contains(['/', '.']) => {
                bail!("there is no policy file {}", path.display())
            }
            None => bail!(
                "`{name}` is no built-in policy and no file; {}",
                suggestion::closest(
                    name,
                    &Vec::from_iter(embedded::built_in().map(|(name, _)| name))
                )
            ),
        }
    }

    fn find_base(&self, name: &str, directory: &Path) -> anyhow::Result<(Source, Option<PathBuf>)> {
        let (base, path) = self.find(name, directory)?;
        if let Some(path) = &path
            && self.open.contains(&workspace::resolve(path))
        {
            bail!("`{name}` leads back to this file; remove it from `extends`");
        }
        ensure!(
            self.open.len() + self.layers.len() < MOST_LAYERS,
            "a policy can extend at most {MOST_LAYERS} others"
        );
        Ok((base, path))
    }

    fn push(&mut self, source: Source, path: Option<PathBuf>) -> anyhow::Result<()> {
        if self
            .layers
            .iter()
            .any(|layer| layer.source.name == source.name)
        {
            return Ok(());
        }
        let file: PolicyFile = source.parse()?;
        if let Some(version) = file
            .version
            .as_ref()
            .filter(|version| *version.get_ref() != 1)
        {
            return Err(source.error(
                version.span(),
                format!("this guard reads version 1, not {version}; update guard"),
            ));
        }
        let directory = path
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(&self.workspace.cwd);
        self.open
            .push(path.as_deref().map(workspace::resolve).unwrap_or_default());
        for name in &file.extends {
            let (base, path) = self
                .find_base(name.get_ref(), directory)
                .map_err(|error| source.error(name.span(), format!("{error:#}")))?;
            self.push(base, path)?;
        }
        self.open.pop();
        let hook = |name: &toml::Spanned<String>| match self
            .workspace
            .locate(directory, name.get_ref().as_ref())
        {
            path if path.is_file() => Ok(path),
            path => Err(source.error(
                name.span(),
                format!("there is no hook file {}", path.display()),
            )),
        };
        let hooks = file.hooks.iter().map(hook).collect::<anyhow::Result<_>>()?;
        self.layers.push(Layer {
            source,
            file,
            path,
            hooks,
        });
        Ok(())
    }
}
