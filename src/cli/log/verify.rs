//! `guard log --verify`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, bail, ensure};

use crate::audit::{self, Reader, Run, signature};
use crate::text::{self, counted};
use crate::workspace::Workspace;

/// With `signers`, each run must have been signed by one of them.
pub fn verify(
    log: &mut Reader,
    signers: Option<&Path>,
    workspace: &Workspace,
) -> anyhow::Result<()> {
    let is_live = log.run.as_ref().is_some_and(Run::is_live);
    let chains = audit::verify(log)?;
    let name = log.path.display();
    ensure!(
        is_live || log.line().is_empty(),
        "{name}: its last line is cut off, or has lost its line break"
    );
    ensure!(!chains.is_empty(), "{name} holds no record");
    for chain in chains {
        let run = text::show(&chain.run);
        let records = counted(chain.records, "record");
        // Anyone can compute a new chain, but the run's own log is out of the agent's reach.
        let own = Run::find(workspace, Some(&chain.run))
            .ok()
            .filter(|_| log.run.is_none());
        let known = own.and_then(|own| own.last_record()?.seal);
        match chain.seal {
            Some(seal) if known.is_some_and(|known| known != seal) => {
                bail!("{name}: run {run} differs from guard's own log of it")
            }
            Some(seal) => {
                let signed = signed_by(&log.path, &chain.run, &seal, signers)
                    .with_context(|| format!("{name}: the signature of run {run} is not valid"))?;
                writeln!(
                    io::stdout(),
                    "run {run}: {records}, intact; seal {seal}{signed}"
                )?
            }
            None if is_live && signers.is_none() => writeln!(
                io::stdout(),
                "run {run}: {records} so far, intact; it is still going on"
            )?,
            None => bail!(
                "{name}: run {run} is cut off after {records}: guard was killed or still runs, or the rest was removed"
            ),
        }
    }
    Ok(())
}

/// The end of the line about a run, which is empty if it has no signature and needs none.
fn signed_by(log: &Path, run: &str, seal: &str, signers: Option<&Path>) -> anyhow::Result<String> {
    // The id comes from the file, and must not lead elsewhere.
    let file = signature::path_for(log, &run.replace('/', ""));
    if !file.is_file() {
        ensure!(signers.is_none(), "there is no file {}", file.display());
        return Ok(String::new());
    }
    let signer = signature::verify(seal, &file, signers)?;
    Ok(format!("; signed by {}", text::show(signer)))
}
