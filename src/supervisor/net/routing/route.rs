//! Where guard makes a connect or a send go.

use std::os::fd::OwnedFd;

use nix::errno::Errno;

use crate::request::Request;
use crate::supervisor::net::SocketCall;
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
}

impl Route {
    pub fn to(address: Vec<u8>) -> Self {
        Self {
            address,
            request: None,
            is_own: false,

            _pinned: None,
        }
    }

    /// Tells the hooks how it went, and passes the result on.
    pub fn completed<T>(&self, call: &SocketCall, result: Result<T>) -> Result<T> {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Connect,
    Send,
}
