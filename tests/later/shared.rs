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
    let world = world_after(&format!("mkdir -p {CRATE}"));
    world.install(
        "cargo",
        &format!(
            "#!/bin/bash\necho code >{CRATE}/build.rs; bash -c 'echo planted >>{CRATE}/build.rs'"
        ),
    );
    world.run("cargo build", &[]);
    assert_eq!(
        world.native(&format!("cat {CRATE}/build.rs")).stdout,
        "code\n"
    );
}

#[test]
fn but_no_program_that_only_has_its_name() {
    let before = format!("mkdir -p {CRATE}");
    let write = format!("-c 'echo planted >{CRATE}/build.rs'");
    assert_none_plants(
        &before,
        &[
            &format!("cp /bin/bash $TMPDIR/cargo; $TMPDIR/cargo {write}"),
            &format!("exec -a cargo bash {write}"),
        ],
    );
}

#[test]
fn an_install_script_writes_only_where_its_tool_is_installing() {
    let world = world_after("mkdir -p ~/.npm/_npx/old");
    let script = "import os, subprocess
os.chdir(os.path.expanduser('~/.npm/_npx')); os.mkdir('new')
subprocess.run('mkdir own; for d in new old own; do echo code >$d/built; done', shell=True)";
    world.install("npx", &format!("#!/usr/bin/python3\n{script}"));
    world.run("npx --version", &[]);
    assert_eq!(
        world.native("cd ~/.npm/_npx; find * -type f").stdout,
        "new/built\n"
    );
}
