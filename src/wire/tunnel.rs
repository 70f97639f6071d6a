//! Carries bytes both ways without reading them. An end of input is passed on as an end of input,
//! and any failure as a reset.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::stream::AnyStream;

const READ_SIZE: usize = 256 << 10;

thread_local! {
    /// All tunnels read into this, so one that is idle holds no buffer.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
}

pub async fn carry(mut client: AnyStream, mut server: AnyStream) -> io::Result<()> {
    let (mut upload, mut download) = (Direction::default(), Direction::default());
    poll_fn(|context| {
        let down = download.poll(context, &mut server, &mut client)?;
        let up = upload.poll(context, &mut client, &mut server)?;
        ready!(down);
        up.map(Ok)
    })
    .await
}

#[derive(Default)]
struct Direction {
    /// What was read, and did not fit into the other stream.
    unsent: Bytes,
    has_input_ended: bool,
    is_done: bool,
}

impl Direction {
    fn poll(
        &mut self,
        context: &mut Context,
        from: &mut AnyStream,
        to: &mut AnyStream,
    ) -> Poll<io::Result<()>> {
        while !self.is_done {
            while !self.unsent.is_empty() {
                let count = ready!(Pin::new(&mut *to).poll_write(context, &self.unsent))?;
                self.unsent.advance(count);
            }
            self.unsent = Bytes::new();
            ready!(Pin::new(&mut *to).poll_flush(context))?;
            if self.has_input_ended {
                ready!(Pin::new(&mut *to).poll_shutdown(context))?;
                self.is_done = true;
                break;
            }
            ready!(BUFFER.with_borrow_mut(|buffer| {
                let mut buffer = ReadBuf::new(buffer);
                ready!(Pin::new(&mut *from).poll_read(context, &mut buffer))?;
                self.has_input_ended = buffer.filled().is_empty();
                let written = match Pin::new(&mut *to).poll_write(context, buffer.filled())? {
                    Poll::Ready(count) => count,
                    Poll::Pending => 0,
                };
                self.unsent = Bytes::copy_from_slice(&buffer.filled()[written..]);
                Poll::Ready(io::Result::Ok(()))
            }))?;
        }
        Poll::Ready(Ok(()))
    }
}
