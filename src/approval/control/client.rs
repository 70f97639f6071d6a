//! Talks to a live run, for `guard pending`, `approve`, `deny` and `mode`.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};

use super::protocol::{self, Call, Reply};
use crate::approval::details::Details;
use crate::debug::OrLog;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Client(BufReader<UnixStream>);

impl Client {
    /// Connects to the run in `directory`. Returns `None` if that run has ended.
    pub fn connect(directory: &Path) -> anyhow::Result<Option<Self>> {
        match super::address::at_socket(directory, |path| UnixStream::connect(path)) {
            Ok(stream) => {
                stream.set_read_timeout(Some(PATIENCE))?;
                Ok(Some(Self(BufReader::new(stream))))
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::ConnectionRefused
                ) =>
            {
                Ok(None)
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("the control socket is only for the run's own user, from outside any run")
            }
            Err(error) => Err(error).context("cannot reach the control socket"),
        }
    }

    /// Asks to be told of each question, and returns the connection, which no longer blocks.
    pub fn watch(mut self) -> anyhow::Result<BufReader<UnixStream>> {
        let stream = self.0.get_mut();
        stream
            .write_all(protocol::line(&Call::Watch {}).as_bytes())
            .or_log();
        stream.set_nonblocking(true)?;
        Ok(self.0)
    }

    /// Returns the questions that came before the reply, and the reply, unless that is an error.
    pub fn call(&mut self, call: &Call) -> anyhow::Result<(Vec<Details>, Reply)> {
        // A run that refuses this client has said why, and may have hung up already.
        self.0
            .get_mut()
            .write_all(protocol::line(call).as_bytes())
            .or_log();
        let mut questions = Vec::new();
        for line in (&mut self.0).lines() {
            let line = match line {
                Ok(line) => line,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    bail!("no reply; if it is stopped, use `fg`")
                }
                Err(_) => break,
            };
            match serde_json::from_str(&line) {
                Ok(Reply {
                    error: Some(error), ..
                }) => bail!(error),
                Ok(reply) => return Ok((questions, reply)),
                Err(_) => questions.push(
                    serde_json::from_str(&line)
                        .context("it speaks another version of the protocol")?,
                ),
            }
        }
        bail!("the run has ended")
    }
}
