//! What the agent has on its screen. Output is only copied as it passes; it is interpreted in idle
//! moments, or when a question needs it.

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use vt100::{Callbacks, Parser, Screen};

/// The main screen is never drawn from the model, so the end of the output is enough.
const MAIN_BACKLOG: usize = 64 << 10;
const ALTERNATE_BACKLOG: usize = 2 << 20;
/// Less than this is not worth an idle moment.
const SMALL_BACKLOG: usize = 32 << 10;
/// A few bytes can ask for a lot of work, so the clock is read after each slice.
const SLICE: usize = 128;
const CATCH_UP_TIME: Duration = Duration::from_millis(500);
/// Well below what a key press may be delayed by.
const IDLE_TIME: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub rows: usize,
    pub columns: usize,
}

/// Notes output that the model cannot draw again.
#[derive(Default)]
struct Losses(bool);

impl Callbacks for Losses {
    fn unhandled_csi(
        &mut self,
        _: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        _: &[&[u16]],
        end: char,
    ) {
        // Queries and modes draw nothing.
        self.0 |= prefix.is_none() && !"cnthl".contains(end);
    }

    fn unhandled_escape(&mut self, _: &mut Screen, prefix: Option<u8>, _: Option<u8>, end: u8) {
        self.0 |= (prefix, end) != (Some(b'('), b'B');
    }
}

pub struct Emulator {
    size: Size,
    is_alternate: bool,
    backlog: VecDeque<u8>,
    model: Option<Box<Parser<Losses>>>,
    is_inexact: bool,
}

impl Emulator {
    pub fn new(size: Size, is_alternate: bool) -> Self {
        Self {
            size,
            is_alternate,
            backlog: VecDeque::new(),
            model: None,
            is_inexact: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.backlog.extend(bytes);
        let limit = if self.is_alternate {
            ALTERNATE_BACKLOG
        } else {
            MAIN_BACKLOG
        };
        if self.backlog.len() > limit {
            self.backlog.drain(..self.backlog.len() - MAIN_BACKLOG / 2);
            self.is_inexact = true;
        }
    }

    /// Something is on the screen that the model does not hold.
    pub fn mark_inexact(&mut self) {
        self.is_inexact = true;
    }

    pub fn is_exact(&self) -> bool {
        !self.is_inexact && !self.model.as_ref().is_some_and(|model| model.callbacks().0)
    }

    pub fn resize(&mut self, size: Size) {
        if self.is_alternate {
            self.catch_up();
        }
        self.size = size;
        let (rows, columns) = dimensions(size);
        self.model
            .iter_mut()
            .for_each(|model| model.set_size(rows, columns));
    }

    pub fn has_work(&self) -> bool {
        self.is_alternate && self.backlog.len() > SMALL_BACKLOG
    }

    pub fn work_a_little(&mut self) {
        self.process(IDLE_TIME);
    }

    pub fn catch_up(&mut self) -> &Screen {
        self.process(CATCH_UP_TIME);
        self.is_inexact |= !self.backlog.is_empty();
        self.backlog.clear();
        self.process(Duration::ZERO)
    }

    fn process(&mut self, time: Duration) -> &Screen {
        let (start, (rows, columns)) = (Instant::now(), dimensions(self.size));
        let model = self.model.get_or_insert_with(|| {
            Parser::new_with_callbacks(rows, columns, 0, Losses(false)).into()
        });
        while !self.backlog.is_empty() && start.elapsed() < time {
            let front = self.backlog.as_slices().0;
            // The parser can lose a byte when the rest of a character comes together with further
            // text.
            let length = if front[0] & 0xc0 == 0x80 {
                1
            } else {
                front.len().min(SLICE)
            };
            model.process(&front[..length]);
            self.backlog.drain(..length);
        }
        model.screen()
    }
}

fn dimensions(size: Size) -> (NonZeroU16, NonZeroU16) {
    let limited =
        |count: usize| NonZeroU16::new(count.clamp(2, 1000) as u16).unwrap_or(NonZeroU16::MIN);
    (limited(size.rows), limited(size.columns))
}
