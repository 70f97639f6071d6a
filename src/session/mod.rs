//! One run, as the supervisor sees it. `lifecycle` sets it up and closes it, and `door` is the only
//! way from a trapped call to everything that judges, asks and records.

mod browser;
mod containers;
mod content;
mod denial;
mod door;
mod editor;
mod lifecycle;
mod network;
mod records;
mod report_diff;
mod roles;
mod secret_files;
mod secret_hosts;
mod secret_variables;
mod tell_model;
mod traffic;
mod trust;
mod untold;

pub use containers::handling_of as container_handling;
pub use denial::Denial;
pub use door::{Door, Operation, Ruling, Substitute};
pub use lifecycle::{Session, Settings};
pub use network::{Aliases, HostName, SocketFile};
