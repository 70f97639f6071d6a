//! Help, completions and the man page.

use crate::support::World;

#[test]
fn bash_completes_subcommands() {
    let world = World::new();
    let script = format!(
        "source <({} completions bash); COMP_WORDS=(guard un); COMP_CWORD=1; _guard guard un guard; echo $COMPREPLY",
        world.guard.display()
    );
    assert_eq!(world.native(&script).stdout, "undo\n");
}

#[test]
fn each_subcommand_has_a_man_page() {
    let world = World::new();
    assert!(world.guard(&["man"]).stdout.contains(".TH guard 1"));
    assert_eq!(world.guard(&["man", "pages"]).status, 0);
    assert!(
        world.text("pages/guard-run.1").contains("ask\\-via")
            && !world.text("pages/guard-policy-show.1").is_empty()
    );
}

#[test]
fn help_shows_examples() {
    let world = World::new();
    for args in [&["--help"][..], &["run", "--help"], &["check", "--help"]] {
        let outcome = world.guard(args);
        assert!(
            outcome.status == 0 && outcome.stdout.contains("Examples:"),
            "{outcome:?}"
        );
    }
}
