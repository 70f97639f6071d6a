//! Recognises secrets, hides them in what guard shows, and keeps the run's table of stand-ins.

mod binding;
mod judge;
mod key;
mod known;
mod mask;
mod scan;
mod stand_in;
mod table;

pub use binding::{Binding, Destination, Host};
pub use judge::{Setting, secret_parts, secret_parts_of_text};
pub use mask::{MASK, mask, mask_words};
pub use table::{Found, Secret, Table};
