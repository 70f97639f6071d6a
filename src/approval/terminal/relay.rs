//! The thread that carries keys to the agent and its output to the screen.

use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::pty::Winsize;
use nix::sys::termios::LocalFlags;

use super::device::Device;
use super::prompt::Prompt;
use super::pty::Pty;
use super::{job, notification};
use crate::approval::history::History;
use crate::approval::queue::{Posted, Queue, refusal};
use crate::approval::screen::{AgentScreen, Key, Keyboard};
use crate::approval::waker::Waker;
use crate::debug::OrLog;
use crate::gateway::{Answer, By};

const CHUNK: usize = 64 << 10;
/// A shorter read means that the agent has no more for now.
const BULK: usize = 512;
/// Output that waits for a question to end. Past this, writers wait too, as for a slow terminal.
const MAX_HELD: usize = 16 << 20;
/// How often to look for what no event tells: `fg`, or that the agent now reads what was typed.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a question waits for a better moment: the end of a frame, or the last answer to settle
/// it.
const GRACE: Duration = Duration::from_millis(100);
/// Output that has paused this long leaves time for the screen model. A nearer deadline costs time
/// to set.
const PAUSE: Duration = Duration::from_millis(10);
/// Between the model's turns from then on.
const SHORT_PAUSE: Duration = Duration::from_millis(1);
const INTERRUPT_KEY: char = '\x03';
const SUSPEND_KEY: char = '\x1a';

/// The relay drops it when it has carried an order out.
pub type Done = mpsc::Sender<()>;

/// What other threads want of the relay.
pub enum Order {
    Refresh,
    Suspend(Done),
    Resume(Done),
    Close,
}

pub struct Relay {
    device: Device,
    pty: Pty,
    /// Unless questions go elsewhere.
    queue: Option<Arc<Queue>>,
    history: Arc<dyn History>,
    waker: Arc<Waker>,
    orders: mpsc::Receiver<Order>,
    screen: AgentScreen,
    keyboard: Keyboard,
    pending: Vec<Arc<Posted>>,
    prompt: Option<Prompt>,
    held: Vec<u8>,
    is_in_foreground: bool,
    is_suspended: bool,
    has_said_waiting: bool,
    /// Since when a question has been waiting for the screen.
    wanted_since: Option<Instant>,
    /// Until when input is left to others who share the terminal.
    ignores_input_until: Option<Instant>,
    /// Until when the agent's window is a column too narrow, to make it repaint.
    narrow_until: Option<Instant>,
}

impl Relay {
    pub fn new(
        device: Device,
        pty: Pty,
        queue: Option<Arc<Queue>>,
        history: Arc<dyn History>,
        waker: Arc<Waker>,
        orders: mpsc::Receiver<Order>,
    ) -> Self {
        Self {
            screen: AgentScreen::new(device.size()),
            device,
            pty,
            queue,
            history,
            waker,
            orders,
            keyboard: Keyboard::default(),
            pending: Vec::new(),
            prompt: None,
            held: Vec::new(),
            is_in_foreground: false,
            is_suspended: false,
            has_said_waiting: false,
            wanted_since: None,
            ignores_input_until: None,
            narrow_until: None,
        }
    }

    /// Returns when the run ends or the terminal hangs up. Dropping the pty then passes the hang-up
    /// on.
    pub fn run(mut self) {
        let buffer = &mut vec![0; CHUNK];
        self.follow_job();
        let mut had_output = false;
        loop {
            let (was_woken, [device, master]) =
                self.wait(if had_output { PAUSE } else { SHORT_PAUSE });
            had_output = master.contains(PollFlags::POLLIN);
            if device.intersects(PollFlags::POLLHUP | PollFlags::POLLERR)
                || (was_woken && !self.take_orders(buffer))
            {
                return;
            }
            self.follow_job();
            if device.contains(PollFlags::POLLIN) {
                self.take_input(buffer);
            }
            if had_output {
                self.take_output(buffer);
            } else if self.screen.has_work() && device.is_empty() {
                self.screen.work_a_little();
            }
            self.handle_deadlines(Instant::now());
            self.pty.flush();
        }
    }

    fn wait(&self, before_work: Duration) -> (bool, [PollFlags; 2]) {
        let when = |condition: bool, flags| if condition { flags } else { PollFlags::empty() };
        let has_room = self.pty.input.len() < CHUNK || self.prompt.is_some();
        let listens = self.is_in_foreground && self.ignores_input_until.is_none() && has_room;
        let output = when(self.held.len() < MAX_HELD, PollFlags::POLLIN);
        let mut interests = vec![
            (self.device.as_fd(), when(listens, PollFlags::POLLIN)),
            (
                self.pty.master.as_fd(),
                output | when(!self.pty.input.is_empty(), PollFlags::POLLOUT),
            ),
        ];
        interests.extend(self.pty.watch().map(|watch| (watch, PollFlags::POLLIN)));
        let deadlines = [
            (!self.is_in_foreground).then(|| Instant::now() + RECHECK_INTERVAL),
            self.screen.has_work().then(|| Instant::now() + before_work),
            self.wanted_since.map(|since| since + GRACE),
            self.prompt.as_ref().and_then(Prompt::deadline),
            self.keyboard.deadline(),
            self.ignores_input_until,
            self.narrow_until,
        ];
        let (was_woken, events) = self
            .waker
            .wait(&interests, deadlines.into_iter().flatten().min());
        if events.get(2).is_some_and(|events| !events.is_empty()) {
            self.pty.rearm_watch();
        }
        (was_woken, [events[0], events[1]])
    }

    /// Returns false at the end of the run.
    fn take_orders(&mut self, buffer: &mut [u8]) -> bool {
        while let Ok(order) = self.orders.try_recv() {
            match order {
                Order::Refresh => {
                    if self.device.is_raw() && self.device.is_in_foreground() {
                        self.device.make_raw();
                    }
                    self.follow_size();
                }
                Order::Suspend(_done) => {
                    self.show_all(buffer);
                    self.device.restore();
                    self.is_suspended = true;
                }
                Order::Resume(_done) => {
                    (self.is_suspended, self.is_in_foreground) = (false, false);
                    self.follow_job();
                }
                Order::Close => {
                    self.show_all(buffer);
                    self.device.write(&self.screen.tidy_up());
                    return false;
                }
            }
        }
        self.pending = self
            .queue
            .as_ref()
            .map(|queue| queue.pending())
            .unwrap_or_default();
        self.redraw();
        true
    }

    /// Has the terminal raw exactly while guard is in the foreground and the agent or a question
    /// needs the keys.
    fn follow_job(&mut self) {
        let is_in_foreground = !self.is_suspended && self.device.is_in_foreground();
        if std::mem::replace(&mut self.is_in_foreground, is_in_foreground) != is_in_foreground {
            self.has_said_waiting = false;
            if is_in_foreground {
                self.follow_size()
            } else {
                self.give_back()
            }
        }
        match (
            is_in_foreground && (self.prompt.is_some() || self.agent_needs_keys()),
            self.device.is_raw(),
        ) {
            (true, false) => self.take_keyboard(),
            (false, true) => self.device.restore(),
            _ => {}
        }
    }

    fn agent_needs_keys(&self) -> bool {
        !self.device.is_shared() || self.pty.wants_keys()
    }

    /// What was typed ahead has been echoed, and an end-of-file key among it would turn into a zero
    /// in raw mode.
    fn take_keyboard(&mut self) {
        let (mut line, was_cooked) = ([0; 4096], self.device.has_flag(LocalFlags::ICANON));
        while was_cooked
            && self.pty.input.len() < CHUNK
            && let Some(line) = self.device.read(&mut line)
        {
            self.pty.type_cooked(line, true);
        }
        self.device.make_raw();
        if was_cooked && let Some(rest) = self.device.read(&mut line) {
            self.pty.type_cooked(rest, false);
        }
        self.ignores_input_until = None;
    }

    /// The agent hears of a new size only after the question, when it can draw again.
    fn follow_size(&mut self) {
        if let Some(window) = self.device.window().filter(|_| self.prompt.is_none()) {
            self.screen.resize(self.device.size());
            self.pty.resize(&window);
        }
    }

    fn take_input(&mut self, buffer: &mut [u8]) {
        let (now, is_raw) = (Instant::now(), self.device.is_raw());
        let is_wanted =
            self.is_in_foreground && (is_raw || self.pty.could_want_lines(&self.device));
        let Some(input) = is_wanted.then(|| self.device.read(buffer)).flatten() else {
            return self.ignores_input_until = Some(
                now + if is_raw {
                    SHORT_PAUSE
                } else {
                    RECHECK_INTERVAL
                },
            );
        };
        if !is_raw {
            if input.contains(&b'\n') {
                self.begin_turn();
            }
            return self.pty.type_cooked(input, true);
        }
        let mut for_agent = Vec::new();
        let keys = self
            .keyboard
            .sort(input, self.prompt.is_some(), now, &mut for_agent);
        // The turn has to begin before the agent can act on the key.
        if self.keyboard.take_enter() {
            self.begin_turn();
        }
        // These two work at any time, as they would without the question.
        for key in [INTERRUPT_KEY, SUSPEND_KEY] {
            if keys.contains(&Key::Typed(key)) {
                for_agent.push(key as u8);
            }
        }
        if let Some(signal) = self.pty.signal_of(&for_agent) {
            job::signal_others(signal);
        }
        if self.pty.input.len() < 2 * CHUNK {
            self.pty.input.append(&mut for_agent);
            self.pty.flush();
        }
        if keys.contains(&Key::Typed(INTERRUPT_KEY)) {
            self.answer(refusal(By::User));
        }
        self.press(&keys, now);
    }

    fn begin_turn(&self) {
        self.history.checkpoint(None).or_log();
    }

    fn press(&mut self, keys: &[Key], now: Instant) {
        if let Some(prompt) = self.prompt.as_mut().filter(|_| !keys.is_empty()) {
            prompt.press(keys, now);
            self.redraw();
        }
    }

    fn redraw(&mut self) {
        if let Some(prompt) = &mut self.prompt {
            prompt.draw(self.pending.len(), &self.device);
        }
    }

    /// Returns how much there was. Each piece goes on at once, so that the terminal and the agent
    /// both keep working.
    fn take_output(&mut self, buffer: &mut [u8]) -> usize {
        let mut taken = 0;
        loop {
            let output = self.pty.read(buffer);
            self.show(output);
            taken += output.len();
            if output.len() < BULK || taken >= CHUNK {
                return taken;
            }
        }
    }

    fn show(&mut self, output: &[u8]) {
        if self.prompt.is_some() {
            self.held.extend(output);
        } else {
            self.device.write(output);
            self.screen.follow(output);
        }
    }

    /// Shows all that the agent has written, but does not wait for a process that never stops
    /// writing.
    fn show_all(&mut self, buffer: &mut [u8]) {
        self.give_back();
        let mut shown = 0;
        while shown < 16 * CHUNK && self.pty.has_output() {
            shown += self.take_output(buffer).max(1);
        }
    }

    fn handle_deadlines(&mut self, now: Instant) {
        self.ignores_input_until.take_if(|time| *time <= now);
        if self.narrow_until.take_if(|time| *time <= now).is_some() {
            self.follow_size();
        }
        if self.keyboard.deadline().is_some_and(|time| time <= now) {
            let key = self.keyboard.expire(now);
            self.press(key.as_slice(), now);
        }
        if let Some(answer) = self.prompt.as_mut().and_then(|prompt| prompt.answer(now)) {
            self.answer(answer);
        }
        self.present(now);
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(queue) = &self.queue
            && let Some(posted) = self.prompt.as_ref().and_then(Prompt::question)
        {
            queue.answer(posted, answer);
            self.pending = queue.pending();
        }
    }

    /// Keeps the oldest question on the screen, and the screen with the agent while there is none.
    fn present(&mut self, now: Instant) {
        let Some(oldest) = self
            .pending
            .first()
            .filter(|_| self.is_in_foreground)
            .cloned()
        else {
            self.wanted_since = None;
            self.give_back();
            if !self.pending.is_empty()
                && !self.is_suspended
                && !std::mem::replace(&mut self.has_said_waiting, true)
            {
                self.show(b"guard: a question is waiting: use `fg`, or `guard pending`\r\n");
                self.device
                    .write(&notification::of(&self.pending[0].details));
            }
            return;
        };
        if self
            .prompt
            .as_ref()
            .and_then(Prompt::question)
            .is_some_and(|shown| Arc::ptr_eq(shown, &oldest))
        {
            return;
        }
        self.prompt.iter_mut().for_each(Prompt::withdraw);
        // In a pipeline, the programs after guard may only just be starting.
        let is_good_moment =
            self.prompt.is_none() && self.screen.is_at_rest() && !self.device.is_shared();
        let has_waited = now >= *self.wanted_since.get_or_insert(now) + GRACE;
        if has_waited || (is_good_moment && !self.pty.has_output()) {
            if self.prompt.is_none() {
                self.prompt = Prompt::take(&mut self.device, &mut self.screen);
            }
            if let Some(prompt) = &mut self.prompt {
                prompt.show(oldest, self.pending.len(), &self.device);
            }
            (self.wanted_since, self.ignores_input_until) =
                (self.prompt.is_none().then_some(now), None);
        }
    }

    fn give_back(&mut self) {
        let Some(prompt) = self.prompt.take() else {
            return;
        };
        let keeps_keys = self.agent_needs_keys();
        prompt.give_back(&mut self.device, &mut self.screen, keeps_keys);
        let needs_repaint = self.screen.needs_repaint();
        std::mem::take(&mut self.held)
            .chunks(CHUNK)
            .for_each(|output| self.show(output));
        self.follow_size();
        // No agent repaints for a `SIGWINCH` alone, and all do for a new width.
        if let Some(window) = self
            .device
            .window()
            .filter(|window| needs_repaint && window.ws_col > 1)
        {
            self.pty.resize(&Winsize {
                ws_col: window.ws_col - 1,
                ..window
            });
            self.narrow_until = Some(Instant::now() + GRACE);
        }
    }
}

impl Drop for Relay {
    /// However the relay ends, no question may wait for it.
    fn drop(&mut self) {
        if let Some(queue) = &self.queue
            && queue.closed_by().is_none()
        {
            queue.close(By::Nobody);
        }
    }
}
