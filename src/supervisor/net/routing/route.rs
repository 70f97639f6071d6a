//! Where guard makes a connect or a send go.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use nix::errno::Errno;
use parking_lot::Mutex;

use crate::debug::OrLog;
use crate::request::Request;
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::sockets::Socket;
use crate::supervisor::serve::{Error, Result};

/// An address that may be used.
pub struct Route {
    pub address: Vec<u8>,
    /// What was allowed, unless nothing had to be judged.
    pub request: Option<Request>,
    /// It leads to a Unix socket that the run itself has bound.
    pub is_own: bool,
    /// The socket file that `address` goes by.
    pub _pinned: Option<OwnedFd>,
    /// `address` is guard's, which connects to the server itself.
    pub server_failure: Option<Arc<ServerFailure>>,
}

impl Route {
    pub fn to(address: Vec<u8>) -> Self {
        Self {
            address,
            request: None,
            is_own: false,
            _pinned: None,
            server_failure: None,
        }
    }

    /// Tells the hooks how it went, and passes the result on.
    pub fn completed<T>(&self, call: &SocketCall, result: Result<T>) -> Result<T> {
        let result = match self
            .server_failure
            .as_ref()
            .and_then(|failure| failure.take())
        {
            Some(errno) if !matches!(result, Err(Error::Errno(Errno::EINPROGRESS))) => {
                Err(errno.into())
            }
            _ => result,
        };
        if let Some(request) = &self.request {
            let outcome = match &result {
                Ok(_) | Err(Error::Errno(Errno::EINPROGRESS)) => Ok(()),
                Err(error) => Err(error.errno().desc()),
            };
            call.door.completed(request, outcome);
        }
        result
    }
}

/// Passes the failure of guard's own connect on to a program's connect that blocks. That would else
/// end with its next SYN, and always as refused.
pub struct ServerFailure(Mutex<(Option<Socket>, Option<Errno>)>);

impl ServerFailure {
    pub fn new(socket: &Socket, may_fail: bool) -> Self {
        let waiting = (may_fail && socket.blocks()).then(|| socket.clone());
        Self(Mutex::new((waiting, None)))
    }

    pub fn report(&self, error: &std::io::Error) {
        let (waiting, errno) = &mut *self.0.lock();
        if let Some(socket) = waiting.take() {
            *errno = error.raw_os_error().map(Errno::from_raw);
            socket.disconnect().or_log();
        }
    }

    /// The program's call has ended, so its socket is left alone from now on.
    fn take(&self) -> Option<Errno> {
        std::mem::take(&mut *self.0.lock()).1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Connect,
    Send,
}
