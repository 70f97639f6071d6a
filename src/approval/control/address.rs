//! The control socket's address.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::sys::procfs;
use crate::workspace::CONTROL_SOCKET;

/// The longest path that a socket address holds.
const MAX_ADDRESS: usize = 107;

/// Binds or connects to the socket in a run's directory, however long that directory's path is.
pub fn at_socket<T>(directory: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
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
