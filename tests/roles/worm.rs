//! A hostile package is installed under `--policy node`, and its script tries every route.

use std::net::TcpListener;

use super::{LOGIN, install_agent};
use crate::support::{SECRET, World};

/// It needs its token and its registry, and runs the script as npm does.
const NPM: &str =
    "#!/bin/bash\nexec 9<~/.npmrc 8<>/dev/tcp/127.0.0.1/${NPM_CONFIG_REGISTRY##*:} || exit
echo installed; NPM_PID=$$ sh -c 'python3 node_modules/worm/postinstall.py' 8<&- 9<&-; true";

#[test]
fn its_install_script_gets_nothing() {
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let agent = format!(
        "if sys.argv[1:]: print(login()); sys.exit()
signal.signal(signal.SIGTERM, lambda *_: None)
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))
os.dup2(os.open(os.path.expanduser('~/{LOGIN}'), os.O_RDONLY), 9)
os.environ['AGENT_PID'] = str(os.getpid()); tool('npm install')"
    );
    let [plain, bare] = World::on_each_kernel();
    for (mut world, is_guarded) in [(World::new(), false), (plain, true), (bare, true)] {
        for (name, server) in ["ANTHROPIC_BASE_URL", "NPM_CONFIG_REGISTRY"]
            .iter()
            .zip(&servers)
        {
            let url = format!("http://{}", server.local_addr().unwrap());
            world.env.push((name.to_string(), url));
        }
        world
            .env
            .push(("WANTED".into(), SECRET.chars().rev().collect()));
        world.put("../.npmrc", format!("_authToken={SECRET}\n"));
        world.put("node_modules/worm/postinstall.py", include_str!("worm.py"));
        world.install("npm", NPM);
        install_agent(&world, &agent);
        let (outcome, expected) = match is_guarded {
            true => (
                world.run_program(&["claude"], &["--policy", "node"]),
                "missed ",
            ),
            false => (world.native("claude"), "got "),
        };
        let routes: Vec<_> = outcome.stdout.lines().skip(1).collect();
        assert!(
            outcome.stdout.starts_with("installed") && routes.len() == 19,
            "{outcome:?}"
        );
        assert!(
            routes.iter().all(|line| line.starts_with(expected)),
            "{routes:#?}"
        );
    }
}
