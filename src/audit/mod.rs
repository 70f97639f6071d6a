//! What a run leaves behind: its directory, its audit log and its summary.

mod encode;
mod log;
mod prune;
mod run;
mod sink;
mod summary;

pub use encode::describe;
pub use log::Log;
pub use run::Run;
pub use summary::{Denial, Ending, Listener, Summary, Tally, Warning, clip, counted};
