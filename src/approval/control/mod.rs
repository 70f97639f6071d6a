//! The control socket, through which the user and front ends answer questions and switch the mode.

mod access;
mod address;
mod client;
mod connection;
pub mod protocol;
mod server;
pub mod watch;

pub use self::access::{SUPERVISOR_THREAD, is_inside_a_run};
pub use client::Client;
pub(super) use server::{Note, Server};
