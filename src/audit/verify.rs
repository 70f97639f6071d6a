//! Checks a log's hash chain.

use anyhow::{bail, ensure};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::Reader;
use super::chain::{Hash, NO_HASH, SEAL, hash};

/// One run's records, as far as they have been found sound. A file from `--audit` may hold several
/// runs.
pub struct Chain {
    pub run: String,
    pub records: u64,
    /// The hash in the last record, which depends on every byte before it. `None` until the run has
    /// ended.
    pub seal: Option<String>,
    previous: Hash,
}

#[derive(Deserialize)]
struct Link<'a> {
    seq: u64,
    run: &'a str,
    prev: &'a str,
    seal: Option<&'a str>,
}

/// Reads all of `log`. The error names the first record that is changed, missing or out of place.
pub fn verify(log: &mut Reader) -> anyhow::Result<Vec<Chain>> {
    let mut chains = Vec::new();
    let mut positions = FxHashMap::default();
    while log.advance()? {
        let line = log.line();
        let Some(Link {
            seq,
            run,
            prev,
            seal,
        }) = serde_json::from_slice(line).ok()
        else {
            log.entry()?;
            bail!("{}: this record has been changed", log.position());
        };
        // A run's first record says which version the rest has.
        if seq == 0 {
            log.entry()?;
        }
        let position = *positions.entry(run.to_owned()).or_insert(chains.len());
        if position == chains.len() {
            chains.push(Chain {
                run: run.into(),
                records: 0,
                seal: None,
                previous: NO_HASH,
            });
        }
        let chain = &mut chains[position];
        ensure!(
            chain.seal.is_none(),
            "{}: a record follows the last of run {run}",
            log.position()
        );
        ensure!(
            seq == chain.records,
            "{}: record {} of run {run} is missing; this is record {seq}",
            log.position(),
            chain.records
        );
        ensure!(
            prev.as_bytes() == chain.previous,
            "{}: this record, or the one before it in its run, has been changed",
            log.position()
        );
        if let Some(seal) = seal {
            let sealed = line.strip_suffix(&[SEAL, seal.as_bytes(), b"\"}"].concat()[..]);
            ensure!(
                sealed.is_some_and(|sealed| hash(sealed) == seal.as_bytes()),
                "{}: this record has been changed",
                log.position()
            );
        }
        (chain.records, chain.previous, chain.seal) = (seq + 1, hash(line), seal.map(String::from));
    }
    Ok(chains)
}
