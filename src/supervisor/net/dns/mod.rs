//! Host names. Guard answers the run's lookups itself, so it knows which name an address stands
//! for, and no query for a name that is not allowed leaves the machine.
//!
//! Such a name gets a placeholder address at once, since a resolver gives up after seconds. The
//! question comes when the program connects there, which can wait, and only then is the name looked
//! up.

mod lookup;
mod names;
mod search;
mod server;
mod system;
mod table;
mod upstream;

pub use names::HostNames;
pub use search::find_addresses;
pub use server::{serve_datagram, serve_stream};
pub use system::DNS_PORT;
pub use table::Withheld;
