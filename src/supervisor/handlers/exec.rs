//! Execs. Guard cannot do one for the caller, so it lets the kernel do it and checks the result before it runs.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::errno::Errno;

use super::exec_check::Exec;
use crate::debug::OrLog;
use crate::request::{Caller, Command, Request, Stage};
use crate::supervisor::call::Call;
use crate::supervisor::caller::stderr;
use crate::supervisor::path::{Last, Resolved};
use crate::supervisor::serve::{Error, Outcome, Reply, Result, retrying};
use crate::sys::fs::Stat;
use crate::sys::notify::Wake;

/// The kernel's limits on a `#!` line, and on their nesting.
const HEADER: usize = 256;
const MOST_INTERPRETERS: usize = 5;

pub fn execve(call: &Call) -> Outcome {
    exec(call, libc::AT_FDCWD, 0, 0)
}

pub fn execveat(call: &Call) -> Outcome {
    const AT_EXECVE_CHECK: i32 = 0x1_0000;
    match call.int(4) {
        // It runs nothing.
        flags if flags & AT_EXECVE_CHECK != 0 => Ok(Reply::Continue),
        flags if flags & !(libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW) != 0 => {
            Err(Errno::EINVAL.into())
        }
        flags => exec(call, call.int(0), 1, flags),
    }
}

fn exec(call: &Call, base: RawFd, first: usize, flags: i32) -> Outcome {
    // 1. Find the file, and work out what the kernel will make of it and its arguments.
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
                call.resolve.descriptor(base)
            } else {
                call.resolve.path(base, &path, last)
            }?,
        )
    })?;

    let argv = call.memory.read_strings(call.arg(first + 1))?;
    call.caller.new_environment.set(Some(call.arg(first + 2)));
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

    // 2. Have that judged.
    let cwd = call.caller.cwd();
    let is_launch = call.caller.callers.processes.is_launch(call.caller.tid);
    let request = Request::Shell(Command {
        argv,
        cwd: cwd.clone(),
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
    if let Some(lines) = call.door.untold_for(&request)
        && stderr::tell_before_exec(call.caller, lines)?
    {
        return Ok(Reply::Sent);
    }
    call.decide(&request)?;
    if let Some(line) = call.door.offer_secrets(&request).map_err(Error::Denied)? {
        stderr::remark(call.caller, &line);
    }
    if call.pending.has_waited() {
        call.pending.check_alive()?;
    }
    // 3. Let the kernel do the exec. It reads the path and the arguments again, and another thread
    //    may have changed them, or the files, since the verdict. So the tracer has the result
    //    checked before the new program's first instruction.
    let tracer = &call.pending.server.tracer;
    match tracer.adopt(call.caller.tid) {
        Ok(()) => {}
        Err(Errno::EPERM) if call.caller.status()?.number("TracerPid", 10)? != 0 => {
            call.door.note(
                "exec.unverified",
                "the process is being debugged, so its exec was not verified",
            );
            call.caller.callers.processes.note_launched();
            return call.completed(&request, Ok(Reply::Continue));
        }
        Err(_) => {
            return Err(call.refuse(
                &request,
                "exec.unverifiable",
                "guard may not use ptrace here, so it cannot verify an exec",
            ));
        }
    }
    let exec = Exec {
        session: call.door.session(),
        processes: call.caller.callers.processes.clone(),
        pid: call.caller.process(),
        request,
        file: file.file(),
        executable,
        argv: expected,
        cwd,
    };
    tracer.expect_exec(call.caller.tid, move |process| exec.verify(process));
    // The kernel would move it to an idle CPU for the exec in any case, and by a slower way.
    call.pending.resume_on(Wake::Anywhere).or_log();
    Ok(Reply::Sent)
}

/// Fails as the exec would for a file that cannot run, and reads the start of one that can.
fn runnable(call: &Call, file: Resolved) -> Result<(Resolved, Vec<u8>)> {
    match file.existing()?.mode & libc::S_IFMT {
        libc::S_IFREG => call.caller.with_rights(|| file.access(libc::X_OK))?,
        libc::S_IFLNK => return Err(Errno::ELOOP.into()),
        _ => return Err(Errno::EACCES.into()),
    }
    let opened = match file.open(libc::O_RDONLY | libc::O_NONBLOCK) {
        Err(Error::Errno(Errno::EACCES)) => {
            let reason =
                "the program is not readable, and the kernel would hide its process from guard";
            return Err(Error::unsupported_as(
                file.path.display(),
                reason,
                Errno::EPERM,
            ));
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
) -> Result<(Vec<OsString>, Stat)> {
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
                call.resolve
                    .path(libc::AT_FDCWD, program.as_bytes(), Last::Follow)?,
            )
        })?;
        executable = *file.existing()?;
        words.splice(..0, line);
    }
    Err(Errno::ELOOP.into())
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
