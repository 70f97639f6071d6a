//! What the handler of a socket call is given.

use std::ops::Deref;
use std::sync::Arc;

use super::Network;
use super::sockets::socket::Socket;
use crate::supervisor::call::Call;

pub struct SocketCall<'a> {
    pub call: &'a Call<'a>,
    pub network: &'a Arc<Network>,
}

impl<'a> Deref for SocketCall<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

impl SocketCall<'_> {
    /// Guard will not have to act on `socket` again.
    pub(super) fn release(&self, socket: &Socket) {
        if !self.features.pidfd_getfd {
            self.network.copies.release(socket.id());
        }
    }

    /// Drops guard's copies of sockets that the run has closed. Returns whether guard has any copies.
    pub(super) fn drop_closed_copies(&self) -> bool {
        let copies = &self.network.copies;
        let has_any = !copies.is_empty();
        copies.drop_closed(&self.network.processes, true);
        has_any
    }
}
