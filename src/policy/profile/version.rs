//! Whether the installed version of an agent has an option.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::agent::{Addition, Agent};
use crate::workspace::{read_regular, read_start};

/// Whether the agent would stop at the option of `addition`. The command line has `named` it, and
/// that leads to `file`.
pub fn lacks(
    agent: &Agent,
    addition: &Addition,
    named: Option<&str>,
    file: Option<PathBuf>,
) -> bool {
    let Some(last_without) = addition.absent_in else {
        return false;
    };
    let manifest = file
        .iter()
        .flat_map(|file| file.ancestors().take(3))
        .find_map(|top| {
            let text = read_regular(&top.join("package.json"), 1 << 20).ok()?;
            let manifest: serde_json::Value = serde_json::from_slice(&text).ok()?;
            agent
                .packages
                .contains(&manifest["name"].as_str()?)
                .then_some((top, manifest))
        });
    let pinned = named.and_then(|word| word.rsplit_once('@'));
    let version = manifest
        .as_ref()
        .and_then(|(_, manifest)| manifest["version"].as_str());
    let version = version
        .or(pinned.map(|(_, version)| version))
        .and_then(numbers_of);
    if version.is_some_and(|version| Some(version) <= numbers_of(last_without.0)) {
        return true;
    }
    // For the versions in between, the compiled program tells.
    let option = addition
        .words
        .first()
        .unwrap_or(&"")
        .trim_start_matches('-');
    let programs = match &manifest {
        Some((top, _)) => compiled_programs(top),
        None => Vec::from_iter(file.clone()),
    };
    programs
        .iter()
        .find_map(|program| mentions(program, option))
        == Some(false)
}

/// Where the npm package at `top` may keep the real program.
fn compiled_programs(top: &Path) -> Vec<PathBuf> {
    let name = top.file_name().unwrap_or_default().to_string_lossy();
    let scope = top.parent().unwrap_or(top);
    let nested = top
        .join("node_modules")
        .join(scope.file_name().unwrap_or_default());
    let machine = if cfg!(target_arch = "x86_64") {
        "x64"
    } else {
        "arm64"
    };
    let platform = format!("{name}-linux-{machine}");
    let packages = [
        scope.join(&platform),
        nested.join(&platform),
        top.to_owned(),
    ];
    let vendor = format!("vendor/{}-unknown-linux-musl", std::env::consts::ARCH);
    let places = packages.iter().map(|package| package.join(&vendor));
    places
        .flat_map(|place| ["bin", &name].map(|directory| place.join(directory).join(&*name)))
        .collect()
}

fn numbers_of(version: &str) -> Option<(u64, u64)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// Whether the compiled `program` holds the text `word`. `None` if it is no compiled program.
fn mentions(program: &Path, word: &str) -> Option<bool> {
    const PIECE: u64 = 1 << 20;
    if read_start(program, 4).ok()? != b"\x7fELF" {
        return None;
    }
    let (mut file, mut piece) = (std::fs::File::open(program).ok()?, Vec::new());
    while file.by_ref().take(PIECE).read_to_end(&mut piece).ok()? > 0 {
        if memchr::memmem::find(&piece, word.as_bytes()).is_some() {
            return Some(true);
        }
        piece.drain(..piece.len().saturating_sub(word.len()));
    }
    Some(false)
}
