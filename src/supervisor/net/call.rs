//! What the handler of a socket call is given, and how it gets at the caller's socket.
//!
//! Guard acts on a copy of the descriptor, so another thread cannot turn the call onto another
//! socket. `pidfd_getfd` gives that copy. Where it is refused, the copy comes from `Copies`.

use std::ops::Deref;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;

use nix::errno::Errno;

use super::Network;
use super::sockets::{CallerSocket, Holder, Socket, SocketId, Uncopied};
use crate::supervisor::call::Call;
use crate::supervisor::serve::Result;
use crate::sys::{fs, socket as sys};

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
    /// The socket in the first argument.
    pub(super) fn socket(&self) -> Result<CallerSocket> {
        let fd = self.int(0);
        if self.features.pidfd_getfd {
            return Ok(CallerSocket::Copied(Socket::new(
                self.caller.duplicate(fd)?,
            )?));
        }
        // A socket cannot be opened through `/proc`, but that shows which one it is.
        let (path, id) = self.identify(fd)?;
        Ok(
            match self.network.copies.get(
                id,
                Holder {
                    thread: self.caller.tid,
                    fd,
                },
            ) {
                Some(copy) => CallerSocket::Copied(copy),
                None => CallerSocket::Uncopied(Uncopied::new(id, &sys::protocol_name(path)?)),
            },
        )
    }

    /// An `O_PATH` descriptor for one of the caller's sockets, and that socket's id.
    pub(super) fn identify(&self, fd: RawFd) -> Result<(OwnedFd, SocketId)> {
        let path = self.caller.descriptor(fd.max(-1))?;
        self.pending.check_alive()?;
        let stat = fs::stat(&path)?;
        if !stat.is(libc::S_IFSOCK) {
            // To the kernel, an `O_PATH` descriptor is no open file.
            self.resolve.open_descriptor(fd)?;
            return Err(Errno::ENOTSOCK.into());
        }
        Ok((path, SocketId(stat.inode)))
    }

    /// Whether `socket` belongs to a network namespace that the run has made.
    pub(super) fn is_isolated(&self, socket: &Socket) -> Result<bool> {
        self.network.isolation.holds(self, socket)
    }

    /// Guard will not have to act on `socket` again.
    pub(super) fn release(&self, socket: &Socket) {
        if !self.features.pidfd_getfd {
            self.network.copies.release(socket.id());
        }
    }

    /// Drops guard's copies of sockets that the run has closed. Returns whether it had any copies.
    pub(super) fn drop_closed_copies(&self) -> bool {
        let had_any = !self.network.copies.is_empty();
        self.network
            .copies
            .drop_closed(&self.network.processes, true);
        had_any
    }

    /// Runs `action` with the caller's rights. If `socket` lets it wait, other calls go on.
    pub(super) fn act_on<T>(
        &self,
        socket: &Socket,
        action: impl FnMut() -> nix::Result<T>,
    ) -> Result<T> {
        if socket.blocks() {
            self.caller.blocking(action)
        } else {
            self.caller.with_rights(action)
        }
    }

    /// Copies a socket address from the caller.
    pub(super) fn address(&self, pointer: u64, length: i32) -> Result<Vec<u8>> {
        if !(0..=sys::LONGEST_ADDRESS as i32).contains(&length) {
            return Err(Errno::EINVAL.into());
        }
        let mut bytes = vec![0; length as usize];
        self.memory.read(pointer, &mut bytes).map(|()| bytes)
    }

    /// Hands an address to the caller, as much of it as the length at `length_at` has room for.
    pub(super) fn give_address(&self, address: &[u8], pointer: u64, length_at: u64) -> Result<()> {
        let room = i32::from_ne_bytes(self.memory.read_array(length_at)?);
        let room = usize::try_from(room).map_err(|_| Errno::EINVAL)?;
        self.memory
            .write(pointer, &address[..room.min(address.len())])?;
        self.memory
            .write(length_at, &(address.len() as u32).to_ne_bytes())
    }
}
