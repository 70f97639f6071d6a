//! The C library's lookups of users and hosts.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

/// In a static binary, has them use only the files in `/etc` and DNS. Any other source is a shared library, and loading
/// one can crash the process. Call it before the first lookup, while no other thread makes one.
pub fn use_only_built_in_sources() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                sources: *const libc::c_char,
            ) -> libc::c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: no pointers. Only a dynamic program has a loader, whose address this is.
        if unsafe { libc::getauxval(libc::AT_BASE) } == 0 {
            ONCE.call_once(|| {
                for (database, sources) in [(c"passwd", c"files"), (c"hosts", c"files dns")] {
                    // SAFETY: both strings end in NUL.
                    unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
                }
            });
        }
    }
}

/// `HOME`, or else the user's entry in the system's list.
pub fn home_directory() -> Option<std::path::PathBuf> {
    if std::env::var_os("HOME").is_none_or(|home| home.is_empty()) {
        use_only_built_in_sources();
    }
    std::env::home_dir()
}

/// The home directory in the user's entry, whatever `HOME` says.
pub fn home_of_account() -> Option<std::path::PathBuf> {
    use_only_built_in_sources();
    let user = nix::unistd::User::from_uid(nix::unistd::getuid());
    Some(user.ok()??.dir)
}

/// What `open` makes of the first address of `host` that it succeeds with.
pub fn first_that_works<T>(
    host: &str,
    port: u16,
    open: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    use_only_built_in_sources();
    let mut result = Err(io::ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        result = result.or_else(|_| open(address));
    }
    result
}
