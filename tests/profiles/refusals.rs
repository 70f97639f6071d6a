//! Agents show the model a command's output only if they could start its shell.

use super::run_as;
use crate::support::World;

const TOOL_CALL: &str = "import subprocess
try:
    done = subprocess.run(['/bin/bash', '-c', 'touch begun; rm -rf src'], capture_output=True, text=True)
    print(done.returncode, done.stderr)
except PermissionError: print('not started')";

#[test]
fn so_a_known_agents_refused_shell_ends_with_the_reason() {
    for world in World::on_each_kernel() {
        let told = run_as(&world, "opencode", TOOL_CALL, &[]).stdout;
        assert!(
            told.starts_with("126 guard: denied: rm -rf src: "),
            "{told}"
        );
        assert_eq!(
            run_as(&world, "unknown", TOOL_CALL, &[]).stdout,
            "not started\n"
        );
        assert!(world.project.join("src/a.txt").exists() && !world.project.join("begun").exists());
    }
}
