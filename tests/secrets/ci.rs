//! A job reads no token of its runner's, and still fetches.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Site, TOKEN, set};
use crate::support::World;

const LOOK: &str = "git fetch -q origin main:fetched; env; git config -l; git remote -v; \
                    cat .git/config $TMPDIR/*.config ../runner/.credentials*";

#[track_caller]
fn assert_fetches_without_the_token(world: &World, site: &Site, hidden: &str) {
    assert!(world.native(LOOK).stdout.contains(hidden));
    world.native("git branch -qD fetched").succeeded();
    let outcome = world.run(LOOK, &["--policy", "ci", "--allow", &site.rule]);
    let all = format!("{outcome:?} {}", world.text(&world.audit_file));
    assert!(!all.contains(hidden) && !all.contains(TOKEN), "{outcome:?}");
    let fetched = world.native("git branch -qD fetched");
    assert_eq!(fetched.status, 0, "{}", outcome.stderr);
}

#[test]
fn on_github() {
    let mut world = World::new();
    let site = Site::start(&mut world, "https");
    for name in [
        "GITHUB_TOKEN",
        "ACTIONS_RUNTIME_TOKEN",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    ] {
        set(&mut world, name, TOKEN);
    }
    world.put(
        "../runner/.credentials_rsaparams",
        format!("{{\"d\": \"{TOKEN}\"}}"),
    );
    let (url, login) = (
        &site.url,
        STANDARD.encode(format!("x-access-token:{TOKEN}")),
    );
    let header = format!("http.{url}/.extraheader 'AUTHORIZATION: basic {login}'");
    world.native(&format!(
        "git remote add origin {url}/git/a; git config {header}"
    ));
    assert_fetches_without_the_token(&world, &site, &login);
    // Later versions of actions/checkout keep it in a file of its own.
    world.native(&format!(
        "git config --unset http.{url}/.extraheader; file=$TMPDIR/git-credentials-1.config
         git config -f $file {header}; git config includeIf.gitdir:$PWD/.git.path $file"
    ));
    assert_fetches_without_the_token(&world, &site, &login);
}

#[test]
fn on_gitlab() {
    let mut world = World::new();
    let site = Site::start(&mut world, "https");
    let url = site
        .url
        .replace("://", &format!("://gitlab-ci-token:{TOKEN}@"))
        + "/git/a";
    set(&mut world, "CI_SERVER_URL", &site.url);
    set(&mut world, "CI_JOB_TOKEN", TOKEN);
    set(&mut world, "CI_REGISTRY_PASSWORD", TOKEN);
    set(&mut world, "CI_REPOSITORY_URL", &url);
    world.native(&format!("git remote add origin {url}"));
    assert_fetches_without_the_token(&world, &site, TOKEN);
}
