//! What a handler is given: one trapped call, and a small type for each thing that it can do.

use std::sync::Arc;

use nix::errno::Errno;

use super::caller::{Memory, Thread};
use super::drafts::Drafts;
use super::features::Features;
use super::path::Resolver;
use super::process::terminals::Terminals;
use super::serve::{Error, Pending, Result};
use crate::request::Request;
use crate::session::{Door, Operation, Ruling, Substitute};

pub struct Call<'a> {
    /// Waiting, locking paths, and answering.
    pub pending: &'a Pending<'a>,
    /// The calling thread's ids, descriptors and rights.
    pub caller: &'a Thread<'a>,
    pub memory: Memory<'a>,
    pub resolve: Resolver<'a>,
    /// The way to a verdict.
    pub door: Door<'a>,
    pub features: &'a Features,
    pub terminals: &'a Terminals,
    pub drafts: &'a Arc<Drafts>,
}

impl Call<'_> {
    pub fn name(&self) -> &'static str {
        syscalls::Sysno::new(self.pending.notification.call.number as usize)
            .map_or("an unknown call", |call| call.name())
    }

    /// A pointer or a 64-bit argument.
    pub fn arg(&self, index: usize) -> u64 {
        self.pending.notification.call.args[index]
    }

    /// An `int` argument, whose upper bits the kernel ignores.
    pub fn int(&self, index: usize) -> i32 {
        self.arg(index) as i32
    }

    pub fn unsigned(&self, index: usize) -> u32 {
        self.arg(index) as u32
    }

    /// The path that argument `index` points to.
    pub fn path(&self, index: usize) -> Result<Vec<u8>> {
        self.memory
            .read_string(self.arg(index), libc::PATH_MAX as usize)
    }

    /// Has a request decided whose call cannot be foreseen to fail.
    pub fn decide(&self, request: &Request) -> Result<()> {
        self.decide_for(request, &|| self.natural_result(Ok(())))
            .map(drop)
    }

    pub fn decide_for(
        &self,
        request: &Request,
        operation: &dyn Operation,
    ) -> Result<Option<Substitute>> {
        let substitute = match self.door.decide(request, operation) {
            Ruling::Proceed => None,
            Ruling::Substitute(substitute) => Some(substitute),
            Ruling::Deny(denial) => return Err(Error::Denied(denial)),
        };
        // An answer that comes after the caller's death applies to nothing.
        if self.pending.has_waited() {
            self.pending.check_alive()?;
        }
        Ok(substitute)
    }

    /// For [`Operation::natural_result`], given how the call would go if it were allowed.
    pub fn natural_result(&self, foreseen: Result<()>) -> Option<Errno> {
        foreseen
            .and_then(|()| self.check_judged_alive())
            .err()
            .map(|error| error.errno())
    }

    /// What `/proc` says of a dying process is no ground for a denial. One by a hook or a model is.
    pub fn check_judged_alive(&self) -> Result<()> {
        if self.pending.has_waited() {
            Ok(())
        } else {
            self.pending.check_alive()
        }
    }

    /// Denies a request that touches guard itself.
    pub fn refuse(&self, request: &Request, id: &'static str, reason: &str) -> Error {
        self.check_judged_alive()
            .err()
            .unwrap_or_else(|| Error::Denied(self.door.refuse(request, id, reason)))
    }

    /// Says how an allowed request went, and passes the result on.
    pub fn completed<T>(&self, request: &Request, result: Result<T>) -> Result<T> {
        match &result {
            Ok(_) => self.door.completed(request, Ok(())),
            Err(Error::Stale) => {}
            Err(error) => self.door.completed(request, Err(error.errno().desc())),
        }
        result
    }
}
