//! The control socket, through which the user and front ends answer questions and switch the mode.

mod client;
mod connection;
mod peer;
pub mod protocol;
mod server;

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use client::Client;
pub use peer::SUPERVISOR_THREAD;
pub(super) use server::Server;

use crate::sys::procfs;
use crate::workspace::CONTROL_SOCKET;

/// The longest path that a socket address holds.
const MAX_ADDRESS: usize = 107;

/// Binds or connects to the socket in a run's directory, however long that directory's path is.
fn at_socket<T>(directory: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = directory.join(CONTROL_SOCKET);
    if path.as_os_str().len() <= MAX_ADDRESS {
        return act(&path);
    }
    let directory = File::open(directory)?;
    act(&Path::new(std::ffi::OsStr::from_bytes(
        procfs::path_to(&directory).as_bytes(),
    ))
    .join(CONTROL_SOCKET))
}
