//! Audit records for a team's own tools: as OCSF events, sent over OTLP or syslog.

mod follower;
mod ocsf;
mod otlp;
mod sender;
mod syslog;
mod transport;

pub use follower::Export;
pub use ocsf::Event;
pub use sender::Sender;
