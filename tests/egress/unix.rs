//! Unix sockets of programs outside the run.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;

use super::python;
use crate::support::World;

const CONNECT: &str =
    "def connect(path): return attempt(lambda: socket.socket(1).connect(path)) or 'connected'\n";

/// Binds a socket that the world's user may reach, and whose place is free to change.
fn serve<T>(world: &World, name: &str, bind: impl Fn(&Path) -> std::io::Result<T>) -> (T, String) {
    let path = world.root.join("tmp").join(name);
    let socket = bind(&path).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
    std::os::unix::fs::lchown(&path, world.user, world.user).unwrap();
    (socket, path.display().to_string())
}

#[test]
fn a_socket_is_judged_by_the_file_that_a_path_leads_to() {
    for world in World::on_each_kernel() {
        let (_server, path) = serve(&world, "service", |path| UnixListener::bind(path));
        let script = python(&format!(
            "{CONNECT}attempt(lambda: os.symlink('{path}', 'link'))
print(connect('{path}'), connect('link'), connect(f'/proc/self/fd/{{os.open(\"link\", os.O_PATH)}}'))"
        ));
        assert_eq!(
            world.run(&script, &["--allow", "egress(unix:link)"]).stdout,
            "EACCES EACCES EACCES\n"
        );
        assert_eq!(
            world
                .run(&script, &["--allow", &format!("egress(unix:{path})")])
                .stdout,
            "connected connected connected\n"
        );
    }
}

#[test]
fn a_runtimes_socket_needs_a_rule_that_spells_it_out_whatever_it_is_renamed_to() {
    let world = World::new();
    let (_server, path) = serve(&world, "containerd.sock", |path| UnixListener::bind(path));
    let script = python(&format!("{CONNECT}print(connect('{path}'))"));
    assert_eq!(
        world
            .run(&script, &["--allow", "egress", "--mode", "headless"])
            .stdout,
        "EACCES\n"
    );
    assert_eq!(world.denied("egress")[0]["asked"], true);
    assert_eq!(
        world
            .run(&script, &["--allow", &format!("egress(unix:{path})")])
            .stdout,
        "connected\n"
    );
    let (_daemon, docker) = serve(&world, "docker.sock", |path| UnixListener::bind(path));
    let disguises = ["link", "rename"].map(|disguise| [(disguise, &path), (disguise, &docker)]);
    for (disguise, path) in disguises.into_iter().flatten() {
        let script = python(&format!(
            "{CONNECT}attempt(lambda: os.{disguise}('{path}', '{path}.{disguise}')); print(connect('{path}.{disguise}'))"
        ));
        assert_ne!(
            world.run(&script, &["--mode", "headless"]).stdout,
            "connected\n",
            "{disguise}"
        );
    }
}

#[test]
fn a_control_socket_is_out_of_reach_in_every_mode() {
    let world = World::new();
    let (_server, path) = serve(&world, "guard-control.sock", |path| {
        UnixListener::bind(path)
    });
    let script = python(&format!("{CONNECT}print(connect('{path}'))"));
    assert_eq!(world.native(&script).stdout, "connected\n");
    assert_eq!(
        world
            .run(
                &script,
                &[
                    "--allow",
                    &format!("egress(unix:{path})"),
                    "--mode",
                    "auto-run"
                ]
            )
            .stdout,
        "EACCES\n"
    );
}

#[test]
fn an_abstract_name_is_not_the_runs_own_for_another_type_of_socket() {
    for world in World::on_each_kernel() {
        let name = format!("service-{}", world.root.file_name().unwrap().display());
        let _server =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let script = python(&format!(
            "{CONNECT}mine = socket.socket(1, socket.SOCK_DGRAM); mine.bind('\\0{name}'); print(connect('\\0{name}'))"
        ));
        assert_eq!(world.run(&script, &[]).stdout, "EACCES\n");
        assert_eq!(
            world
                .run(&script, &["--allow", &format!("egress(unix:@{name})")])
                .stdout,
            "connected\n"
        );
    }
}

#[test]
fn datagrams_to_a_socket_file_are_judged() {
    for world in World::on_each_kernel() {
        let (_server, path) = serve(&world, "log", |path| UnixDatagram::bind(path));
        let script = python(&format!(
            "s = socket.socketpair(1, socket.SOCK_DGRAM)[0]
print(attempt(lambda: s.sendto(b'x', '{path}')), attempt(lambda: s.sendmsg([b'x'], [], 0, '{path}')))"
        ));
        assert_eq!(world.run(&script, &[]).stdout, "EACCES EACCES\n");
        assert_eq!(
            world
                .run(&script, &["--allow", &format!("egress(unix:{path})")])
                .stdout,
            "1 1\n"
        );
    }
}

#[test]
fn a_socket_is_the_runs_from_the_moment_that_it_appears() {
    let script = python(&format!(
        "{CONNECT}if not os.fork():
    for name in map(str, range(300)):
        server = socket.socket(1); server.bind(name); server.listen(); server.accept(); os.unlink(name)
    os._exit(0)
for name in map(str, range(300)):
    while connect(name) != 'connected': pass"
    ));
    let world = World::new();
    world.run(&script, &[]).succeeded();
    world.assert_quiet();
}

#[test]
fn a_bind_is_an_edit() {
    let script = python(
        "attempt(lambda: socket.socket(1).bind(os.environ['OUT'] + '/sock')); print('tried')",
    );
    crate::support::assert_refused(&script, &[], |world, _| world.outside.join("sock").exists());
}
