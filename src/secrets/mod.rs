//! Recognises secrets, hides them in what guard shows, and keeps the run's table of stand-ins.

mod binding;
mod built_in;
mod escapes;
pub mod files;
mod judge;
mod key;
mod known;
mod mask;
mod release;
mod replace;
mod scan;
mod secret;
mod stand_in;
mod table;
#[cfg(test)]
mod tests;
mod variables;

pub use binding::{Binding, Destination, Host};
pub use built_in::{model_hosts, regional_model_hosts};
#[cfg(any(test, feature = "fuzzing"))]
pub use judge::{Setting, secret_parts};
pub use judge::{is_secret_name, secret_parts_of_text};
pub use mask::{MASK, mask, mask_words};
pub use release::{Release, Strings};
pub use replace::{Length, Pair, Replacer, Replacing};
pub use secret::Secret;
pub use table::{Found, Settings, Table};
