//! Runs an unmodified program under a seccomp supervisor that judges each exec, file change and connection.

mod approval;
mod audit;
mod catalogue;
pub mod cli;
mod gateway;
mod hooks;
mod inspect;
mod library;
mod model;
mod policy;
mod report;
mod request;
mod scene;
mod session;
mod shell;
mod supervisor;
#[allow(unsafe_code)]
mod sys;
mod text;
mod undo;
