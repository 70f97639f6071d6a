//! The undo data of a live run: what to keep for each change, just before it is made.
//!
//! The data is a series of segments. Each holds the changes of one stretch of time, and the state
//! before it of all that they touch. Within a segment nobody else has written a file between two of
//! the run's changes to it: where provenance says that somebody has, a new segment begins. So does
//! one at each checkpoint.
//!
//! From `keep` until its `Kept` is done or dropped, the caller lets no other rename, exchange or
//! link touch the change's paths, or anything above or below them. All other changes may run side
//! by side: those on related names are ordered by `locks`, and the records of the rest give the
//! same tree in either order.
//!
//! Locks are taken in this order: the gate, those of `locks`, provenance's authors, the recorder.

mod delegate;
mod earlier;
pub mod finish;
mod journal;
mod keeper;
mod locks;
mod recorder;
mod touch;
mod turns;

pub use journal::{Journal, Kept};
