//! The run's connections that pass through guard: those that were allowed by name, those that guard
//! inspects, and those to the machine's proxy.
//!
//! `arrival` joins the program's socket with guard's. `start` and `opening` tell the protocol from the first
//! bytes, `route` checks the name that they ask for, `inspection` ends TLS where that is needed,
//! and `requests` judges each HTTP request.

mod arrival;
mod authority;
mod connection;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod inspection;
mod judge;
mod lifetime;
mod opening;
mod requests;
mod route;
mod start;

pub use arrival::Arrival;
pub use connection::Connection;
pub use judge::{Admission, Judge, Refusal, Relation, Rules, Warner};
pub use lifetime::{Lease, Open, to_proxy, to_server};
