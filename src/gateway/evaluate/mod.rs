//! Judges one request.

pub mod moves;
pub mod request;
pub mod steps;
