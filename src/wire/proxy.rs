//! What passes between a client and its HTTP proxy once a request has been allowed: that request's
//! body, the reply, and the tunnel if the reply opens one. Nothing else, since it was not judged.

use std::io::{self, ErrorKind};

use super::http::{self, Body, ProxyRequest};

pub struct Exchange {
    request: ProxyRequest,
    upload: Upload,
    /// Whether the final reply opened a tunnel, once its head has passed.
    is_tunnel: Option<bool>,
}

/// What the client's next bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Upload {
    /// This many bytes of the body or of a chunk.
    Content(u64),
    ChunkEnd,
    ChunkSize,
    AfterBody,
}

impl Exchange {
    /// Also returns what the proxy gets first.
    pub fn new(mut request: ProxyRequest) -> (Self, Vec<u8>) {
        let upload = match request.body {
            Body::Length(0) => Upload::AfterBody,
            Body::Length(length) => Upload::Content(length),
            Body::Chunks => Upload::ChunkSize,
        };
        let head = std::mem::take(&mut request.head);
        (
            Self {
                request,
                upload,
                is_tunnel: None,
            },
            head,
        )
    }

    /// Whether the client has sent its request, and the proxy has yet to reply.
    pub fn awaits_reply(&self) -> bool {
        self.upload == Upload::AfterBody && self.is_tunnel.is_none()
    }

    /// Takes some of the client's bytes, and returns how many; 0 if it needs more or must wait.
    /// Chunks are framed anew, so that the proxy cannot find their end elsewhere than guard.
    pub fn upload(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<usize> {
        match (self.upload, self.is_tunnel) {
            (Upload::Content(left), _) => {
                let count = left.min(input.len() as u64);
                output.extend(&input[..count as usize]);
                self.upload = match (left - count, self.request.body) {
                    (0, Body::Chunks) => Upload::ChunkEnd,
                    (0, Body::Length(_)) => Upload::AfterBody,
                    (left, _) => Upload::Content(left),
                };
                Ok(count as usize)
            }
            (Upload::ChunkEnd | Upload::ChunkSize, _) => {
                match whole(http::read_line(&mut &*input))? {
                    Some(line) => self.frame_chunk(&line, output).map(|()| line.len()),
                    None => Ok(0),
                }
            }
            (Upload::AfterBody, None) => Ok(0),
            (Upload::AfterBody, Some(true)) => pass(input, output),
            // It would be another request.
            (Upload::AfterBody, Some(false)) => Ok(input.len()),
        }
    }

    fn frame_chunk(&mut self, line: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let (text, next) = match httparse::parse_chunk_size(line) {
            _ if self.upload == Upload::ChunkEnd => ("\r\n".into(), Upload::ChunkSize),
            Ok(httparse::Status::Complete((_, 0))) => ("0\r\n\r\n".into(), Upload::AfterBody),
            Ok(httparse::Status::Complete((_, size))) => {
                (format!("{size:x}\r\n"), Upload::Content(size))
            }
            _ => return Err(http::invalid("a chunk has no size")),
        };
        output.extend(text.as_bytes());
        self.upload = next;
        Ok(())
    }

    /// The same for the proxy's bytes.
    pub fn download(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<usize> {
        if self.is_tunnel.is_some() {
            return pass(input, output);
        }
        let Some(head) = whole(http::read(&mut &*input))? else {
            return Ok(0);
        };
        let reply = self.request.reply(&head)?;
        output.extend(reply.head);
        self.is_tunnel = (!reply.is_interim).then_some(reply.opens_tunnel);
        Ok(head.len())
    }
}

fn pass(input: &[u8], output: &mut Vec<u8>) -> io::Result<usize> {
    output.extend_from_slice(input);
    Ok(input.len())
}

/// `None` if the bytes so far hold only a part.
fn whole(read: io::Result<Vec<u8>>) -> io::Result<Option<Vec<u8>>> {
    match read {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_after_the_body_is_passed_on_however_it_is_split() {
        let head = b"POST http://a/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
        let sent = b"02;x=y\r\nab\r\n0\r\n\r\nGET http://other/ HTTP/1.1\r\n\r\n";
        for size in 1..=sent.len() {
            let (mut exchange, _) = Exchange::new(ProxyRequest::parse(head, &|_| None).unwrap());
            exchange
                .download(b"HTTP/1.1 200 OK\r\n\r\n", &mut Vec::new())
                .unwrap();
            let (mut input, mut passed) = (Vec::new(), Vec::new());
            for part in sent.chunks(size) {
                input.extend(part);
                while let used @ 1.. = exchange.upload(&input, &mut passed).unwrap() {
                    input.drain(..used);
                }
            }
            assert_eq!(passed, b"2\r\nab\r\n0\r\n\r\n");
        }
    }
}
