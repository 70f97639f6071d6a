//! The ways in which a trapped call can end.

use std::os::fd::OwnedFd;

use nix::errno::Errno;

use crate::session::Denial;

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type Outcome = Result<Reply>;

pub enum Reply {
    /// Guard did the call, and this is its result.
    Value(i64),
    /// Guard did the call, and its result is a copy of this descriptor.
    Descriptor { fd: OwnedFd, close_on_exec: bool },
    /// The kernel does the call. Never for a verdict that rests on something that the caller can
    /// still change.
    Continue,
    /// The handler has answered by itself.
    Sent,
}

impl Reply {
    pub const DONE: Self = Self::Value(0);
}

/// Why a handler did not carry its call out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The call fails as it would without guard.
    Errno(Errno),
    /// The request was denied. The denial is on record already.
    Denied(Denial),
    /// Guard cannot judge or make such a call, so it fails in every mode.
    Unsupported {
        /// What the user is told was refused, if the syscall's name does not say enough.
        what: Option<String>,
        reason: &'static str,
        errno: Errno,
    },
    /// The call succeeds, and there is nothing to do for that.
    NoEffect,
    /// What was resolved may have changed since, so the handler starts over.
    Stale,
    /// The call had blocked when a signal came for its thread. The kernel restarts it or fails it
    /// with `EINTR`, as the signal's handler asks.
    Interrupted,
    /// The calling thread has died, so what was read by its id may be another's.
    CallerGone,
}

impl Error {
    pub fn unsupported(reason: &'static str, errno: Errno) -> Self {
        Self::Unsupported {
            what: None,
            reason,
            errno,
        }
    }

    /// The same, under another name than the syscall's.
    pub fn unsupported_as(what: impl ToString, reason: &'static str, errno: Errno) -> Self {
        Self::Unsupported {
            what: Some(what.to_string()),
            reason,
            errno,
        }
    }

    /// What the caller finds in `errno`.
    pub fn errno(&self) -> Errno {
        match *self {
            Self::Errno(errno)
            | Self::Unsupported { errno, .. }
            | Self::Denied(Denial { errno, .. }) => errno,
            Self::NoEffect => Errno::from_raw(0),
            Self::Stale => Errno::EAGAIN,
            Self::Interrupted => Errno::EINTR,
            Self::CallerGone => Errno::ESRCH,
        }
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Errno(errno)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Errno(error.try_into().unwrap_or(Errno::EIO))
    }
}

/// Repeats `attempt` while it fails with [`Error::Stale`], but not for ever.
pub fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut results = (0..1000).map(|_| attempt());
    results
        .find(|result| !matches!(result, Err(Error::Stale)))
        .unwrap_or(Err(Error::Stale))
}
