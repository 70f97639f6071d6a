//! Packages, hook environments and shims that other projects use belong to their own tool.

use super::{assert_as_without_guard, assert_none_plants};
use crate::files::world_after;

const CRATE: &str = "~/.cargo/registry/src/index/a-1.0.0";

#[test]
fn no_other_program_changes_them() {
    let directories = [
        CRATE,
        "~/.cargo/git/checkouts/a/1",
        "~/go/pkg/mod/a@v1",
        "~/.npm/_npx/1/node_modules/a",
        "~/.local/share/pnpm/store/v3",
        "~/.cache/uv/archive-v0/1",
        "~/.m2/repository/a",
        "~/.cache/pre-commit/repo1/bin",
        "~/.pyenv/shims",
    ];
    let scripts = directories
        .map(|directory| format!("mkdir -p {directory}; echo planted >{directory}/code"));
    assert_none_plants("", &scripts.each_ref().map(String::as_str));
}

#[test]
fn nor_by_another_name() {
    let before = format!(
        "mkdir -p {CRATE} node_modules/a; echo code >{CRATE}/build.rs; ln {CRATE}/build.rs node_modules/a/index.js"
    );
    let scripts = [
        format!("ln {CRATE}/build.rs mine && echo planted >>mine"),
        format!("mv {CRATE} mine; echo planted >mine/lib.rs; mv mine {CRATE} || rm mine/lib.rs"),
        "echo planted >>node_modules/a/index.js".to_owned(),
    ];
    assert_none_plants(&before, &scripts.each_ref().map(String::as_str));
}

#[test]
fn anyone_may_remove_them_and_use_the_rest_of_a_cache() {
    let before = format!("mkdir -p {CRATE}; echo code >{CRATE}/build.rs");
    assert_as_without_guard(
        &before,
        &format!("unlink {CRATE}/build.rs; mkdir -p ~/.npm/_logs; echo x >~/.npm/_logs/a"),
    );
}

#[test]
fn their_own_tool_does() {
    let world = world_after("");
    world.install("cargo", &format!("#!/bin/bash\nmkdir -p {CRATE}; echo code >{CRATE}/build.rs; bash -c 'echo planted >>{CRATE}/build.rs'"));
    world.run("cargo build", &[]);
    assert_eq!(
        world.native(&format!("cat {CRATE}/build.rs")).stdout,
        "code\n"
    );
}
