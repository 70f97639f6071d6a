//! The debug log. `GUARD_LOG` names its file; `GUARD_LOG=1` is stderr.

use std::fmt::{Arguments, Debug};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Instant;

use crate::text;

static LOG: LazyLock<Option<(File, Instant)>> = LazyLock::new(|| {
    let mut options = File::options();
    // A reader that has stalled loses lines, and holds nothing up.
    options.append(true).custom_flags(libc::O_NONBLOCK);
    let file = match (std::env::var_os("GUARD_LOG")?.to_str(), file()) {
        (_, Some(path)) => options.create(true).mode(0o600).open(path),
        (Some("1"), None) => options.open("/dev/stderr"),
        _ => return None,
    };
    Some((file.ok()?, Instant::now()))
});

/// The log's file, unless it is off or goes to stderr.
pub fn file() -> Option<PathBuf> {
    let value = std::env::var_os("GUARD_LOG")?;
    (!["", "0", "1"].iter().any(|word| value == *word)).then(|| value.into())
}

/// Opens the log, before the agent can put anything else at its path.
pub fn open() {
    LazyLock::force(&LOG);
}

/// Writes one line, with secrets masked and the place in the code that it comes from.
#[track_caller]
pub fn log(message: Arguments) {
    if let Some((file, start)) = &*LOG {
        let (seconds, place) = (start.elapsed().as_secs_f64(), Location::caller());
        let (source, line, message) = (place.file(), place.line(), text::show(message));
        let line = format!("guard {seconds:.6} {source}:{line}: {message}\n");
        // There is nowhere left to report this failure.
        drop((&*file).write_all(line.as_bytes()));
    }
}

/// For a failure that changes nothing about what guard does next.
pub trait OrLog<T> {
    /// Sends an error to the debug log, and gives the value if there is one.
    fn or_log(self) -> Option<T>;
}

impl<T, E: Debug> OrLog<T> for Result<T, E> {
    #[track_caller]
    fn or_log(self) -> Option<T> {
        if let Err(error) = &self {
            log(format_args!("ignored: {error:?}"));
        }
        self.ok()
    }
}
