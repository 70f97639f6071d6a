//! A signature on a run's seal, made and checked by `ssh-keygen`. That knows every kind of key, and
//! keys that only an agent or a hardware token holds.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use nix::fcntl::AT_FDCWD;

use super::run::Run;
use crate::sys;
use crate::sys::hook_runner::{Program, Runner};
use crate::workspace::Workspace;

/// Keeps a signature from passing for one on anything else, such as a commit.
const NAMESPACE: &str = "guard";
/// Not the user's `PATH`, on which the agent may have put a program.
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin";
/// Long enough to touch a hardware token.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Where the signature of `run` lies, beside a `log` that holds it.
pub fn path_for(log: &Path, run: &str) -> PathBuf {
    log.with_added_extension(format!("{run}.sig"))
}

pub struct Signer {
    runner: Runner,
    key: PathBuf,
    /// Beside the run's own log, and beside its copy.
    files: Vec<PathBuf>,
}

impl Signer {
    /// Signs once for a test, so that a key that cannot sign stops the run before it starts.
    pub fn new(
        key: PathBuf,
        run: &Run,
        copy: Option<&Path>,
        workspace: &Workspace,
    ) -> anyhow::Result<Self> {
        let copy = copy.filter(|path| !path.starts_with("/dev") && path.is_file());
        let mut files = Vec::new();
        for log in [&*run.log_path()].into_iter().chain(copy) {
            files.push(path_for(&log.canonicalize()?, &run.id));
        }
        files.iter().for_each(|file| workspace.protect(file));
        let signer = Self {
            runner: Runner::start()?,
            key,
            files,
        };
        signer.signature("test").map(|_| signer)
    }

    /// The log has its last record.
    pub fn sign(&self, run: &Run) -> anyhow::Result<()> {
        let seal = run.last_record().and_then(|record| record.seal);
        let signature = self.signature(&seal.context("the audit log has no seal to sign")?)?;
        for path in &self.files {
            let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
            sys::fs::open(AT_FDCWD, path, flags, 0o644, libc::RESOLVE_NO_SYMLINKS)
                .map_err(std::io::Error::from)
                .and_then(|file| File::from(file).write_all(signature.as_bytes()))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn signature(&self, text: &str) -> anyhow::Result<String> {
        let script = r#"ssh-keygen -q -Y sign -n "$NAMESPACE" -f "$KEY""#;
        run(&self.runner, script, &[("KEY", &self.key)], text)
            .with_context(|| format!("cannot sign with {}", self.key.display()))
    }
}

/// Checks `signature` on `seal`, and says who made it: one of `signers` if those are given, which
/// is a file in ssh's `allowed_signers` format, and otherwise the key's fingerprint.
pub fn verify(seal: &str, signature: &Path, signers: Option<&Path>) -> anyhow::Result<String> {
    let runner = Runner::start()?;
    let signature = std::path::absolute(signature)?;
    let Some(signers) = signers.map(std::path::absolute).transpose()? else {
        let script = r#"ssh-keygen -Y check-novalidate -n "$NAMESPACE" -s "$SIGNATURE""#;
        let said = run(&runner, script, &[("SIGNATURE", &signature)], seal)?;
        let key = said.split_once(" with ").map_or(&*said, |(_, key)| key);
        return Ok(format!("the {}, which --signers would check", key.trim()));
    };
    let script = r#"names=$(ssh-keygen -Y find-principals -f "$SIGNERS" -s "$SIGNATURE") &&
        name=$(printf '%s\n' "$names" | head -n 1) &&
        ssh-keygen -Y verify -n "$NAMESPACE" -f "$SIGNERS" -I "$name" -s "$SIGNATURE" >/dev/null &&
        printf %s "$name""#;
    let paths = [("SIGNATURE", &*signature), ("SIGNERS", &*signers)];
    run(&runner, script, &paths, seal)
}

/// Runs `script` away from the terminal, so that it asks for no passphrase. Returns its output.
fn run(
    runner: &Runner,
    script: &str,
    paths: &[(&str, &Path)],
    input: &str,
) -> anyhow::Result<String> {
    let mut environment = vec![
        ("PATH".into(), SYSTEM_PATH.into()),
        ("NAMESPACE".into(), NAMESPACE.into()),
    ];
    environment.extend(paths.iter().map(|(name, path)| (name.into(), path.into())));
    environment.extend(std::env::vars_os().filter(|(name, _)| name == "SSH_AUTH_SOCK"));
    let program = Arc::new(Program {
        shell: "/bin/sh".into(),
        script: script.into(),
        directory: "/".into(),
        environment,
        timeout: TIMEOUT,
    });
    let finished = runner.run(&program, &input.into())?;
    let said = String::from_utf8_lossy(&finished.stderr);
    ensure!(
        finished.status.success(),
        "{}",
        said.trim().replace('\n', "; ")
    );
    Ok(String::from_utf8_lossy(&finished.stdout).into_owned())
}
