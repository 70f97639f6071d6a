//! Questions on a terminal that has no agent behind it, as for `guard pending --watch`.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

use super::device::Device;
use super::prompt::Prompt;
use crate::approval::queue::Posted;
use crate::approval::screen::{AgentScreen, Key, Keyboard};
use crate::gateway::Answer;

const INTERRUPT_KEY: Key = Key::Typed('\x03');

pub struct Standalone {
    device: Device,
    /// It stays empty.
    screen: AgentScreen,
    keyboard: Keyboard,
    prompt: Option<Prompt>,
}

pub enum Input {
    Answer(Answer),
    /// Ctrl-C, which ends the watching and answers nothing.
    Interrupt,
}

impl Standalone {
    /// `None` unless all standard streams are the terminal.
    pub fn open() -> Option<Self> {
        let device = Device::find().filter(|device| !device.is_shared())?;
        Some(Self {
            screen: AgentScreen::new(device.size()),
            keyboard: Keyboard::default(),
            prompt: None,
            device,
        })
    }

    /// The terminal, while its keys are wanted.
    pub fn keys(&self) -> Option<BorrowedFd<'_>> {
        self.prompt.as_ref().map(|_| self.device.as_fd())
    }

    /// When [`Self::input`] may have something without another key.
    pub fn deadline(&self) -> Option<Instant> {
        let answer = self.prompt.as_ref()?.deadline();
        answer.into_iter().chain(self.keyboard.deadline()).min()
    }

    /// Puts `posted` on the screen, or draws it again. `waiting` counts all questions.
    pub fn show(&mut self, posted: &Arc<Posted>, waiting: usize) {
        if self.prompt.is_none() && self.device.is_in_foreground() {
            self.screen.resize(self.device.size());
            self.prompt = Prompt::take(&mut self.device, &mut self.screen);
        }
        let Some(prompt) = &mut self.prompt else {
            return;
        };
        match prompt.question() {
            Some(shown) if Arc::ptr_eq(shown, posted) => prompt.draw(waiting, &self.device),
            _ => prompt.show(posted.clone(), waiting, &self.device),
        }
    }

    pub fn hide(&mut self) {
        if let Some(prompt) = self.prompt.take() {
            prompt.give_back(&mut self.device, &mut self.screen, false);
        }
    }

    /// Takes the keys that have been typed at the question on the screen.
    pub fn input(&mut self) -> Option<Input> {
        let (prompt, now) = (self.prompt.as_mut()?, Instant::now());
        let mut buffer = [0; 4096];
        let mut keys = match self.device.read(&mut buffer) {
            Some(typed) => self.keyboard.sort(typed, true, now, &mut Vec::new()),
            None => Vec::new(),
        };
        if self.keyboard.deadline().is_some_and(|time| time <= now) {
            keys.extend(self.keyboard.expire(now));
        }
        if keys.contains(&INTERRUPT_KEY) {
            return Some(Input::Interrupt);
        }
        prompt.press(&keys, now);
        prompt.answer(now).map(Input::Answer)
    }
}

impl Drop for Standalone {
    fn drop(&mut self) {
        self.hide();
    }
}
