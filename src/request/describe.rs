//! A request in one line, for people. The text is the agent's: mask and escape it before it is
//! shown.

use std::fmt::{self, Display, Formatter};
use std::net::IpAddr;

use super::{Command, Destination, Edit, Op, Peer, Request, Traffic};
use crate::secrets;

impl Request {
    /// In one line, with its secrets masked. It still has to be escaped.
    pub(crate) fn masked(&self) -> String {
        match self {
            Self::Shell(command) => command.masked(),
            _ => secrets::mask(&self.to_string()).into_owned(),
        }
    }
}

impl Command {
    /// Masked before it is quoted, since only its words show where a secret ends.
    pub(crate) fn masked(&self) -> String {
        let words: Vec<_> = self
            .argv
            .iter()
            .map(|word| word.to_string_lossy())
            .collect();
        let argv = secrets::mask_words(&words)
            .into_iter()
            .map(Into::into)
            .collect();
        Self {
            argv,
            computed: self.computed.clone(),
            ..Self::default()
        }
        .to_string()
    }
}

impl Display for Request {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Shell(command) => command.fmt(out),
            Self::Edit(edit) => edit.fmt(out),
            Self::Read(file) => write!(out, "read {}", file.path.display()),
            Self::Egress(destination @ Destination::Listen(_)) => destination.fmt(out),
            Self::Egress(Destination::Internet(peer)) => match &peer.traffic {
                Traffic::Unread => write!(out, "connect to {peer}"),
                Traffic::Encrypted => write!(out, "connect to {peer} without inspection"),
                Traffic::NotHttp => {
                    write!(out, "connect to {peer} with another protocol than HTTP")
                }
                Traffic::Http(http) => write!(out, "{} {peer}{}", http.method, http.path),
            },
            Self::Egress(destination) => write!(out, "connect to {destination}"),
            Self::Container(request) => request.fmt(out),
            Self::Signal(signal) => {
                write!(
                    out,
                    "send signal {} to {} (pid {})",
                    signal.number, signal.target.name, signal.target.pid
                )
            }
        }
    }
}

impl Display for Command {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (position, word) in self.argv.iter().enumerate() {
            let (word, gap) = (word.to_string_lossy(), if position == 0 { "" } else { " " });
            let is_plain = !word.is_empty()
                && word
                    .chars()
                    .all(|c| c.is_alphanumeric() || "%+,-./:=@^_~".contains(c));
            if is_plain || self.computed.contains(&position) {
                write!(out, "{gap}{word}")?;
            } else {
                write!(out, "{gap}'{}'", word.replace('\'', r"'\''"))?;
            }
        }
        Ok(())
    }
}

impl Display for Edit {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let verb = match self.op {
            Op::Create | Op::Mknod | Op::Mkdev | Op::Bind | Op::Symlink | Op::Mkdir => "create",
            Op::Write | Op::Truncate => "write",
            Op::Unlink | Op::Rmdir => "remove",
            Op::Rename => "rename",
            Op::Exchange => "exchange",
            Op::Link => "link",
            Op::Chmod => "change the mode of",
            Op::Chown => "change the owner of",
            Op::Utimes => "change the times of",
            Op::Xattr => "change the attributes of",
        };
        match &self.source {
            Some(source) => write!(
                out,
                "{verb} {} to {}",
                source.path.display(),
                self.file.path.display()
            ),
            None => write!(out, "{verb} {}", self.file.path.display()),
        }
    }
}

impl Display for Destination {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Internet(peer) => peer.fmt(out),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
            Self::Listen(port) => write!(out, "listen:{port}"),
        }
    }
}

impl Display for Peer {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match (&self.host, self.address) {
            (Some(host), _) => host.fmt(out)?,
            (None, Some(IpAddr::V6(address))) if self.port.is_some() => write!(out, "[{address}]")?,
            (None, Some(address)) => address.fmt(out)?,
            (None, None) => out.write_str("an unknown host")?,
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}
