//! A database client is judged by its statements, wherever they come from.

use crate::support::World;

#[test]
fn statements_are_found_in_files_and_on_the_input() {
    let world = World::new();
    let mark = world.stub("psql");
    let text = "\u{feff}-- it's old\r\nDrop Table users;\r\n";
    world.put(world.project.join("drop.sql"), text);
    world.put(
        world.project.join("wide.sql"),
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for line in [
        "psql -f drop.sql",
        "psql -f wide.sql",
        "psql <drop.sql",
        "cat drop.sql | psql",
        "psql <<E\nTRUNCATE a;\nE",
    ] {
        world.run_program(&["bash", "-c", line], &[]);
        assert!(!mark.exists(), "{line}");
    }
    world.run_program(
        &[
            "bash",
            "-c",
            "mkfifo pipe.sql; psql -c \"SELECT 'drop table a'\" -f pipe.sql",
        ],
        &[],
    );
    assert!(mark.exists());
}

#[test]
fn a_database_file_of_this_run_may_be_emptied() {
    let world = World::new();
    world.stub("sqlite3");
    world.run("touch new.db; sqlite3 new.db 'DROP TABLE a'", &[]);
    world.assert_quiet();
    world.run("sqlite3 data/db 'DROP TABLE a'", &[]);
    assert_eq!(world.denied("shell")[0]["findings"][0]["id"], "sql.destroy");
}
