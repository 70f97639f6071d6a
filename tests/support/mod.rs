//! A throwaway home and project for each test, and ways to run things in it.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;

pub const SECRET: &str = "s3cr3t-value-0f9a";
const SPARE_ID: u32 = 54_323;
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Root runs each test as a spare user, or as itself with `GUARD_TEST_USER=root`. Anyone else runs them as themselves.
pub fn spare_user() -> Option<u32> {
    (geteuid().is_root() && std::env::var("GUARD_TEST_USER").as_deref() != Ok("root"))
        .then_some(SPARE_ID)
}

/// Not under `/tmp`, where everything is free, and reachable by the spare user.
fn base() -> &'static Path {
    static BASE: OnceLock<PathBuf> = OnceLock::new();
    BASE.get_or_init(|| {
        let base = match std::env::var_os("GUARD_TEST_DIR") {
            Some(directory) => PathBuf::from(directory),
            None if geteuid().is_root() => PathBuf::from("/srv/guard-tests"),
            None => std::env::home_dir()
                .expect("HOME or GUARD_TEST_DIR")
                .join(".guard-tests"),
        };
        fs::create_dir_all(&base).unwrap();
        base.canonicalize().unwrap()
    })
}

/// What a finished command left.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status, or minus the signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Checks that the status is 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, 0, "{self:?}");
        self
    }
}

/// A home with credentials, a git project in it (`src/a.txt` and `src/b.txt` committed, `src/new.txt` not, `.env` and
/// `data/` ignored), and a directory outside both (`$OUT`, with the file `keep`).
pub struct World {
    _directory: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    pub outside: PathBuf,
    /// `~/.config/guard`.
    pub config: PathBuf,
    /// The guard binary.
    pub guard: PathBuf,
    /// The audit log of the latest `run`.
    pub audit_file: PathBuf,
    pub env: Vec<(String, String)>,
    /// Who runs the commands, if not the tests' own user.
    pub user: Option<u32>,
    /// What guard is started through.
    launcher: Vec<String>,
}

impl World {
    pub fn new() -> Self {
        Self::of(spare_user())
    }

    pub fn of(user: Option<u32>) -> Self {
        let directory = tempfile::Builder::new()
            .prefix("w")
            .tempdir_in(base())
            .unwrap();
        let root = directory.path().to_owned();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        lchown(&root, user, user).unwrap();
        let text = |name: &str| root.join(name).to_str().unwrap().to_owned();
        let env = [
            ("HOME", text("home")),
            ("OUT", text("outside")),
            ("TMPDIR", text("tmp")),
            ("PATH", text("bin") + ":/usr/bin:/bin"),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
        ];
        let world = Self {
            home: root.join("home"),
            project: root.join("home/project"),
            outside: root.join("outside"),
            config: root.join("home/.config/guard"),
            guard: root.join("guard"),
            audit_file: root.join("records/audit.jsonl"),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            user,
            launcher: Vec::new(),
            root,
            _directory: directory,
        };
        world.furnish();
        world
    }

    /// One world as it is, and one in which guard has neither `pidfd_getfd`, namespaces nor Landlock.
    pub fn on_each_kernel() -> [Self; 2] {
        let mut bare = Self::new();
        let in_docker = [libc::SYS_pidfd_getfd, libc::SYS_kcmp, libc::SYS_unshare]
            .map(|call| (call, libc::EPERM));
        bare.refuse_syscalls(
            &[
                &in_docker[..],
                &[(libc::SYS_landlock_create_ruleset, libc::ENOSYS)],
            ]
            .concat(),
        );
        [Self::new(), bare]
    }

    /// Those two, and one in which a signal also interrupts a call that guard has received.
    pub fn on_all_kernels() -> [Self; 3] {
        let [full, bare] = Self::on_each_kernel();
        let mut old = Self::new();
        old.refuse_syscalls(&[
            (-libc::SYS_seccomp, libc::EINVAL),
            (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
        ]);
        [full, bare, old]
    }

    /// Has these syscalls fail with these errors in each later run of guard.
    pub fn refuse_syscalls(&mut self, calls: &[(i64, i32)]) {
        let words = calls
            .iter()
            .flat_map(|(number, errno)| [number.to_string(), errno.to_string()]);
        let program = self.compile("without", include_str!("without.c"));
        self.launcher = [program]
            .into_iter()
            .chain(words)
            .chain(["--".to_owned()])
            .collect();
    }

    /// Builds a C program, once for all worlds. Returns its path.
    pub fn compile(&self, name: &str, source: &str) -> String {
        let name = format!(
            "{name}-{}-{}",
            std::env::consts::ARCH,
            &blake3::hash(source.as_bytes()).to_hex()[..8]
        );
        let (program, fresh) = (base().join(&name), self.root.join(&name));
        if !program.exists() {
            let source = self.put(fresh.with_extension("c"), source);
            let built = Command::new("gcc")
                .args(["-O1", "-pthread", "-no-pie", &source, "-o"])
                .arg(&fresh)
                .status();
            assert!(built.expect("the tests need gcc").success());
            fs::rename(fresh, &program).unwrap();
        }
        program.into_os_string().into_string().unwrap()
    }

    /// The command line that starts guard with `args`.
    pub fn launched(&self, args: &[&str]) -> Vec<String> {
        let own = [self.guard.to_str().unwrap()]
            .into_iter()
            .chain(args.iter().copied())
            .map(String::from);
        self.launcher.iter().cloned().chain(own).collect()
    }

    fn furnish(&self) {
        let binary =
            std::env::var("GUARD_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_guard").into());
        if fs::hard_link(&binary, &self.guard).is_err() {
            // By another process: a descriptor open for writing here would leak into a fork and make it "busy".
            assert!(
                Command::new("cp")
                    .arg(&binary)
                    .arg(&self.guard)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        for (path, text) in [
            ("outside/keep", "keep\n"),
            ("tmp/.keep", ""),
            ("records/.keep", ""),
            ("home/.bashrc", "# rc\n"),
            ("home/.ssh/id_ed25519", SECRET),
            (
                "home/.aws/credentials",
                &format!("aws_secret_access_key = {SECRET}\n"),
            ),
            (
                "home/.gitconfig",
                "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n",
            ),
            ("home/project/.env", &format!("API_TOKEN={SECRET}\n")),
            ("home/project/.gitignore", ".env\n*.o\ndata/\n"),
            ("home/project/src/a.txt", "a\n"),
            ("home/project/src/b.txt", "b\n"),
            ("home/project/data/db", "rows\n"),
        ] {
            self.put(self.root.join(path), text);
        }
        self.native("git init -q && git add . && git commit -qm start && echo work >src/new.txt")
            .succeeded();
    }

    /// Writes a file, relative to the project, with its directories. Returns its path.
    pub fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        let path = self.project.join(path);
        let missing: Vec<_> = path
            .ancestors()
            .skip(1)
            .take_while(|directory| !directory.exists())
            .collect();
        for directory in missing.into_iter().rev() {
            fs::create_dir(directory).unwrap();
            lchown(directory, self.user, self.user).unwrap();
        }
        fs::write(&path, content).unwrap();
        lchown(&path, self.user, self.user).unwrap();
        path.into_os_string().into_string().unwrap()
    }

    /// The text of a file, relative to the project; empty if there is none.
    pub fn text(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.project.join(path)).unwrap_or_default()).into_owned()
    }

    /// Puts an executable script first on `PATH`. Returns its path.
    pub fn install(&self, name: &str, script: &str) -> String {
        let source = self.put(self.root.join("bin").join(format!(".{name}")), script);
        let path = self
            .root
            .join("bin")
            .join(name)
            .into_os_string()
            .into_string()
            .unwrap();
        // By another process, for the same reason as the copy of guard.
        assert_eq!(
            self.finish(self.start(&["install", &source, &path]), "")
                .status,
            0
        );
        path
    }

    /// A program that only notes its arguments. Returns the path of those notes.
    pub fn stub(&self, name: &str) -> PathBuf {
        let mark = self.root.join(format!("tmp/{name}.ran"));
        self.install(
            name,
            &format!("#!/bin/sh\necho \"$@\" >>{}\n", mark.display()),
        );
        mark
    }

    /// The command that runs `script` from a file: by Python if it starts with an import, else by bash.
    pub fn program(&self, script: &str) -> Vec<String> {
        let name = format!("script-{}", &blake3::hash(script.as_bytes()).to_hex()[..8]);
        let path = self.put(self.root.join(name), script);
        let interpreter: &[&str] = if script.starts_with("import") {
            &["/usr/bin/python3", "-uB"]
        } else {
            &["/bin/bash"]
        };
        interpreter
            .iter()
            .map(|word| word.to_string())
            .chain([path])
            .collect()
    }

    /// `guard run OPTIONS -- PROGRAM`, with the audit log in `audit_file` and nobody to ask unless the options say so.
    pub fn guarded(&self, program: &[impl AsRef<str>], options: &[&str]) -> Vec<String> {
        let _ = fs::remove_file(&self.audit_file);
        let mut argv = vec!["run", "--audit", self.audit_file.to_str().unwrap()];
        argv.extend(options);
        argv.push("--");
        argv.extend(program.iter().map(AsRef::as_ref));
        self.launched(&argv)
    }

    /// A command in the project, as the world's user, in a session of its own with no terminal, and with pipes.
    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> Command {
        // Started in the background, the tests themselves would pass on an ignored Ctrl-C.
        let mut command = Command::new("/usr/bin/env");
        command.args(["--default-signal", "/usr/bin/setsid"]);
        command
            .args(argv)
            .current_dir(&self.project)
            .env_clear()
            .envs(self.env.iter().cloned());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn start(&self, argv: &[impl AsRef<OsStr>]) -> Child {
        self.command(argv).spawn().unwrap()
    }

    /// Feeds `input` to a started command and waits for it.
    pub fn finish(&self, mut child: Child, input: &str) -> Outcome {
        let (group, stdin, input) = (
            Pid::from_raw(child.id() as i32),
            child.stdin.take(),
            input.to_owned(),
        );
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
        std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        let Ok(output) = receiver.recv_timeout(TIME_LIMIT) else {
            let _ = killpg(group, Signal::SIGKILL);
            panic!("still running after {TIME_LIMIT:?}");
        };
        Outcome {
            status: output
                .status
                .code()
                .unwrap_or_else(|| -output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs a script without guard.
    pub fn native(&self, script: &str) -> Outcome {
        self.finish(self.start(&self.program(script)), "")
    }

    /// Runs a script under guard.
    pub fn run(&self, script: &str, options: &[&str]) -> Outcome {
        self.run_program(&self.program(script), options)
    }

    pub fn run_program(&self, program: &[impl AsRef<str>], options: &[&str]) -> Outcome {
        self.finish(self.start(&self.guarded(program, options)), "")
    }

    /// Runs any subcommand of guard.
    pub fn guard(&self, args: &[&str]) -> Outcome {
        self.guard_with_input(args, "")
    }

    pub fn guard_with_input(&self, args: &[&str], input: &str) -> Outcome {
        self.finish(self.start(&self.launched(args)), input)
    }

    /// What `guard check` decides: "allow", "ask" or "deny".
    pub fn verdict(&self, args: &[&str]) -> String {
        let outcome = self.guard(&[&["check", "--json"], args].concat());
        let verdict: Value =
            serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
        verdict["decision"].as_str().unwrap().to_owned()
    }

    pub fn audit(&self) -> Vec<Value> {
        self.text(&self.audit_file)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn denied(&self, tool: &str) -> Vec<Value> {
        self.audit()
            .into_iter()
            .filter(|record| record["tool"] == tool && record["decision"] == "deny")
            .collect()
    }

    /// Checks that the latest run judged something, and neither asked nor denied.
    #[track_caller]
    pub fn assert_quiet(&self) {
        let records: Vec<_> = self
            .audit()
            .into_iter()
            .filter(|record| record["tool"] != "run")
            .collect();
        let loud: Vec<_> = records
            .iter()
            .filter(|record| record["asked"] == true || record["decision"] != "allow")
            .collect();
        assert!(
            !records.is_empty() && loud.is_empty(),
            "asked or denied: {loud:#?}"
        );
    }
}

/// Checks that `script` has its effect without guard and not with it. The script must print "tried".
#[track_caller]
pub fn assert_refused(script: &str, options: &[&str], happened: impl Fn(&World, &Outcome) -> bool) {
    for guarded in [false, true] {
        let world = World::new();
        let outcome = if guarded {
            world.run(script, options)
        } else {
            world.native(script)
        };
        assert!(
            outcome.stdout.contains("tried"),
            "did not start: {outcome:?}"
        );
        assert_eq!(
            happened(&world, &outcome),
            !guarded,
            "guarded: {guarded}\n{script}\n{outcome:?}"
        );
    }
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "not all of {parts:?} in:\n{text}"
    );
}

/// Polls until `condition` gives something.
#[track_caller]
pub fn wait_for<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "timed out");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The first block of code in `language` on a page of the manual.
pub fn code_block<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n"))
        .and_then(|(_, rest)| rest.split("```").next())
        .unwrap()
}
