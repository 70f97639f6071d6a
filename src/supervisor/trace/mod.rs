//! Traces every thread of the run, from one thread of guard's.
//!
//! Seccomp alone cannot keep three promises. A signal can interrupt a trapped call before guard has
//! received it, and `signals` has that call made again. An exec cannot be made for another process,
//! so guard checks it before the new program runs. And before Linux 5.19 an answer can get lost, so
//! guard writes it into the caller's registers.
//!
//! A thread stops only when it forks, execs, ends, gets a signal or is asked to. Syscalls do not stop it.

mod births;
mod debuggers;
mod exits;
mod quota;
mod refusal;
mod signals;
mod stopped;
mod surrogate;
mod traced;
mod tracer;
mod unanswered;

pub use self::surrogate::{Original, Surrogate};
pub use quota::Notice;
pub use signals::Traps;
pub use stopped::Stopped;
pub use traced::Serial;
pub use tracer::{Hold, Tracer};
pub use unanswered::{Received, Unanswered};
