//! Reads and writes the protocols that pass through guard. This is the only async code. It judges
//! nothing itself: the layers above do that, behind its traits.

pub mod body;
pub mod client;
pub mod egress;
pub mod engine;
mod hijack;
pub mod relay;
pub mod rewriter;
pub mod runtime;
pub mod secrets;
pub mod server;
pub mod stream;
pub mod tcp;
pub mod tls;
pub mod tunnel;
