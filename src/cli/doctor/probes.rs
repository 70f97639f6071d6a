//! Real calls. Guard runs itself as the agent, once with a rule that allows a call and once with
//! one that denies it.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, bail};
use clap::ValueEnum;
use nix::poll::{PollFd, PollFlags, poll};

use super::check::{Check, Status};
use crate::sys::ids::Pid;
use crate::sys::process;

const TIME_LIMIT_MS: u16 = 30_000;
/// The probe's status when its call was refused.
const REFUSED: u8 = 3;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Exec,
    Read,
    Write,
    Mkdir,
    Connect,
    Datagram,
    Unix,
    Signal,
}

/// Make one call, for `guard doctor`
#[derive(clap::Args)]
pub struct ProbeArgs {
    kind: Kind,
    target: String,
}

pub fn probe(ProbeArgs { kind, target }: ProbeArgs) -> anyhow::Result<ExitCode> {
    let tried = match kind {
        Kind::Exec => Command::new(target).arg("--version").status().map(drop),
        Kind::Read => std::fs::read(target).map(drop),
        Kind::Write => std::fs::write(target, "changed"),
        Kind::Mkdir => std::fs::create_dir(target),
        Kind::Connect => TcpStream::connect(target).map(drop),
        Kind::Datagram => UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?
            .send_to(b"probe", target)
            .map(drop),
        Kind::Unix => UnixStream::connect(target).map(drop),
        Kind::Signal => process::kill(Pid(target.parse()?), libc::SIGCONT).map_err(io::Error::from),
    };
    match tried {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(REFUSED.into()),
        tried => Ok(tried.map(|()| ExitCode::SUCCESS)?),
    }
}

/// A directory with no policy in it, and servers that are outside each run.
struct Fixture {
    guard: PathBuf,
    directory: tempfile::TempDir,
    tcp: io::Result<TcpListener>,
    udp: io::Result<UdpSocket>,
    _unix: UnixListener,
}

pub fn all() -> anyhow::Result<Vec<Check>> {
    let directory = tempfile::tempdir().or_else(|_| tempfile::tempdir_in("/dev/shm"));
    let directory =
        directory.context("cannot make a temporary directory; set TMPDIR to a writable one")?;
    std::fs::write(directory.path().join("file"), "content")?;
    let fixture = Fixture {
        guard: std::env::current_exe()?,
        tcp: TcpListener::bind((Ipv4Addr::LOCALHOST, 0)),
        udp: UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)),
        _unix: UnixListener::bind(directory.path().join("socket"))?,
        directory,
    };
    let mut checks = Vec::new();
    for &kind in Kind::value_variants() {
        checks.push(fixture.check(kind));
        // Every other probe starts with an exec, and would only say the same.
        if checks[0].status == Status::Failed {
            break;
        }
    }
    Ok(checks)
}

impl Fixture {
    fn check(&self, kind: Kind) -> Check {
        let directory = self.directory.path().canonicalize().unwrap_or_default();
        let file = |name| directory.join(name).display().to_string();
        let program = self.guard.file_name().unwrap_or_default().display();
        let (name, probe) = match kind {
            Kind::Exec => (
                "exec",
                Some((
                    format!("shell({program} --version)"),
                    self.guard.display().to_string(),
                )),
            ),
            Kind::Read => ("read", Some(("read(file)".into(), file("file")))),
            Kind::Write => ("write", Some(("edit(file)".into(), file("file")))),
            Kind::Mkdir => ("mkdir", Some(("edit(directory)".into(), file("directory")))),
            Kind::Connect => ("connect", peer(&self.tcp, TcpListener::local_addr)),
            Kind::Datagram => ("datagram", peer(&self.udp, UdpSocket::local_addr)),
            Kind::Unix => (
                "Unix socket",
                Some((format!("egress(unix:{})", file("socket")), file("socket"))),
            ),
            Kind::Signal => (
                "signal",
                Some(("signal".into(), std::process::id().to_string())),
            ),
        };
        let Some((rule, target)) = probe else {
            return Check::limited(
                name,
                "not tried: there is no loopback",
                "none",
                "ip link set lo up",
            );
        };
        let denied = self.expect(kind, &target, ["--deny", &rule], REFUSED.into());
        match denied.and_then(|()| self.expect(kind, &target, ["--allow", &rule], 0)) {
            Ok(()) => Check::ok(name, "refused when denied, carried out when allowed"),
            Err(error) => Check::failed(
                name,
                format_args!("{error:#}"),
                "calls of this kind fail under guard",
                "let guard use seccomp with its ioctls, ptrace, pidfd_open and openat2, \
                 and keep kernel.yama.ptrace_scope at 0 or 1",
            ),
        }
    }

    fn expect(&self, kind: Kind, target: &str, rule: [&str; 2], status: i32) -> anyhow::Result<()> {
        let directory = self.directory.path();
        let mut child = Command::new(&self.guard)
            .args("run --quiet --ask-via none --mode headless --workspace .".split(' '))
            .args(rule)
            .args([Path::new("--"), &self.guard])
            .args([
                "probe",
                kind.to_possible_value()
                    .context("no such probe")?
                    .get_name(),
                target,
            ])
            .current_dir(directory)
            .envs([
                ("XDG_CONFIG_HOME", directory.join("config")),
                ("XDG_STATE_HOME", directory.join("state")),
            ])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;
        let ended = process::pidfd_open(Pid(child.id()), 0)?;
        if poll(
            &mut [PollFd::new(ended.as_fd(), PollFlags::POLLIN)],
            TIME_LIMIT_MS,
        )? == 0
        {
            child.kill()?;
            child.wait()?;
            bail!("no answer came back in {} seconds", TIME_LIMIT_MS / 1000);
        }
        let output = child.wait_with_output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        match (output.status.code(), complaint.lines().next()) {
            (code, _) if code == Some(status) => Ok(()),
            (Some(0), _) => bail!("a denied call went through"),
            (_, Some(line)) => bail!("{}", line.trim_start_matches("guard: ")),
            (_, None) => bail!("the trial run ended with {}", output.status),
        }
    }
}

/// The rule and the target for a probe of `server`, if there is one.
fn peer<S>(
    server: &io::Result<S>,
    address_of: fn(&S) -> io::Result<SocketAddr>,
) -> Option<(String, String)> {
    let address = address_of(server.as_ref().ok()?).ok()?;
    Some((format!("egress({address})"), address.to_string()))
}
