//! Execs. Guard cannot do one for the caller, so it lets the kernel do it and checks the result before it runs.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use nix::errno::Errno;

use crate::gateway::Decision;
use crate::request::{Caller, Command, Request, Stage};
use crate::supervisor::call::{Call, Outcome, Reply};
use crate::supervisor::caller::fd_cache;
use crate::supervisor::path::resolve::Last;
use crate::supervisor::path::resolved::{Resolved, retrying};
use crate::supervisor::polling;
use crate::sys::fs::{self, Stat};
use crate::sys::memory::PageReader;
use crate::sys::notify::Wake;
use crate::sys::procfs;
use crate::sys::ptrace::{Stop, Tracee};

/// The kernel's limits: on one argument (with the largest pages), on all of them, and on a `#!` line and its nesting.
const LONGEST_ARGUMENT: usize = 32 * 65_536;
const MOST_ARGUMENT_BYTES: usize = 6 << 20;
const HEADER: usize = 256;
const MOST_INTERPRETERS: usize = 5;

/// What the process must look like after the exec.
struct Expected {
    executable: Stat,
    argv: Vec<OsString>,
}

pub fn execve(call: &Call) -> Outcome {
    exec(call, libc::AT_FDCWD, 0, 0)
}

pub fn execveat(call: &Call) -> Outcome {
    const AT_EXECVE_CHECK: i32 = 0x1_0000;
    match call.int(4) {
        // It runs nothing.
        flags if flags & AT_EXECVE_CHECK != 0 => Ok(Reply::Continue),
        flags if flags & !(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) != 0 => {
            Err(Errno::EINVAL)
        }
        flags => exec(call, call.int(0), 1, flags),
    }
}

fn exec(call: &Call, base: RawFd, first: usize, flags: i32) -> Outcome {
    let path = call.path(first)?;
    let last = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 {
        Last::Follow
    } else {
        Last::NoFollow
    };
    let by_descriptor = path.is_empty() && flags & libc::AT_EMPTY_PATH != 0;
    let (file, header) = retrying(|| {
        runnable(
            call,
            if by_descriptor {
                call.locate_descriptor(base)
            } else {
                call.locate(base, &path, last)
            }?,
        )
    })?;

    let argv = call.checked(read_strings(call, call.arg(first + 1)))?;
    call.new_environment.set(Some(call.arg(first + 2)));
    // The name under which an interpreter is told to find the script.
    let script = match (base, path.first()) {
        (libc::AT_FDCWD, _) | (_, Some(b'/')) => path.clone(),
        (_, None) => format!("/dev/fd/{base}").into(),
        (_, Some(_)) => [format!("/dev/fd/{base}/").as_bytes(), &path].concat(),
    };
    let (interpreter, executable) = interpreters(call, *file.existing()?, header)?;
    let expected = match (&interpreter[..], &argv[..]) {
        ([], []) => vec![OsString::new()],
        ([], _) => argv.clone(),
        _ => [
            &interpreter[..],
            &[OsString::from_vec(script.clone())],
            argv.get(1..).unwrap_or_default(),
        ]
        .concat(),
    };

    let supervisor = call.supervisor;
    let is_launch =
        call.tid() == supervisor.processes.agent && !supervisor.launched.load(Ordering::SeqCst);
    let request = Request::Shell(Command {
        argv,
        cwd: call.cwd(),
        invoked_as: Some(OsString::from_vec(script).into()),
        executable: Some(file.path.clone()),
        interpreter,
        stage: if is_launch {
            Stage::Launch
        } else {
            Stage::Exec
        },
        ..Command::default()
    });
    let verdict = call.judge(&request);
    let is_tool_call =
        verdict.is_carrier && !is_launch && supervisor.session.context.policy.profile.is_some();
    if let Err(errno) = call.settle(&request, verdict) {
        return if is_tool_call {
            crate::supervisor::serve::denial::end_with_line(call, errno)
        } else {
            Err(errno)
        };
    }
    // Asked while the calling thread still exists.
    let pid = call.pid();
    match call.seize() {
        Ok(tracee) => verify(
            call,
            tracee,
            &request,
            &Expected {
                executable,
                argv: expected,
            },
        ),
        Err(Errno::EPERM) if call.status()?.number("TracerPid", 10)? != 0 => {
            supervisor.session.records.note(
                pid,
                "exec.unverified",
                "the process is being debugged, so its exec was not verified",
            );
            call.completed(&request, Ok(Reply::Continue))
        }
        Err(Errno::ESRCH) => Err(Errno::ESRCH),
        Err(_) => Err(call.refuse(
            &request,
            "exec.unverifiable",
            "guard may not use ptrace here, so it cannot verify an exec",
        )),
    }
}

/// Fails as the exec would for a file that cannot run, and reads the start of one that can.
fn runnable(call: &Call, file: Resolved) -> nix::Result<(Resolved, Vec<u8>)> {
    match file.existing()?.mode & libc::S_IFMT {
        libc::S_IFREG => call.as_caller(|| file.access(libc::X_OK))?,
        libc::S_IFLNK => return Err(Errno::ELOOP),
        _ => return Err(Errno::EACCES),
    }
    let opened = match file.open(libc::O_RDONLY | libc::O_NONBLOCK) {
        Err(Errno::EACCES) => {
            let reason =
                "the program is not readable, and the kernel would hide its process from guard";
            return Err(call.refuse_route(&file.path.display().to_string(), reason, Errno::EPERM));
        }
        opened => opened?,
    };
    let mut header = vec![0; HEADER];
    let length = nix::unistd::read(&opened, &mut header)?;
    header.truncate(length);
    Ok((file, header))
}

/// The words that the kernel puts before a script's path, and the file that will really run.
fn interpreters(
    call: &Call,
    mut executable: Stat,
    mut header: Vec<u8>,
) -> nix::Result<(Vec<OsString>, Stat)> {
    let mut words = Vec::new();
    for _ in 0..=MOST_INTERPRETERS {
        let line = interpreter_line(&header);
        let Some(program) = line.first() else {
            return Ok((words, executable));
        };
        let file;
        (file, header) = retrying(|| {
            runnable(
                call,
                call.locate(libc::AT_FDCWD, program.as_bytes(), Last::Follow)?,
            )
        })?;
        executable = *file.existing()?;
        words.splice(..0, line);
    }
    Err(Errno::ELOOP)
}

/// The program of a `#!` line, and its one argument if it has any.
fn interpreter_line(header: &[u8]) -> Vec<OsString> {
    let Some(line) = header[..header.len().min(HEADER - 1)].strip_prefix(b"#!") else {
        return Vec::new();
    };
    let line = line
        .split(|byte| b"\n\0".contains(byte))
        .next()
        .unwrap_or_default();
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let trim = |text: &[u8]| -> Vec<u8> {
        let start = text.iter().take_while(|byte| is_blank(byte)).count();
        text[start
            ..text
                .iter()
                .rposition(|byte| !is_blank(byte))
                .map_or(start, |last| last + 1)]
            .to_vec()
    };
    trim(line)
        .splitn(2, is_blank)
        .map(trim)
        .filter(|word| !word.is_empty())
        .map(OsString::from_vec)
        .collect()
}

fn verify(call: &Call, mut tracee: Tracee, request: &Request, expected: &Expected) -> Outcome {
    let (supervisor, Request::Shell(judged)) = (call.supervisor, request) else {
        return Err(Errno::EINVAL);
    };
    // An exec takes as long as many other calls, and those should not wait for it.
    if supervisor.pool.is_crowded() {
        call.step_aside();
    }
    // The kernel would move it to an idle CPU for the exec in any case, and by a slower way.
    let _ = supervisor.listener.resume(call.id(), Wake::Anywhere);
    if supervisor.pool.may_have_spare_cpu() {
        use_the_wait(call, &tracee);
    }
    if tracee.wait() != Stop::NewProgram {
        supervisor
            .session
            .completed(request, call, Err("the exec failed"));
        return Ok(Reply::Sent);
    }
    supervisor.launched.store(true, Ordering::SeqCst);
    call.new_environment.set(None);
    let pid = tracee.tid;
    let argv = split_strings(&procfs::read(pid, "cmdline").unwrap_or_default());
    let cwd = PathBuf::from(procfs::read_link(pid, "cwd").unwrap_or_default());
    let executable =
        procfs::root().and_then(|root| fs::stat_following(root, format!("{pid}/exe").as_str()));
    if argv == expected.argv
        && cwd == judged.cwd
        && executable.is_ok_and(|file| file.is_same_file(&expected.executable))
    {
        supervisor.session.completed(request, call, Ok(()));
        return Ok(Reply::Sent);
    }

    // Another thread changed something, or the kernel chose an interpreter, such as an emulator. Nothing has run yet,
    // so what is really there gets a verdict of its own.
    let executable = procfs::read_link(pid, "exe").ok().map(PathBuf::from);
    let is_known = executable.is_some() && !argv.is_empty();
    let actual = Request::Shell(Command {
        argv,
        cwd,
        invoked_as: executable.clone(),
        executable,
        ..Command::default()
    });
    let verdict = call.judge(&actual);
    // It was killed meanwhile, and `/proc` had nothing true left to say.
    if !tracee.is_held() {
        return Ok(Reply::Sent);
    }
    if is_known
        && verdict.decision == Decision::Allow
        && supervisor.session.settle(&actual, verdict, call).is_ok()
    {
        supervisor.session.completed(&actual, call, Ok(()));
    } else {
        let reason = "the command changed after it was judged, so guard ended it";
        supervisor
            .session
            .refuse(&actual, "exec.changed", reason, call);
        tracee.kill();
    }
    Ok(Reply::Sent)
}

/// For while another CPU does the exec.
fn use_the_wait(call: &Call, tracee: &Tracee) {
    // The first lookup of an entry in `/proc` is slow. The checks need two of these, and the program's first open one.
    for entry in ["cmdline", "exe", "task"] {
        let _ = procfs::stat_entry(call.pid(), entry);
    }
    fd_cache::release_of(call.tid());
    if polling::is_affordable() {
        call.supervisor.exec_poller.poll(|| tracee.has_stopped());
    }
}

/// Reads `argv` or `envp`.
pub fn read_strings(call: &Call, mut address: u64) -> nix::Result<Vec<OsString>> {
    let (mut pointers, mut texts) = (PageReader::new(call.tid()), PageReader::new(call.tid()));
    let (mut strings, mut bytes) = (Vec::new(), 0);
    while address != 0
        && let pointer @ 1.. = pointers.pointer(address)?
    {
        let string = texts.string(pointer, LONGEST_ARGUMENT)?;
        bytes += string.len() + 1 + size_of::<u64>();
        if bytes > MOST_ARGUMENT_BYTES {
            return Err(Errno::E2BIG);
        }
        strings.push(OsString::from_vec(string));
        address = address.wrapping_add(size_of::<u64>() as u64);
    }
    Ok(strings)
}

/// Splits `cmdline` or `environ` of `/proc`.
pub fn split_strings(bytes: &[u8]) -> Vec<OsString> {
    let strings = bytes.split_inclusive(|&byte| byte == 0);
    strings
        .map(|string| OsStr::from_bytes(string.strip_suffix(b"\0").unwrap_or(string)).to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_has_at_most_one_argument() {
        assert_eq!(
            interpreter_line(b"#! \t/usr/bin/env  -S a  b \t\nrest"),
            ["/usr/bin/env", "-S a  b"]
        );
        assert_eq!(interpreter_line(b"#!/bin/sh\r\n"), ["/bin/sh\r"]);
        assert!(interpreter_line(b"#! \n").is_empty() && interpreter_line(b"\x7fELF").is_empty());
    }
}
