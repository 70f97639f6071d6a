//! What `scripts/fuzz` feeds with the first bytes of a connection.

use hyper::Request;

use super::authority::{address_to_proxy, named_by};
use super::opening::{self, Guess, HelloReader};
use crate::request::HttpRequest;
use crate::request::http::without_dot_segments;

/// However the bytes are split, they have the same meaning.
pub fn opening(bytes: &[u8]) {
    match opening::guess(bytes) {
        Guess::Tls => {
            let whole = HelloReader::default().push(bytes).ok().flatten();
            let mut reader = HelloReader::default();
            let split = bytes
                .chunks(3)
                .find_map(|piece| reader.push(piece).transpose());
            assert_eq!(whole, split.and_then(Result::ok));
        }
        Guess::Http if opening::has_head(bytes) == Ok(true) => head(bytes),
        Guess::Http => {}
        _ => return,
    }
    assert!((1..bytes.len()).all(|length| opening::guess(&bytes[..length]) != Guess::Other));
}

/// What is passed on names the host and the path that were judged.
fn head(bytes: &[u8]) {
    let mut room = [httparse::EMPTY_HEADER; crate::wire::server::MOST_HEADERS];
    let mut parsed = httparse::Request::new(&mut room);
    parsed.parse(bytes).expect("it has been parsed before");
    let mut request = Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default());
    for header in &*parsed.headers {
        request = request.header(header.name, header.value);
    }
    let Ok((mut head, ())) = request.body(()).map(Request::into_parts) else {
        return;
    };
    let judged = HttpRequest::new("GET", head.uri.path());
    assert_eq!(
        HttpRequest::new("GET", &without_dot_segments(head.uri.path())),
        judged
    );
    if let Ok(Some(named)) = named_by(&head)
        && address_to_proxy(&mut head, &named).is_ok()
    {
        let again = named_by(&head).ok().flatten().expect("it names a host");
        assert_eq!((again.host, again.port), (named.host, named.port));
    }
}
