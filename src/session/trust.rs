//! Where the files lie that tell a run whom to trust.

use anyhow::Context as _;

use crate::audit::Run;
use crate::debug::OrLog;
use crate::inspect::Context;
use crate::wire::tls::trust::Trust;

pub fn create(run: &Run, context: &Context) -> anyhow::Result<Trust> {
    let workspace = &context.workspace;
    // The run may not read guard's own directory, and a program of root's may become another user.
    let shared = if nix::unistd::geteuid().is_root() {
        "/run"
    } else {
        "/var/tmp"
    };
    let directories = [shared.into(), std::env::temp_dir(), run.directory.clone()];
    let trust = directories.iter().find_map(|directory| {
        let stem = directory.join(format!("guard-{}", run.id));
        Trust::create(&stem, workspace.home.as_deref(), &workspace.root).or_log()
    });
    let trust = trust.context("cannot make the run's files of certificates")?;
    for path in trust.paths() {
        workspace.protect(path);
    }
    if !context.policy.watch_reads {
        trust.fill();
    }
    Ok(trust)
}
