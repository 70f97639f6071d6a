//! Runs an unmodified program under a seccomp supervisor that judges each exec, file change and connection.
//!
//! [`Guard`] does what `guard run` does, with [`Settings`] for its options. An [`Inspector`] adds judgement of your
//! own: it is shown each [`request::Request`], and returns [`Finding`]s that can make a verdict stricter.
//!
//! ```no_run
#![doc = include_str!("../docs/examples/frozen_migrations.rs")]
//! ```

#![warn(missing_docs)]

mod approval;
mod audit;
pub mod cli;
mod command;
mod container;
mod debug;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gateway;
mod hooks;
mod inspect;
#[cfg(test)]
mod layers;
mod library;
mod model;
mod policy;
pub mod request;
mod role;
mod secrets;
mod session;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod text;
mod undo;
mod wire;
mod workspace;

pub use anyhow::{Error, Result};
pub use approval::AskVia;
pub use inspect::{Class, Finding, Inspector, Level};
pub use library::{Guard, Outcome};
pub use policy::{Mode, Options as PolicyOptions};
pub use session::Settings;
