//! Takes the screen from the agent for a question, and gives it back. Nothing here touches a terminal: bytes come in,
//! and bytes go out.

mod agent;
mod dialog;
mod keyboard;
mod modes;
mod panel;
mod picture;
mod sequence;
mod stage;
mod wrap;

pub use agent::AgentScreen;

pub use dialog::Dialog;
pub use keyboard::{Key, Keyboard};
pub use panel::Looks;
pub use picture::Size;
pub use sequence::INTERRUPT_SEQUENCE;
pub use stage::{Placement, Stage};

#[cfg(test)]
mod tests;
