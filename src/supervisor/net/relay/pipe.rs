//! One direction of a relayed connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::debug::OrLog;
use crate::wire::http::LONGEST_HEAD;

const READ_SIZE: usize = 64 << 10;
/// After this many steps, other connections get their turn.
const STEPS: usize = 64;

/// One of the two sockets, which do not block.
pub struct End {
    pub stream: TcpStream,
    /// The kernel reports a reset only once, to whichever call comes first.
    pub error: Option<ErrorKind>,
}

impl End {
    /// The result of a read or a write, unless that has failed or would block.
    fn check(&mut self, result: io::Result<usize>) -> Option<usize> {
        match result.map_err(|error| error.kind()) {
            Ok(count) => return Some(count),
            Err(ErrorKind::WouldBlock) => {}
            Err(kind) => self.error = self.error.or(Some(kind)),
        }
        None
    }
}

#[derive(Default)]
pub struct Pipe {
    /// What was read and is not understood yet, and what is ready to be written.
    input: Vec<u8>,
    output: Vec<u8>,
    has_input_ended: bool,
    has_output_ended: bool,
    pub written: usize,
}

impl Pipe {
    pub fn new(input: Vec<u8>, output: Vec<u8>) -> Self {
        Self {
            input,
            output,
            ..Self::default()
        }
    }

    /// Moves bytes until a socket would block. Returns true if it stopped before that. `translate`
    /// moves some of the input to the output, and says how much it took.
    pub fn advance(
        &mut self,
        from: &mut End,
        to: &mut End,
        mut translate: impl FnMut(&[u8], &mut Vec<u8>) -> io::Result<usize>,
    ) -> io::Result<bool> {
        let mut buffer = [0; READ_SIZE];
        for _ in 0..STEPS {
            while let used @ 1.. = translate(&self.input, &mut self.output)? {
                self.input.drain(..used);
            }
            if !self.output.is_empty() {
                let Some(count) = to.check((&to.stream).write(&self.output)) else {
                    return Ok(false);
                };
                self.output.drain(..count);
                self.written += count;
                continue;
            }
            // A head of the greatest length is refused once its last line is there too.
            if self.has_input_ended || self.input.len() > 2 * LONGEST_HEAD {
                return Ok(false);
            }
            let Some(count) = from.check((&from.stream).read(&mut buffer)) else {
                self.has_input_ended = from.error.is_some();
                return Ok(false);
            };
            self.input.extend_from_slice(&buffer[..count]);
            self.has_input_ended = count == 0;
        }
        Ok(true)
    }

    /// Whether all that will ever be passed on has been written.
    pub fn is_drained(&self) -> bool {
        self.has_input_ended && self.output.is_empty()
    }

    pub fn has_input(&self) -> bool {
        !self.input.is_empty()
    }

    /// Passes a clean end on, and says whether it has. `EPIPE` is a reset that came after one.
    pub fn pass_end(&mut self, from: &End, to: &End) -> bool {
        let is_clean = from.error.is_none_or(|kind| kind == ErrorKind::BrokenPipe);
        if self.is_drained() && is_clean && !self.has_output_ended {
            self.has_output_ended = true;
            to.stream.shutdown(Shutdown::Write).or_log();
        }
        self.has_output_ended
    }
}
