//! Files that come and go leave little undo data, and what stays is still undone.

use super::live::Live;
use super::{assert_state, state, undo};
use crate::support::World;

#[test]
fn lock_files_leave_little_undo_data_in_a_named_turn_with_a_file_open() {
    for step in [
        "make(LOCK); os.unlink(LOCK)",
        "make(n); os.chmod(n, 0o600); os.unlink(n)",
        "os.mkdir(n); make(n + '/f'); os.unlink(n + '/f'); os.rmdir(n)",
        "make(n); os.link(n, LOCK); os.unlink(n); os.unlink(LOCK)",
        "make(n); os.rename(n, 'src/b.txt')",
        "make(LOCK); open('src/b.txt', 'a').write('x'); os.unlink(LOCK)",
    ] {
        let world = World::new();
        // Long paths fill the journal in few steps.
        let script = format!(
            "import os
LOCK = 'l' * 250
def make(name): open(name, 'w').write('pid')
log = open('src/a.txt', 'a', buffering=1)
make('stays')
for i in range(500): n = f'{{i:0250}}'; log.write('line\\n'); {step}
make('last')"
        );
        world.put("churn.py", script);
        let before = state(&world);
        let mut live = Live::start(&world, &["--mode", "auto-run"]);
        live.play(&["me:$guard checkpoint named", "/usr/bin/python3 churn.py"]);
        live.end();
        let sizes = "find ~/.local/state/guard/runs/*/undo -type f -printf '%s\\n'";
        let sizes = world.native(sizes).succeeded().stdout;
        let bytes: u64 = sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum();
        assert!(bytes < 300_000, "{step}: {sizes}");
        undo(&world, &[]).succeeded();
        assert_state(&world, &before, step);
    }
}
