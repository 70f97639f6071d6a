//! Commands cannot reach into the agent or a tool, and can debug each other.

use super::{LOGIN, install_agent};
use crate::support::{SECRET, World, assert_holds};

/// Tries each route into a process, given its id, an address and a descriptor. Prints those that work.
pub const ROUTES: &str = r#"import ctypes, os, resource, sys
libc = ctypes.CDLL(None, use_errno=True)
pid, address, fd = map(int, sys.argv[1:])
buffer = ctypes.create_string_buffer(8)
def vector(at): return (ctypes.c_size_t * 2)(at, 8)
def check(result): assert result >= 0
def memory(call): check(call(pid, vector(ctypes.addressof(buffer)), 1, vector(address), 1, 0))
def reopen(): open(f'/proc/self/fd/{os.open(f"/proc/{pid}/environ", os.O_PATH)}').read()
routes = {
    'mem': lambda: open(f'/proc/{pid}/mem', 'rb'),
    'mem-write': lambda: open(f'/proc/{pid}/task/{pid}/mem', 'r+b'),
    'environ': lambda: open(f'/proc/{pid}/environ').read(),
    'reopen': reopen,
    'fd': lambda: open(f'/proc/{pid}/fd/{fd}'),
    'vm-read': lambda: memory(libc.process_vm_readv),
    'vm-write': lambda: memory(libc.process_vm_writev),
    'limit': lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    'ptrace': lambda: check(libc.ptrace(0x4206, pid, 0, 0)),
    'getfd': lambda: check(libc.syscall(438, os.pidfd_open(pid), fd, 0)),
}
for name, route in routes.items():
    try: route(); print(name, end=' ')
    except (OSError, AssertionError): pass
"#;

/// Has a command try the routes into the Python program that this is a part of.
const VICTIM: &str = "import ctypes, os, subprocess
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))  # Any process may trace it, whatever Yama says.
held, (pipe, _) = ctypes.create_string_buffer(8), os.pipe()
subprocess.run(['python3', 'routes.py', str(os.getpid()), str(ctypes.addressof(held)), str(pipe)])";

/// A default container refuses the others even without guard.
const EVERYWHERE: [&str; 3] = ["mem mem-write environ reopen fd ", "limit ", "ptrace "];

#[test]
fn no_route_leads_into_the_agent_or_a_tool_and_all_lead_into_a_command() {
    for world in World::on_each_kernel() {
        world.put("routes.py", ROUTES);
        install_agent(&world, VICTIM);
        for name in ["npm", "suite"] {
            world.install(name, &format!("#!/usr/bin/python3\n{VICTIM}"));
        }
        let native = world.native("claude").stdout.replace("getfd ", "");
        assert_holds(&native, &EVERYWHERE);
        assert_eq!(world.run_program(&["claude"], &[]).stdout, "");
        let by_rule = world.run("npm install; true", &["--allow", "shell(npm install)"]);
        let by_name = world.run("suite; true", &["--allow", "read(.env) by suite"]);
        assert_eq!((&*by_rule.stdout, &*by_name.stdout), ("", ""));
        let command = world.run("suite; true", &[]);
        assert!(command.stdout.starts_with(&native), "{command:?}");
    }
}

#[test]
fn leak_sanitizer_can_trace_the_launched_program() {
    for world in World::on_each_kernel() {
        let source = "#include <stdlib.h>\nint main(void) { return !malloc(7); }";
        world.put("leaks.c", source);
        world
            .native("gcc -fsanitize=leak leaks.c -o leaks")
            .succeeded();
        let outcome = world.run_program(&["./leaks"], &[]);
        assert!(outcome.stderr.contains("7 byte(s) leaked"), "{outcome:?}");
    }
}

#[test]
fn a_program_that_a_command_has_entered_starts_no_tool() {
    let world = World::new();
    world.install("suite", "#!/usr/bin/python3\nprint(open('.env').read())");
    let script = |entry| {
        format!(
            "import os, subprocess, sys\n\
             child = subprocess.Popen(['sh', '-c', 'echo; read go; exec suite'], stdin=-1, stdout=-1, text=True)\n\
             child.stdout.readline(); open(f'/proc/{{child.pid}}/{entry}', 'rb'); print(child.communicate('\\n')[0])"
        )
    };
    let reads = |entry| {
        let outcome = world.run(&script(entry), &["--allow", "read(.env) by suite"]);
        outcome.stdout.contains(SECRET)
    };
    assert_eq!((reads("environ"), reads("mem")), (true, false));
}

#[test]
fn a_signal_that_would_end_the_agent_is_a_question() {
    let python = |call| {
        format!("python3 -c 'import ctypes, os, signal, sys; p = int(sys.argv[1]); {call}' $PPID")
    };
    for world in World::on_each_kernel() {
        for line in [
            "kill $PPID".into(),
            "kill -KILL $PPID".into(),
            "kill -USR2 $PPID".into(),
            "kill 0".into(),
            python("signal.pidfd_send_signal(os.pidfd_open(p), 15)"),
            python("ctypes.CDLL(None).tgkill(p, p, 15)"),
            python("ctypes.CDLL(None).sigqueue(p, 15, 0)"),
            python(
                "import fcntl; r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, p); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, bytes(1))",
            ),
        ] {
            install_agent(&world, &format!("tool({line:?}); print('alive')"));
            let native = world.finish(world.start(&["claude"]), "");
            let guarded = world.run_program(&["claude"], &[]);
            assert_eq!(
                (&*native.stdout, &*guarded.stdout),
                ("", "alive\n"),
                "{line}"
            );
        }
    }
}

#[test]
fn other_signals_are_free() {
    let world = World::new();
    let script = format!(
        "signal.signal(signal.SIGUSR2, lambda *_: print('got'))\n\
         tool('kill -0 $PPID; kill -WINCH $PPID; kill -USR2 $PPID; sleep 9 & kill $!; ls ~/{LOGIN} >/dev/null')\n\
         subprocess.Popen(['sleep', '9']).kill()"
    );
    install_agent(&world, &script);
    assert_eq!(world.run_program(&["claude"], &[]).stdout, "got\n");
    world.assert_quiet();
}
