//! What a run leaves behind: its directory, its audit log and its summary.

mod chain;
mod effects;
mod ending;
mod entry;
pub mod export;
mod log;
mod prune;
mod reader;
mod record;
mod repeats;
pub mod report;
mod reserve;
mod run;
pub mod signature;
mod sink;
mod stream;
pub mod suggest;
mod summary;
mod verify;
mod wording;
mod writer;

pub use self::record::describe;
pub use effects::unreachable_effects;
pub use ending::Ending;
pub use entry::{Entry, command_line};
pub use log::Log;
pub use reader::Reader;
pub use run::{Run, UndoSize};
pub use summary::{Denial, Listener, Summary, Tally};
pub use verify::verify;
pub use wording::Wording;
