//! Text files that hold secrets and have other uses too, such as `.env`. A run reads a copy with
//! stand-ins, and what it saves gets the secrets back. `secrets::files` knows the formats.

pub(super) mod memory;
mod private_keys;
mod reading;
mod removed;
mod saving;
pub(super) mod text;
mod usual;

pub use private_keys::{exposes_key, look_for_key, look_for_key_at};
pub use reading::{Offer, as_shown, copy, offer, register_all};
pub use saving::{adds_secrets, before_change, finding, finish, keeps_secrets, save};
pub use usual::register_usual;
