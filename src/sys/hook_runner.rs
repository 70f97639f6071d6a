//! Runs the user's own commands outside the filter, as they would run without guard.
//!
//! They are started from threads that have a table of descriptors of their own. A child of any other thread would
//! hold the files that guard is opening for the agent until its exec, and make them "busy" or keep their locks.
//! Nothing that runs on these threads may use a descriptor from elsewhere, so no signal is handled there either.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use parking_lot::RwLock;

use super::ids::Pid;
use super::inherited::Inherited;
use super::process;
use super::procfs::{self, Summary};

/// For each of stdout and stderr.
const MOST_OUTPUT: usize = 1 << 20;

/// A script for a shell's `-c`, and its surroundings.
pub struct Program {
    pub shell: PathBuf,
    pub script: String,
    pub directory: PathBuf,
    pub environment: Vec<(OsString, OsString)>,
    pub timeout: Duration,
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

struct Job {
    program: Arc<Program>,
    input: Arc<str>,
    is_abandoned: Arc<AtomicBool>,
}

type Order = (Job, mpsc::Sender<io::Result<Finished>>);

pub struct Runner {
    orders: mpsc::Sender<Order>,
    is_abandoned: Arc<AtomicBool>,
    /// Shared by all programs that are running.
    running: RwLock<()>,
}

impl Runner {
    /// Call it before the agent starts.
    pub fn start() -> io::Result<Self> {
        let inherited = Inherited::get()?;
        let blocked = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let (orders, jobs) = mpsc::channel();
        let started = std::thread::Builder::new().spawn(move || serve(&jobs, inherited));
        blocked.thread_set_mask()?;
        started.map(|_| Self {
            orders,
            is_abandoned: Arc::default(),
            running: RwLock::default(),
        })
    }

    /// Runs `program` to its end. Past its time limit, or a megabyte of output, it is killed with all that it started.
    pub fn run(&self, program: &Arc<Program>, input: &Arc<str>) -> io::Result<Finished> {
        let ((reply, outcome), _running) = (mpsc::channel(), self.running.read());
        let job = Job {
            program: program.clone(),
            input: input.clone(),
            is_abandoned: self.is_abandoned.clone(),
        };
        let _ = self.orders.send((job, reply));
        outcome
            .recv()
            .unwrap_or_else(|_| Err(io::Error::other("no thread could be started for it")))
    }

    /// Kills the programs that are running now, and waits until they are gone.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::SeqCst);
        let _alone = self.running.write();
        self.is_abandoned.store(false, Ordering::SeqCst);
    }
}

fn serve(jobs: &mpsc::Receiver<Order>, inherited: Inherited) {
    // SAFETY: this closes only the thread's own copies, and the module uses no descriptor from elsewhere.
    if unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        )
    } != 0
    {
        return;
    }
    for (job, reply) in jobs {
        // Guard's other threads wait only for their own children, so none takes this one's status.
        let _ = std::thread::Builder::new()
            .spawn(move || reply.send(with_statuses(|| run(&job, inherited))));
    }
}

/// While `SIGCHLD` is ignored the kernel discards statuses. Guard can have inherited that, and handles the signal
/// only once the agent has inherited it too; until then programs run one at a time.
fn with_statuses<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut present: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: with no new action, this only fills in `present`.
    unsafe { libc::sigaction(libc::SIGCHLD, std::ptr::null(), &mut present) };
    if present.sa_sigaction != libc::SIG_IGN {
        return action();
    }
    // SAFETY: no handler is installed.
    let set = |disposition| unsafe { libc::signal(libc::SIGCHLD, disposition) };
    set(libc::SIG_DFL);
    let result = action();
    set(libc::SIG_IGN);
    result
}

fn run(job: &Job, inherited: Inherited) -> io::Result<Finished> {
    let (mut command, program) = (Command::new(&job.program.shell), &job.program);
    command
        .arg("-c")
        .arg(&program.script)
        .current_dir(&program.directory);
    command
        .env_clear()
        .envs(program.environment.iter().cloned());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let prepare = move || {
        // Away from the terminal, which is the agent's, and from its Ctrl-C.
        nix::unistd::setsid()?;
        // So that at a time-out even its daemons are still its descendants.
        prctl::set_child_subreaper(true)?;
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        inherited.restore()
    };
    // SAFETY: `prepare` makes only system calls, which are safe after a fork.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
    let output = converse(&mut child, job).inspect_err(|_| kill_tree(Pid(child.id())));
    let status = child.wait();
    let [stdout, stderr] = output?;
    Ok(Finished {
        status: status?,
        stdout,
        stderr,
    })
}

/// Feeds the child and reads from it until it exits. What it leaves in the background may keep the pipes.
fn converse(child: &mut Child, job: &Job) -> io::Result<[Vec<u8>; 2]> {
    const LOOK_AGAIN_MS: u8 = 100;
    let (mut input, timeout) = (job.input.as_bytes(), job.program.timeout);
    let (deadline, exit) = (
        Instant::now() + timeout,
        process::pidfd_open(Pid(child.id()), 0)?,
    );
    let mut stdin = nonblocking(child.stdin.take())?;
    let mut pipes = [
        nonblocking(child.stdout.take())?,
        nonblocking(child.stderr.take())?,
    ];
    let mut outputs = [Vec::new(), Vec::new()];
    loop {
        let mut fds = vec![PollFd::new(exit.as_fd(), PollFlags::POLLIN)];
        fds.extend(
            stdin
                .iter()
                .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLOUT)),
        );
        fds.extend(
            pipes
                .iter()
                .flatten()
                .map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)),
        );
        match poll(&mut fds, LOOK_AGAIN_MS) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let has_exited = fds[0].any() == Some(true);

        match stdin.as_mut().map(|pipe| pipe.write(input)) {
            Some(Ok(written)) if written < input.len() => input = &input[written..],
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            // It has all of its input, or wants no more.
            _ => stdin = None,
        }
        for (pipe, output) in pipes.iter_mut().zip(&mut outputs) {
            let room = (MOST_OUTPUT + 1 - output.len()) as u64;
            pipe.take_if(|pipe| pipe.take(room).read_to_end(output).is_ok());
            if output.len() > MOST_OUTPUT {
                return Err(io::Error::other("it wrote more than 1 MB of output"));
            }
        }
        if has_exited {
            return Ok(outputs);
        }
        if job.is_abandoned.load(Ordering::SeqCst) {
            return Err(io::Error::other("the run ended before it did"));
        }
        if Instant::now() >= deadline {
            return Err(io::Error::other(format!(
                "it timed out after {} s",
                timeout.as_secs_f64()
            )));
        }
    }
}

fn nonblocking(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Option<File>> {
    let Some(pipe) = pipe.map(|pipe| File::from(pipe.into())) else {
        return Ok(None);
    };
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(Some(pipe))
}

/// `root` is a subreaper and leads its group, so each round hands it the next generation.
fn kill_tree(root: Pid) {
    const PATIENCE: Duration = Duration::from_secs(2);
    let is_live_child = |Pid(pid): &Pid| {
        // This thread has closed its copy of the descriptors that `Summary::of` reads through.
        let text = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        Summary::parse(&String::from_utf8_lossy(&text))
            .is_some_and(|found| found.parent == root && !found.is_zombie)
    };
    let start = Instant::now();
    let _ = process::kill_group(root, libc::SIGSTOP);
    // A child that dies during a round may hand over children that the round has passed, so it takes two clean ones.
    let mut clean_rounds = 0;
    while clean_rounds < 2 && start.elapsed() < PATIENCE {
        let children = procfs::processes().filter(is_live_child);
        let killed = children
            .filter(|&pid| process::kill(pid, libc::SIGKILL).is_ok())
            .count();
        clean_rounds = if killed == 0 { clean_rounds + 1 } else { 0 };
        std::thread::sleep(Duration::from_millis(1));
    }
    let _ = process::kill_group(root, libc::SIGKILL);
}
