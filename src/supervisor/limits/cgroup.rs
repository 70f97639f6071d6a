//! A cgroup for the run, below one that is delegated to guard. Only version 2 can be delegated.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::debug::OrLog;
use crate::policy::Limits;
use crate::sys::ids::Pid;

const ROOT: &str = "/sys/fs/cgroup";
const CONTROLLERS: [&str; 2] = ["memory", "pids"];
/// The tracer refuses a fork first, and says why. The kernel's limit is for those that it misses.
const SPARE_PROCESSES: usize = 64;

/// Removed again when it is dropped.
pub struct Cgroup {
    /// The cgroup that guard was started in.
    pub parent: PathBuf,
    run: PathBuf,
    /// Where guard has moved itself, if it had to.
    own: Option<PathBuf>,
}

impl Cgroup {
    /// Call it before guard has a child. The error says why there is none.
    pub fn create(limits: &Limits) -> io::Result<Self> {
        let parent = delegated()?;
        let mut cgroup = Self {
            run: parent.join(format!("guard-{}-run", Pid::own().0)),
            own: None,
            parent,
        };
        if !lists_controllers(&cgroup.parent.join("cgroup.subtree_control")) {
            cgroup.enable_controllers()?;
        }
        fs::create_dir(&cgroup.run)?;
        cgroup.set("pids.max", limits.most_processes() + SPARE_PROCESSES)?;
        if let Some(bytes) = limits.memory_bytes() {
            cgroup.set("memory.max", bytes)?;
            // A kernel without swap has no such file.
            cgroup.set("memory.swap.max", 0).or_log();
        }
        Ok(cgroup)
    }

    /// A cgroup can give its children controllers only while it holds no process itself.
    fn enable_controllers(&mut self) -> io::Result<()> {
        let members = fs::read_to_string(self.parent.join("cgroup.procs"))?;
        if members.lines().count() > 1 {
            return Err(io::Error::other("guard shares its cgroup with others"));
        }
        let own = self.parent.join(format!("guard-{}", Pid::own().0));
        fs::create_dir(&own)?;
        move_to(self.own.insert(own), Pid::own())?;
        self.switch_controllers('+')
    }

    fn switch_controllers(&self, sign: char) -> io::Result<()> {
        let words = CONTROLLERS.map(|name| format!("{sign}{name}"));
        fs::write(self.parent.join("cgroup.subtree_control"), words.join(" "))
    }

    fn set(&self, name: &str, value: impl ToString) -> io::Result<()> {
        fs::write(self.run.join(name), value.to_string())
    }

    pub fn add(&self, pid: Pid) -> io::Result<()> {
        move_to(&self.run, pid)
    }

    /// How many processes the kernel has killed for want of memory.
    pub fn memory_kills(&self) -> u64 {
        let events = fs::read_to_string(self.run.join("memory.events")).unwrap_or_default();
        let count = events.lines().find_map(|it| it.strip_prefix("oom_kill "));
        count.and_then(|count| count.parse().ok()).unwrap_or(0)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(&self.run).or_log();
        if let Some(own) = &self.own {
            self.switch_controllers('-')
                .and_then(|()| move_to(&self.parent, Pid::own()))
                .and_then(|()| fs::remove_dir(own))
                .or_log();
        }
    }
}

/// Guard's cgroup, if it has the controllers and guard may change it.
fn delegated() -> io::Result<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    let path = memberships.lines().find_map(|it| it.strip_prefix("0::/"));
    let directory = path.map(|path| Path::new(ROOT).join(path));
    let directory = directory
        .filter(|directory| lists_controllers(&directory.join("cgroup.controllers")))
        .ok_or_else(|| io::Error::other("no cgroup v2 with the memory and pids controllers"))?;
    let control = directory.join("cgroup.subtree_control");
    match fs::File::options().write(true).open(control) {
        Ok(_) => Ok(directory),
        Err(_) => Err(io::Error::new(
            ErrorKind::PermissionDenied,
            "guard's cgroup is not delegated",
        )),
    }
}

fn lists_controllers(file: &Path) -> bool {
    let names = fs::read_to_string(file).unwrap_or_default();
    let is_listed = |wanted| names.split_whitespace().any(|name| name == wanted);
    CONTROLLERS.into_iter().all(is_listed)
}

fn move_to(cgroup: &Path, pid: Pid) -> io::Result<()> {
    fs::write(cgroup.join("cgroup.procs"), pid.0.to_string())
}
