//! The model client, for the adversary inspector and smart mode.

mod api;
mod cache;
mod classifier;
mod client;
mod command_key;
mod failures;
mod probe;
pub mod prompt;
mod saved_verdicts;
mod settings;

pub use self::cache::{AnswerCache, LruMap};
pub use classifier::Classifier;
pub use client::Client;
pub use failures::Failures;
pub use probe::probe;
pub use settings::{OnFailure, Seconds, Settings};
