//! What guard has read of a connection: as a rule nothing, or else one HTTP request.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

/// What stays encoded in a normalised path, beside all that is not ASCII.
const ENCODED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'%')
    .add(b'/')
    .add(b'\\')
    .add(b'?')
    .add(b'#');
/// How many layers of servers and frameworks might each decode a path.
const MOST_DECODINGS: usize = 4;

/// What is sent to a peer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Traffic {
    /// Nothing yet: the request is a lookup, a connect, or a host that a command names.
    #[default]
    Unread,
    /// TLS that guard does not open.
    Encrypted,
    /// Another protocol than HTTP.
    NotHttp,
    /// One HTTP request.
    Http(Box<HttpRequest>),
}

impl Traffic {
    /// The HTTP request, if it is one.
    pub fn http(&self) -> Option<&HttpRequest> {
        match self {
            Self::Http(request) => Some(request),
            _ => None,
        }
    }
}

/// An HTTP request as rules see it. Its query is left out, since that often holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpRequest {
    /// Such as `GET`.
    pub method: String,
    /// It starts with `/`, and has no `.` or `..` segments and no needless percent-encoding.
    pub path: String,
}

impl HttpRequest {
    /// Normalises `path`.
    pub fn new(method: &str, path: &str) -> Self {
        let path = without_dot_segments(path);
        let segments: Vec<_> = path.split('/').map(normal_segment).collect();
        Self {
            method: method.to_owned(),
            path: segments.join("/"),
        }
    }

    /// The segments of the path, as the standard reads it. Empty ones do not count.
    pub(crate) fn segments(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let all = self.path.split('/').map(str::as_bytes);
        all.filter(|segment| !segment.is_empty())
    }

    /// The segments as the most lenient server would read them, with their `..` still in place. It
    /// decodes more than once, takes `\` and `%2F` for `/`, and drops `;parameters`.
    pub(crate) fn lenient_segments(&self) -> Vec<String> {
        let mut path = self.path.clone().into_bytes();
        for _ in 0..MOST_DECODINGS {
            path = percent_decode(&path).collect();
        }
        path.split(|byte| b"/\\".contains(byte))
            .filter_map(|segment| segment.split(|byte| b";\0".contains(byte)).next())
            .map(<[u8]>::trim_ascii)
            .filter(|segment| !segment.is_empty() && *segment != b".")
            .map(|segment| percent_encode(segment, ENCODED).to_string())
            .collect()
    }
}

impl From<HttpRequest> for Traffic {
    fn from(request: HttpRequest) -> Self {
        Self::Http(Box::new(request))
    }
}

/// One spelling for all that decode to the same segment.
pub(crate) fn normal_segment(segment: &str) -> String {
    let decoded: Vec<_> = percent_decode(segment.as_bytes()).collect();
    percent_encode(&decoded, ENCODED).to_string()
}

/// Resolves `.` and `..` as RFC 3986 does, also where they are encoded. All else stays as it is.
pub(crate) fn without_dot_segments(path: &str) -> String {
    let mut kept = Vec::new();
    let mut ends_in_dots = false;
    for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
        let decoded = percent_decode(segment.as_bytes());
        let is_parent = decoded.clone().eq(*b"..");
        ends_in_dots = is_parent || decoded.eq(*b".");
        if is_parent {
            kept.pop();
        } else if !ends_in_dots {
            kept.push(segment);
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    format!("/{}", kept.join("/"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_a_path_become_one() {
        for (path, normal) in [
            ("", "/"),
            ("/a/%2e%2E/b/./%63", "/b/c"),
            ("/../a//b/..", "/a//"),
            ("/%40scope%2fname/é %", "/@scope%2Fname/%C3%A9%20%25"),
        ] {
            assert_eq!(HttpRequest::new("GET", path).path, normal);
        }
    }

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn what_is_passed_on_reads_as_what_was_judged(path in r"(/|\.|%2e|%2f|%25|%|2|e|a|;|\\){0,12}") {
            let judged = HttpRequest::new("GET", &path);
            prop_assert_eq!(&HttpRequest::new("GET", &without_dot_segments(&path)), &judged);
            prop_assert_eq!(&HttpRequest::new("GET", &judged.path), &judged);
            prop_assert!(judged.segments().all(|segment| segment != b".."));
        }
    }
}
