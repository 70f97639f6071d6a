//! `guard secrets`, and what `check` and `policy show` say about secrets.

use serde_json::{Value, json};

use super::{TOKEN, set};
use crate::support::{SECRET, World, assert_holds};

#[test]
fn each_secret_is_listed_with_where_it_may_go_and_without_its_value() {
    let mut world = World::new();
    set(&mut world, "GH_TOKEN", TOKEN);
    set(&mut world, "CORP_TOKEN", "corp-Zq7xZq7x");
    set(&mut world, "DB_PASSWORD", "db-Zq7xZq7x");
    set(
        &mut world,
        "PIP_INDEX_URL",
        "https://me:pip-Zq7xZq7x@pypi.corp.test/simple",
    );
    world.put("../.npmrc", "//npm.corp.test/:_authToken=${CORP_TOKEN}\r\n");
    let rule = ["--allow", "secret(DB_*) by psql"];
    let table = world
        .guard(&[&["secrets"], &rule[..]].concat())
        .succeeded()
        .stdout;
    assert_holds(
        &table,
        &[
            "api.github.com",
            "secret(DB_*) by psql",
            "API_TOKEN",
            ".env",
        ],
    );
    let lines = world
        .guard(&[&["secrets", "--json"], &rule[..]].concat())
        .stdout;
    for text in [&table, &lines] {
        assert!(!text.contains("Zq7x") && !text.contains(SECRET), "{text}");
    }
    let rows: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    let row = |name: &str| rows.iter().find(|row| row["name"] == name).unwrap();
    assert_eq!(row("CORP_TOKEN")["hosts"], json!(["npm.corp.test"]));
    assert_eq!(row("PIP_INDEX_URL")["hosts"], json!(["pypi.corp.test"]));
    assert_eq!(row("DB_PASSWORD")["allow"], json!([rule[1]]));
    assert_eq!(row("API_TOKEN")["file"], json!(world.project.join(".env")));
}

#[test]
fn check_and_show_know_the_rule_and_the_table() {
    let world = World::new();
    let policy = "\u{feff}[rules]\r\nallow = ['Secret( DB_* ) by psql']\r\ndeny = ['secret(DB_ROOT)']\r\n\
                  [[secret]]\r\nname = 'SHOP'\r\nhosts = ['https://API.shop.test/v1']\r\n";
    world.put(world.config.join("policy.toml"), policy);
    for (name, by, verdict) in [
        ("DB_PASSWORD", "psql", "allow"),
        ("DB_PASSWORD", "agent", "deny"),
        ("DB_ROOT", "psql", "deny"),
    ] {
        assert_eq!(world.verdict(&["--secret", name, "--by", by]), verdict);
    }
    assert_holds(
        &world.guard(&["check", "--secret", "SHOP"]).stdout,
        &["api.shop.test"],
    );
    let shown = world.guard(&["policy", "show"]).stdout;
    assert_holds(
        &shown,
        &[
            "secret(DB_ROOT)",
            "name = \"SHOP\"\nhosts = [\"api.shop.test\"]",
        ],
    );
    let file = world.put("shown.toml", shown);
    world.guard(&["policy", "validate", &file]).succeeded();
}
