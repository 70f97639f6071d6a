//! A command on a pty, as a person would see it.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::pty::{posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{Termios, tcgetattr};
use nix::unistd::Pid;

use crate::support::World;

/// More than the pause that guard wants before a key.
const PAUSE: Duration = Duration::from_millis(600);

pub struct Terminal {
    master: Option<File>,
    slave: File,
    child: Child,
    modes: Termios,
    emulator: vt100::Parser,
    bytes: Vec<u8>,
}

impl Terminal {
    /// Runs a script under guard.
    pub fn run(world: &World, script: &str, options: &[&str]) -> Self {
        Self::start(world, &world.guarded(&world.program(script), options), "")
    }

    /// Runs a line of a shell with job control, in which `$RUN` runs `script` under guard.
    pub fn shell(world: &World, script: &str, line: &str) -> Self {
        let run = world.guarded(&world.program(script), &[]).join(" ");
        Self::start(
            world,
            &[
                "bash".into(),
                "-mc".into(),
                line.replace("$RUN", &run) + "\nexit",
            ],
            "",
        )
    }

    pub fn start(world: &World, argv: &[String], typed_ahead: &str) -> Self {
        let master =
            posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)
                .unwrap();
        unlockpt(&master).unwrap();
        let name = ptsname_r(&master).unwrap();
        let slave = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(name)
            .unwrap();
        fchown(&slave, world.user, None).unwrap();
        set_size(&slave, 24, 80);
        let mut master = File::from(OwnedFd::from(master));
        master.write_all(typed_ahead.as_bytes()).unwrap();
        let (modes, stream) = (tcgetattr(&slave).unwrap(), || slave.try_clone().unwrap());
        let mut command = world.command(&[&["--ctty".to_owned()], argv].concat());
        let child = command
            .stdin(stream())
            .stdout(stream())
            .stderr(stream())
            .spawn()
            .unwrap();
        let emulator = vt100::Parser::new(cells(24), cells(80), 1000);
        Self {
            master: Some(master),
            slave,
            child,
            modes,
            emulator,
            bytes: Vec::new(),
        }
    }

    fn read(&mut self) {
        let mut chunk = vec![0; 1 << 16];
        while let Some(length @ 1..) = self
            .master
            .as_ref()
            .and_then(|mut master| master.read(&mut chunk).ok())
        {
            self.emulator.process(&chunk[..length]);
            self.bytes.extend(&chunk[..length]);
        }
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    pub fn text(&self) -> String {
        self.screen().contents()
    }

    /// The screen and all that has scrolled off it.
    pub fn history(&self) -> Vec<String> {
        let mut screen = self.screen().clone();
        let mut lines = Vec::new();
        for back in (1..=screen.scrollback_len()).rev() {
            screen.set_scrollback(back);
            lines.extend(screen.rows(0, u16::MAX).next());
        }
        lines
            .into_iter()
            .chain(self.text().lines().map(String::from))
            .collect()
    }

    /// All bytes so far.
    pub fn seen(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn until(&mut self, mut condition: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        self.read();
        while !condition(self) {
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "timed out at this screen:\n{}",
                self.text()
            );
            sleep(Duration::from_millis(10));
            self.read();
        }
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        self.until(|terminal| terminal.text().contains(text));
    }

    #[track_caller]
    pub fn expect_question(&mut self) {
        self.expect("[s]");
    }

    pub fn send(&mut self, keys: impl AsRef<[u8]>) {
        let mut rest = keys.as_ref();
        self.until(|terminal| {
            while let Ok(length @ 1..) = terminal.master.as_ref().unwrap().write(rest) {
                rest = &rest[length..];
            }
            rest.is_empty()
        });
    }

    pub fn pause(&mut self) {
        sleep(PAUSE);
        self.read();
    }

    /// Presses a key until it counts: on a busy machine, guard's pause may begin later than the
    /// test's.
    #[track_caller]
    pub fn answer(&mut self, key: &str) {
        self.expect_question();
        loop {
            self.pause();
            let before = self.text();
            self.send(key);
            self.until(|terminal| terminal.text() != before);
            if !self.text().contains("Pause for") {
                return;
            }
        }
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.emulator.set_size(cells(rows), cells(columns));
        set_size(&self.slave, rows, columns);
    }

    pub fn has_its_first_modes(&self) -> bool {
        tcgetattr(&self.slave).unwrap() == self.modes
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn hang_up(&mut self) {
        self.master = None;
    }

    /// Waits for the exit status, or minus the signal, and checks that the terminal is as it was.
    #[track_caller]
    pub fn end(&mut self) -> i32 {
        self.until(|terminal| terminal.child.try_wait().unwrap().is_some());
        self.read();
        assert!(self.master.is_none() || self.has_its_first_modes());
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| -status.signal().unwrap())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

/// In one step, which `stty` takes two for.
fn set_size(slave: &File, rows: u16, columns: u16) {
    let script = format!(
        "import fcntl, struct, termios; fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack('4H', {rows}, {columns}, 0, 0))"
    );
    let mut python = Command::new("/usr/bin/python3");
    assert!(
        python
            .args(["-ISc", &script])
            .stdin(slave.try_clone().unwrap())
            .status()
            .unwrap()
            .success()
    );
}
