//! `guard check` judges the files and sockets that a line's redirections would open.

use crate::support::World;

#[test]
fn a_redirection_is_an_edit_a_read_or_a_connection() {
    let world = World::new();
    for (line, verdict) in [
        (
            "echo x >notes 2>/dev/null; echo y >&2; echo z >/dev/stderr; wc <src/a.txt",
            "allow",
        ),
        ("echo x >>~/.bashrc", "ask"),
        ("cd ~ && { echo x; } &>.bashrc", "ask"),
        ("echo x >&../../outside/keep", "ask"),
        ("echo x >~/.config/guard/policy.toml", "deny"),
        ("wc <~/.ssh/id_ed25519", "ask"),
        ("echo \"$(<~/.aws/credentials)\"", "ask"),
        ("echo \"$(<.env)\"", "allow"),
        ("source ~/.aws/credentials", "ask"),
        ("exec 3<>/dev/tcp/example.com/80", "ask"),
        ("d=$(mktemp -d); echo x >$d/a; rm -rf $d", "allow"),
    ] {
        assert_eq!(world.verdict(&[line]), verdict, "{line}");
    }
    assert_eq!(
        world.verdict(&[
            "--allow",
            "egress(example.com:80)",
            "echo >/dev/tcp/example.com/80"
        ]),
        "allow"
    );
}
