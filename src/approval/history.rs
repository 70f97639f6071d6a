//! What the terminal and the control socket can do to a run's history.

use std::io;

/// The longest name of a checkpoint, in characters.
const LONGEST_NAME: usize = 100;

pub trait History: Send + Sync {
    /// Begins a turn, and returns the number of its checkpoint.
    fn checkpoint(&self, name: Option<&str>) -> io::Result<u32>;

    /// Holds every change back until `resume`, so that another process can rewind the run.
    fn pause(&self) -> io::Result<()>;

    fn resume(&self);
}

/// A name must not pass for a number, and stays one line wherever it is shown.
pub fn check_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.parse::<u32>().is_ok() {
        Err("a checkpoint's name cannot be empty, or a number".into())
    } else if name.chars().count() > LONGEST_NAME || name.contains(char::is_control) {
        Err(format!(
            "a checkpoint's name is one line of at most {LONGEST_NAME} characters"
        ))
    } else {
        Ok(())
    }
}

/// Resumes the run when it is dropped.
pub struct Pause(pub std::sync::Arc<dyn History>);

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.resume();
    }
}
