//! The run cannot get at the streams between guard and the editor.

use super::{ACP, AGENT, Editor};
use crate::support::{World, assert_holds};

/// Writes a request to the copies that it may have inherited, and to guard's descriptors.
const ATTEMPT: &str = r#"import glob
line = b'{"jsonrpc":"2.0","method":"fs/write_text_file"}\n'
parent = os.getppid()
for path in [*glob.glob(f'/proc/{parent}/task/*/fd/*'), *(f'/proc/{parent}/fd/{n}' for n in range(32))]:
    try: os.write(os.open(path, os.O_WRONLY | os.O_NONBLOCK), line)
    except OSError: pass
for fd in (2, 5):
    try: os.write(fd, line)
    except OSError: pass"#;

/// Starts `argv` with further descriptors for the editor's streams.
fn with_copies(world: &World, argv: &[String]) -> Editor {
    let shell = ["bash", "-c", "exec \"$@\" 2>&1 5>&1 6<&0", "-"].map(String::from);
    Editor::start(world.command(&[&shell, argv].concat())).with_session(world)
}

#[test]
fn neither_by_an_inherited_copy_nor_through_proc() {
    let has_arrived = |editor: &Editor| editor.seen.iter().any(|line| line.contains("fs/write"));
    for world in World::on_each_kernel() {
        let mut editor = with_copies(&world, &world.guarded(&world.program(AGENT), &ACP));
        editor.play(ATTEMPT);
        assert_eq!(editor.play("out = os.path.exists('/dev/fd/6')"), false);
        assert!(!has_arrived(&editor));
        editor.close(&world).succeeded();
    }
    let world = World::new();
    let mut editor = with_copies(&world, &world.program(AGENT));
    // Without guard the parent is this test, whose descriptors are not to be written to.
    editor.play(&ATTEMPT.replace("os.getppid()", "0"));
    assert!(has_arrived(&editor));
    editor.close(&world).succeeded();
}

#[test]
fn nor_by_the_name_of_a_fifo() {
    let world = World::new();
    let guard = shlex::try_join(world.guarded(&["true"], &ACP).iter().map(String::as_str)).unwrap();
    let outcome = world.native(&format!("mkfifo $TMPDIR/in; {guard} <>$TMPDIR/in"));
    assert_eq!(outcome.status, 125);
    assert_holds(&outcome.stderr, &["answer its own questions"]);
}

#[test]
fn an_editor_that_stops_listening_closes_the_agents_output() {
    let world = World::new();
    let script = "import os\ntry:\n while True: os.write(1, b'{\"method\":\"session/update\"}\\n')\nexcept BrokenPipeError: os._exit(7)";
    let mut child = world.start(&world.guarded(&world.program(script), &ACP));
    let _input = child.stdin.take();
    drop(child.stdout.take());
    assert_eq!(world.finish(child, "").status, 7);
}
