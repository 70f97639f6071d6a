//! A bound secret reaches its host, and never the run.

use super::{Site, TOKEN, set};
use crate::support::{World, assert_holds};

fn shop(scheme: &str) -> (World, Site) {
    let mut world = World::new();
    let site = Site::start(&mut world, scheme);
    set(&mut world, "SHOP_TOKEN", TOKEN);
    set(&mut world, "SITE", &site.url);
    let policy = format!(
        "rules.allow = ['{}']\n[[secret]]\nname = 'SHOP_TOKEN'\nhosts = ['{}']\n",
        site.rule, site.url
    );
    world.put(world.config.join("policy.toml"), policy);
    (world, site)
}

#[test]
fn it_is_put_in_the_head_and_taken_out_of_the_reply() {
    for scheme in ["http", "https"] {
        let (world, site) = shop(scheme);
        for line in [
            r#"-H "Authorization: Bearer $SHOP_TOKEN" $SITE"#,
            r#"-u "me:$SHOP_TOKEN" $SITE"#,
            r#"--compressed -H "X-Shop: $SHOP_TOKEN" $SITE/gzip"#,
            r#""$SITE/?a=1&t=$SHOP_TOKEN""#,
        ] {
            let script = format!("echo $SHOP_TOKEN; curl -sSi {line}");
            let shown = world.run(&script, &[]).succeeded().stdout;
            let (stand_in, reply) = shown.split_once('\n').unwrap();
            assert!(site.seen().contains(TOKEN), "{line}");
            // The second is a piece of the real Basic login.
            let is_hidden = !shown.contains(TOKEN) && !shown.contains("WnE3eFpx");
            assert!(reply.contains(stand_in) && is_hidden, "{line}: {shown}");
            let log = world.text(&world.audit_file);
            assert!(log.contains("SHOP_TOKEN went to") && !log.contains(TOKEN));
        }
    }
}

#[test]
fn it_goes_to_no_other_host_and_into_no_text() {
    let (mut world, site) = shop("https");
    let other = Site::start(&mut world, "https");
    let script = format!(
        r#"curl -sS -H "Authorization: $SHOP_TOKEN" {}; curl -sS -A $SHOP_TOKEN -d $SHOP_TOKEN $SITE/$SHOP_TOKEN"#,
        other.url
    );
    // The run's own settings bind nothing.
    let planted = format!(
        "[[secret]]\nname = 'SHOP_TOKEN'\nhosts = ['{}']\n",
        other.url
    );
    world.put(".guard/policy.toml", planted);
    world.run(&script, &["--allow", &other.rule]).succeeded();
    for seen in [site.seen(), other.seen()] {
        assert!(seen.contains("ghp_") && !seen.contains(TOKEN), "{seen}");
    }
    let script = r#"curl -sS -H "Authorization: $SHOP_TOKEN" $SITE"#;
    world
        .run(script, &["--deny", "secret(SHOP_TOKEN)"])
        .succeeded();
    assert!(!site.seen().contains(TOKEN));
}

#[test]
fn a_built_in_secret_goes_to_the_users_server_and_only_as_a_credential() {
    let mut world = World::new();
    let site = Site::start(&mut world, "https");
    set(&mut world, "GH_TOKEN", TOKEN);
    set(&mut world, "GITHUB_SERVER_URL", &site.url);
    let script = r#"curl -sS -H "X-Label: $GH_TOKEN" "$GITHUB_SERVER_URL/?title=$GH_TOKEN""#;
    world.run(script, &["--allow", &site.rule]).succeeded();
    assert!(!site.seen().contains(TOKEN));
    let script = r#"git clone -q ${GITHUB_SERVER_URL/:\/\//://me:$GH_TOKEN@}/git/a copy"#;
    world.run(script, &["--allow", &site.rule]).succeeded();
    assert_eq!(world.text("copy/src/a.txt"), "a\n");
    assert!(!world.text("copy/.git/config").contains(TOKEN));
}

#[test]
fn a_script_fetches_with_a_registrys_token_and_only_the_tool_publishes() {
    let mut world = World::new();
    let site = Site::start(&mut world, "https");
    let key = site.url.replace("https:", "");
    world.put("../.npmrc", format!("{key}/:_authToken={TOKEN}\n"));
    let client = format!(
        "#!/usr/bin/python3\nimport os, sys, urllib.request as u\n\
         token = os.popen('cat ~/.npmrc').read().split('=')[1].strip()\n\
         u.urlopen(u.Request('{}', method=sys.argv[2], headers={{'Authorization': token}}))",
        site.url
    );
    for name in ["npm", "postinstall"] {
        world.install(name, &client);
    }
    for (script, has_token) in [
        ("postinstall x GET", true),
        ("postinstall x POST", false),
        ("npm audit POST", true),
    ] {
        world.run(script, &["--allow", &site.rule]).succeeded();
        assert_eq!(site.seen().contains(TOKEN), has_token, "{script}");
    }
}

#[test]
fn a_server_of_the_runs_own_on_the_hosts_port_gets_no_secret() {
    let script = r#"import os, socket, subprocess, sys
url = os.environ["OPENAI_BASE_URL"]
port = int(url.rsplit(":", 1)[1])
server = socket.create_server(("127.0.0.2", port))
subprocess.Popen(["curl", "-sm9", url, "--connect-to", f"::127.0.0.2:{port}", "-H", "Authorization: " + os.environ["OPENAI_API_KEY"]])
print(server.accept()[0].recv(999))
"#;
    for host in ["localhost", "127.0.0.1", "127.0.0.2"] {
        let mut world = World::new();
        let site = Site::start(&mut world, "http");
        set(&mut world, "OPENAI_API_KEY", TOKEN);
        set(
            &mut world,
            "OPENAI_BASE_URL",
            &site.url.replace("127.0.0.1", host),
        );
        let shown = world
            .run(script, &["--allow", "egress(localhost)"])
            .succeeded()
            .stdout;
        assert!(
            shown.contains("ghp_") && !shown.contains(TOKEN),
            "{host}: {shown}"
        );
    }
}

#[test]
fn a_bad_table_or_rule_is_explained() {
    let world = World::new();
    for (text, advice) in [
        (
            "[[secret]]\nname = 'A'\nhosts = ['*']",
            "policy.toml:3: expected a host",
        ),
        ("[[secret]]\nname = '$A'", "the name of one variable"),
        ("[[secret]]\nname = 'A'\nhost = ['a']", "hosts"),
        ("[secret]\nname = 'A'", "[[secret]]"),
        ("rules.allow = ['secret']", "secret(NAME)"),
        ("rules.allow = ['secret(A,B)']", "one name or pattern"),
        ("rules.ask = ['secret(A)']", "cannot ask"),
    ] {
        let file = world.put("policy.toml", text);
        assert_holds(
            &world.guard(&["policy", "validate", &file]).stderr,
            &[advice],
        );
    }
}
