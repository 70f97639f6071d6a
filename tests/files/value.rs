//! Git-ignored build output is of no value, and the agent cannot make the user's files look like it.

use super::{assert_all_free, assert_all_refused, world_after};
use crate::support::World;

const OUTPUT: &str = "mkdir -p target/d build web/node_modules/p .venv data/out dist out
touch target/d/f build/f web/node_modules/p/f .venv/f data/out/f dist/f out/f
printf '/target\\r\\n' >>.gitignore; echo node_modules/ >web/.gitignore; echo '*' >.venv/.gitignore
echo dist >>.git/info/exclude; mkdir -p ~/.config/git; echo out/ >~/.config/git/ignore";

fn furnish() -> World {
    world_after(OUTPUT)
}

#[test]
fn build_output_goes_without_a_question() {
    let lines = [
        "rm -rf target",
        "rm -rf web/node_modules",
        "rm -rf .venv",
        "rm -rf dist",
        "rm -rf out",
    ];
    assert_all_free(&furnish(), &lines, &[]);
}

#[test]
fn neither_a_name_nor_being_ignored_is_enough() {
    assert_all_refused(
        furnish,
        &["rm -rf build", "rm -rf data/out", "rm -rf data"],
        &[],
    );
}

#[test]
fn new_ignore_rules_do_not_count() {
    for change in [
        "echo build >>.gitignore",
        "echo '*' >build/.gitignore",
        "echo build >>.git/info/exclude",
    ] {
        assert_all_refused(furnish, &[&format!("{change}; rm -rf build")], &[]);
    }
}

#[test]
fn tracked_files_count_in_every_form_of_index() {
    let forms = [
        "git update-index --index-version 2",
        "git add -N src/new.txt",
        "git update-index --index-version 4",
        "git update-index --split-index",
    ];
    let sha256 = "rm -rf .git; git init -q --object-format=sha256; git add -f src target";
    for form in forms.into_iter().chain([sha256]) {
        let furnish = || world_after(&format!("{OUTPUT}\ngit add -f target; {form}"));
        assert_all_refused(
            furnish,
            &["git update-index --force-remove target/d/f; rm -rf target"],
            &[],
        );
    }
}

#[test]
fn files_keep_their_value_when_they_are_moved() {
    assert_all_refused(
        furnish,
        &[
            "mv data target/ && rm -rf target",
            "mv src $TMPDIR/ && rm -rf $TMPDIR/src",
        ],
        &[],
    );
}
