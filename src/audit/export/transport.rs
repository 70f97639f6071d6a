//! What every way of sending events offers.

use std::time::Duration;

use super::ocsf::Event;

/// For one attempt to send one batch.
pub const TIMEOUT: Duration = Duration::from_secs(10);

pub trait Transport: Send {
    /// Returns how many the collector has rejected for good. After an error all are sent again.
    fn send(&mut self, events: &[Event]) -> anyhow::Result<u64>;

    /// Nothing more will be sent.
    fn close(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
