//! Takes the screen from the agent for a question, and gives it back. Nothing here touches a
//! terminal: bytes come in, and bytes go out.

mod agent;
mod dialog;
mod emulator;
mod keyboard;
mod layout;
mod modes;
mod overlay;
mod sequence;
#[cfg(test)]
mod tests;
mod wrap;

pub use agent::AgentScreen;

pub use self::emulator::Size;
pub use self::layout::Capabilities;
pub use self::overlay::{Overlay, Placement};
pub use dialog::Dialog;
pub use keyboard::{Key, Keyboard};
pub use sequence::INTERRUPT_SEQUENCE;
