//! The file that `--report` names. It appears only when the run is over, so the agent neither sees
//! nor commits it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use nix::fcntl::AT_FDCWD;
use nix::unistd::{AccessFlags, access};

use super::content::{Diff, Report};
use super::{html, markdown};
use crate::audit::Run;
use crate::debug::OrLog;
use crate::sys;
use crate::workspace::Workspace;

pub struct ReportFile {
    /// Absolute, and free of links when the run began.
    path: PathBuf,
    format: Format,
}

enum Format {
    Json,
    Markdown,
    Html,
}

impl ReportFile {
    /// Changes nothing on disk.
    pub fn reserve(path: &Path, workspace: &Workspace) -> anyhow::Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("json") => Format::Json,
            Some("md" | "markdown") => Format::Markdown,
            Some("html" | "htm") => Format::Html,
            _ => bail!(
                "--report {}: the name must end in .json, .md or .html",
                path.display()
            ),
        };
        let path = writable(&workspace.cwd.join(path)).with_context(|| failure(path))?;
        workspace.protect(&path);
        Ok(Self { path, format })
    }

    pub fn write(&self, report: &Report, run: &Run, diff: &dyn Fn() -> Diff) -> anyhow::Result<()> {
        let text = match self.format {
            Format::Json => serde_json::to_string_pretty(report)? + "\n",
            Format::Markdown => markdown::render(report, None),
            Format::Html => html::render(report, run, &diff()),
        };
        self.create(&text).with_context(|| failure(&self.path))
    }

    fn create(&self, text: &str) -> anyhow::Result<()> {
        let directory = self.path.parent().unwrap_or(&self.path);
        ensure!(
            resolve(directory)? == directory,
            "a link has taken the place of its directory"
        );
        fs::create_dir_all(directory)?;
        // An old file may have other names. One that cannot be removed, such as a mounted one, is
        // written in place.
        fs::remove_file(&self.path).or_log();
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_NONBLOCK;
        let file = sys::fs::open(
            AT_FDCWD,
            &self.path,
            flags,
            0o666,
            libc::RESOLVE_NO_SYMLINKS,
        );
        Ok(File::from(file.map_err(io::Error::from)?).write_all(text.as_bytes())?)
    }
}

fn failure(path: &Path) -> String {
    format!("cannot write the report to {}", path.display())
}

/// The path without links, if a report could be written there.
fn writable(path: &Path) -> anyhow::Result<PathBuf> {
    let (directory, name) = path
        .parent()
        .zip(path.file_name())
        .context("it names no file")?;
    let path = resolve(directory)?.join(name);
    match path.symlink_metadata() {
        // It may have come with the repository, and point at any of the user's files.
        Ok(found) if found.is_symlink() => bail!("it is a symbolic link; name the file itself"),
        Ok(found) => ensure!(found.is_file(), "it is not a regular file"),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    let nearest = path.ancestors().find(|it| it.exists()).unwrap_or(&path);
    access(nearest, AccessFlags::W_OK).map_err(io::Error::from)?;
    Ok(path)
}

/// Resolves the part of `directory` that exists.
fn resolve(directory: &Path) -> anyhow::Result<PathBuf> {
    let existing = directory
        .ancestors()
        .find(|it| it.symlink_metadata().is_ok())
        .unwrap_or(directory);
    let missing = directory.strip_prefix(existing)?.components();
    ensure!(
        missing
            .clone()
            .all(|part| matches!(part, Component::Normal(_))),
        "no such directory"
    );
    let mut resolved = existing.canonicalize()?;
    resolved.extend(missing);
    Ok(resolved)
}
