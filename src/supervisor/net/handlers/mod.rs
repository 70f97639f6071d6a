//! One handler for each trapped socket call.

pub mod connect;
mod control;
pub mod create;
pub mod interfaces;
pub mod listen;
mod message;
pub mod options;
pub mod receive;
pub mod send;
mod sender;
