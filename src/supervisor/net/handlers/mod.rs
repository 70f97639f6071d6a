//! One handler for each trapped socket call.

pub mod connect;
pub mod create;
pub mod listen;
pub mod message;
pub mod receive;
pub mod send;
