//! Links guard for a quick start.

use std::env::var;
use std::fs;
use std::path::Path;
use std::process::Command;

use super::Result;

pub fn for_a_quick_start(out: &Path) -> Result<()> {
    link_statically(out)?;
    order_code(out)
}

/// Loading libraries and relocating 30,000 pointers would take a third of the time that guard needs to start.
fn link_statically(out: &Path) -> Result<()> {
    if var("CARGO_CFG_TARGET_ENV")? != "gnu"
        || var("CARGO_CFG_TARGET_FEATURE")?.contains("crt-static")
    {
        return Ok(());
    }
    println!("cargo::rustc-link-arg-bins=-no-pie");
    let linker = var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
    // It repeats the bare name of a file that it does not have.
    let has_archive = Command::new(linker)
        .arg("-print-file-name=libc.a")
        .output()?
        .stdout
        .starts_with(b"/");
    if has_archive {
        // A package cannot ask for `crt-static`. So the shared libraries that rustc names are scripts that name archives.
        for name in ["c", "m", "gcc_s"] {
            fs::write(
                out.join(format!("lib{name}.so")),
                "GROUP(-l:libc.a -l:libm.a -l:libgcc_eh.a -l:libgcc.a)",
            )?;
        }
        println!("cargo::rustc-link-arg-bins=-L{}", out.display());
        println!("cargo::rustc-link-arg-bins=-static");
    }
    Ok(())
}

/// Left scattered, the functions of a short run cost three times as many page faults.
fn order_code(out: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=src/build/hot_code.ld");
    let argument = format!("-T{}/src/build/hot_code.ld", var("CARGO_MANIFEST_DIR")?);
    // Such a script is beyond gold and mold.
    if var("PROFILE")? == "release" && can_link_with(&argument, out)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

fn can_link_with(argument: &str, out: &Path) -> Result<bool> {
    fs::write(out.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(var("RUSTC")?);
    rustc
        .arg(out.join("probe.rs"))
        .arg("--out-dir")
        .arg(out)
        .args(["--target", &var("TARGET")?]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    Ok(rustc
        .arg(format!("-Clink-arg={argument}"))
        .output()?
        .status
        .success())
}
