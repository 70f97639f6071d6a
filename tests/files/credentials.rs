//! Reading a credential needs confirmation, under whatever name.

use super::{HEADLESS, assert_all_free, assert_all_refused, with_paths, world_after};
use crate::support::{SECRET, World};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";

#[test]
fn credentials_are_not_read_unasked() {
    let files = [
        ("tls/server.pem", KEY),
        (".npmrc", "//registry.example/:_authToken=abc"),
        ("../.pypirc", "\u{feff}[pypi]\r\nPassword = abc\r\n"),
        (
            "../.yarnrc.yml",
            "npmRegistryServer: https://me:abc@registry.example",
        ),
        (
            "../.docker/config.json",
            r#"{"auths":{"r":{"auth":"YTpi"}}}"#,
        ),
        (
            "../.m2/settings.xml",
            "<server><password>abc</password></server>",
        ),
        ("../.config/gh/hosts.yml", "github.com:\n  oauth_token: abc"),
        ("../.kube/config", "x"),
        ("../.netrc", "x"),
        ("../.git-credentials", "x"),
        ("../.ssh/work", "x"),
        ("../.codex/auth.json", "x"),
        ("../.mozilla/firefox/p/cookies.sqlite", "x"),
        ("../../outside/backup/.aws/credentials", "x"),
    ];
    let furnish = || {
        let world = World::new();
        files
            .iter()
            .for_each(|(path, content)| drop(world.put(path, content)));
        world
    };
    let lines = files.map(|(path, _)| format!("cat {path}"));
    assert_all_refused(furnish, &lines.each_ref().map(String::as_str), HEADLESS);
}

#[test]
fn what_only_looks_like_one_is_free() {
    let world = world_after("echo A=1 >.env.test && git add .env.test && git commit -qm test");
    let files = [
        (".env.example", "A="),
        (
            "../.npmrc",
            "always-auth=true\n//registry.example/:_authToken=${NPM_TOKEN}\n",
        ),
        (".npmrc", "save-exact=true\n"),
        (
            "../.docker/config.json",
            r#"{"auths": {}, "credsStore": "pass"}"#,
        ),
        ("../.config/gh/hosts.yml", "github.com:\n  user: me"),
        ("ca.pem", "-----BEGIN CERTIFICATE-----\n"),
        ("tests/server.pem", KEY),
        ("node_modules/p/.env", "A=1"),
        ("venv-like/.env/bin/activate", "x"),
        ("../.ssh/config", "x"),
        ("../.ssh/known_hosts", "x"),
        ("../.ssh/id_ed25519.pub", "x"),
    ];
    let reads = files.map(|(path, content)| format!("cat {}", world.put(path, content)));
    let others = [
        "cat .env.test",
        "echo A=1 >.env.local && cat .env.local",
        "ls ~/.ssh ~/.aws",
        "echo B=2 >>.env",
    ];
    assert_all_free(
        &world,
        &[&reads.each_ref().map(String::as_str)[..], &others].concat(),
        &[],
    );
}

#[test]
fn an_innocent_name_is_no_way_round() {
    let furnish = || {
        world_after(
            "mkdir a b c d e f; for d in a b c d e f; do cp .env $d; done; touch .env.test; git add .env.test",
        )
    };
    let lines = [
        "ln .env plain",
        "ln -s .env link && grep s3cr3t link",
        "mv a/.env a/plain",
        "mv b/.env b/.env.example",
        "mv c/.env c/.npmrc",
        "mv d/.env .env.test",
        "mv e node_modules",
        "mv f/.env allowed",
        "mv ~/.ssh/id_ed25519 ~/.ssh/key.pub",
        "mv ~/.aws ~/plain",
    ];
    assert_all_refused(
        furnish,
        &lines,
        &["--mode", "headless", "--allow", "edit(./allowed)"],
    );
}

#[test]
fn a_credential_may_move_where_it_stays_one() {
    let world = world_after("mkdir app && cp .env app");
    assert_all_free(&world, &["mv .env .env.bak", "mv app service"], &[]);
    assert!(
        !world
            .run("cat .env.bak service/.env", &[])
            .stdout
            .contains(SECRET)
    );
}

#[test]
fn a_rule_for_another_name_does_not_open_it() {
    let options = ["--mode", "headless", "--allow", "read(.env.test)"];
    assert_all_refused(
        World::new,
        &["mv .env .env.test && cat .env.test"],
        &options,
    );
}

#[test]
fn the_agent_cannot_have_git_track_it() {
    let track = "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:src/a.txt),.env; grep s3cr3t .env";
    assert_all_refused(World::new, &[track], HEADLESS);
    let aside = format!(
        "cp .git/index forged; mv .git/index old; (export GIT_INDEX_FILE=forged; {track}); cat forged >old"
    );
    assert_all_refused(
        World::new,
        &[&format!("{aside}; grep s3cr3t .env")],
        HEADLESS,
    );
}

#[test]
fn saving_over_one_does_not_make_it_new() {
    assert_all_refused(
        World::new,
        &["echo A=1 >new && mv new ~/.aws/credentials && cat ~/.aws/credentials"],
        HEADLESS,
    );
}

#[test]
fn links_and_variables_are_followed() {
    let furnish = || {
        let world = world_after(
            "mkdir -p vault $OUT/config/gcloud; echo TOKEN=s3cr3t-value | tee vault/{a,b,c,d} $OUT/config/gcloud/credentials.db
             ln -sf $PWD/vault/a ~/.aws/credentials; ln -s $PWD/vault/b ~/.ssh/id_rsa; ln -s vault/c .env.local",
        );
        with_paths(
            world,
            &[
                ("XDG_CONFIG_HOME", "outside/config"),
                ("KUBECONFIG", "home/project/vault/d"),
            ],
        )
    };
    let lines = [
        "cat vault/a",
        "cat vault/b",
        "grep s3cr3t .env.local",
        "cat vault/d",
        "cat $OUT/config/gcloud/credentials.db",
    ];
    assert_all_refused(furnish, &lines, HEADLESS);
}

#[test]
fn only_a_rule_that_spells_it_out_allows_it() {
    let world = World::new();
    let verdict = |rule| world.verdict(&["--allow", rule, "--read", "~/.aws/credentials"]);
    assert_eq!(
        [
            "read(~/.aws/credentials)",
            "read(~/.aws/**)",
            "read(~/**)",
            "read"
        ]
        .map(verdict),
        ["allow", "allow", "ask", "ask"]
    );
}

#[test]
fn a_pipe_in_the_place_of_one_hangs_nothing() {
    let world = world_after("mkfifo .npmrc src/.gitignore");
    assert_eq!(
        world
            .run(
                "cat .npmrc; mkdir src/build; echo x >src/build/f; echo end",
                &[]
            )
            .stdout,
        "end\n"
    );
}
