//! The control socket, through which the user and front ends answer questions and switch the mode.

mod address;
mod client;
mod connection;
mod peer;
pub mod protocol;
mod server;

pub use client::Client;
pub use peer::SUPERVISOR_THREAD;
pub(super) use server::{OnMode, Server};
