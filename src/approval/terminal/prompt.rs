//! The terminal while questions have it.

use std::env;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::termios::LocalFlags;

use super::device::Device;
use super::job::Paused;
use super::notification;
use crate::approval::queue::Posted;
use crate::approval::screen::{AgentScreen, Capabilities, Dialog, Key, Overlay, Placement};
use crate::gateway::Answer;

/// For processes that have been told to stop to finish their last write.
const STOPPING_TIME: Duration = Duration::from_millis(20);

pub struct Prompt {
    overlay: Overlay,
    capabilities: Capabilities,
    /// `None` between one question and the next.
    question: Option<(Arc<Posted>, Dialog)>,
    /// One notification is enough for questions that follow each other.
    has_notified: bool,
    pipeline: Option<Paused>,
    _reservation: Option<File>,
}

impl Prompt {
    /// Returns `None` while another run is asking on this terminal.
    pub fn take(device: &mut Device, agent: &mut AgentScreen) -> Option<Self> {
        let reservation = device.reserve()?;
        let pipeline = device
            .is_shared()
            .then(Paused::pipeline)
            .filter(|paused| !paused.is_empty());
        if pipeline.is_some() {
            std::thread::sleep(STOPPING_TIME);
        }
        let term = env::var("TERM").unwrap_or_default();
        let has_pager = pipeline.is_some() && !device.has_flag(LocalFlags::ICANON);
        let placement = match term.as_str() {
            "" | "dumb" => Placement::Plain,
            _ if agent.is_alternate() => Placement::Over,
            _ if has_pager || !has_alternate_screen(&term) => Placement::Below,
            _ => Placement::Aside,
        };
        device.make_raw();
        let mut out = Vec::new();
        let overlay = Overlay::take(placement, agent, &mut out);
        device.write(&out);
        Some(Self {
            overlay,
            capabilities: capabilities(placement),
            question: None,
            has_notified: false,
            pipeline,
            _reservation: reservation,
        })
    }

    pub fn question(&self) -> Option<&Arc<Posted>> {
        self.question.as_ref().map(|(posted, _)| posted)
    }

    pub fn show(&mut self, posted: Arc<Posted>, waiting: usize, device: &Device) {
        let mut dialog = Dialog::new(posted.details.choices.len(), Instant::now());
        dialog.offers_stand_ins = posted.details.stand_ins;
        if !std::mem::replace(&mut self.has_notified, true) {
            device.write(&notification::of(&posted.details));
        }
        self.question = Some((posted, dialog));
        self.draw(waiting, device);
        device.write(b"\x07");
        if let Some((_, dialog)) = &mut self.question {
            dialog.restart_quiet(Instant::now());
        }
    }

    pub fn withdraw(&mut self) {
        self.question = None;
    }

    pub fn draw(&mut self, waiting: usize, device: &Device) {
        let Some((posted, dialog)) = &mut self.question else {
            return;
        };
        let (size, mut out) = (device.size(), Vec::new());
        let question = dialog.layout(
            &posted.details,
            waiting,
            self.overlay.room(size),
            self.capabilities,
        );
        self.overlay.draw(question, size, &mut out);
        device.write(&out);
    }

    pub fn press(&mut self, keys: &[Key], now: Instant) {
        if let Some((_, dialog)) = &mut self.question {
            dialog.press(keys, now);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.question.as_ref()?.1.deadline()
    }

    pub fn answer(&mut self, now: Instant) -> Option<Answer> {
        self.question.as_mut()?.1.answer(now)
    }

    /// The terminal stays raw only if the agent `keeps_keys`.
    pub fn give_back(self, device: &mut Device, agent: &mut AgentScreen, keeps_keys: bool) {
        let mut out = Vec::new();
        self.overlay.give_back(agent, &mut out);
        device.write(&out);
        if !keeps_keys {
            device.restore();
        }
        drop(self.pipeline);
    }
}

/// GNU screen has it switched off unless its user knows better, and tmux may go by the same name.
fn has_alternate_screen(term: &str) -> bool {
    let is_gnu_screen = term.starts_with("screen") && env::var_os("TMUX").is_none();
    !is_gnu_screen
        && !["linux", "ansi", "vt1", "vt2", "eterm"]
            .iter()
            .any(|name| term.starts_with(name))
}

fn capabilities(placement: Placement) -> Capabilities {
    let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(setting)
        .unwrap_or_default()
        .to_lowercase();
    let styles = placement != Placement::Plain;
    Capabilities {
        styles,
        colours: setting("NO_COLOR").is_none(),
        unicode: locale.replace('-', "").contains("utf8"),
    }
}
