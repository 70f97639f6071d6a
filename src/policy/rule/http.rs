//! The methods and the path in `egress(GET,HEAD HOST/PATH)`.

use std::net::IpAddr;

use super::strictness::Strictness;
use crate::request::http::normal_segment;
use crate::request::{HttpRequest, Peer, Protocol, Traffic};
use crate::text::braces;
use crate::text::wildcard::{self, Glob};

#[derive(Clone, Debug)]
pub struct HttpPattern {
    /// Empty for any.
    methods: Vec<String>,
    /// The segments of each alternative. Rules that ask or deny use those in lower case.
    paths: Vec<Vec<Glob>>,
    lower_case_paths: Vec<Vec<Glob>>,
}

/// Splits a rule's argument into its methods, its host and port, and its path.
pub fn split(text: &str) -> Result<(Option<&str>, &str, Option<&str>), String> {
    let (methods, target) = match text.rsplit_once(char::is_whitespace) {
        Some((methods, target)) => (Some(methods), target),
        None => (None, text),
    };
    let Some(slash) = target.find('/').filter(|_| !target.contains("://")) else {
        return Ok((methods, target, None));
    };
    let (host, path) = target.split_at(slash);
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let first = path[1..].split(['/', ':', ']']).next().unwrap_or_default();
    match is_address && first.parse::<u32>().is_ok() {
        true if path[1..].contains('/') => {
            Err("a range has no paths; to mean one address, give its port before the path".into())
        }
        true => Ok((methods, target, None)),
        false => Ok((methods, host, Some(path))),
    }
}

/// The argument that matches only `request` at `authority`.
pub fn text_of(request: &HttpRequest, authority: &str) -> String {
    let path = wildcard::escape(request.path.as_bytes(), "*[{(");
    format!("{} {authority}{path}", request.method)
}

impl HttpPattern {
    pub fn parse(methods: Option<&str>, path: Option<&str>) -> Result<Self, String> {
        let methods = methods.filter(|text| text.trim() != "*").map(parse_methods);
        let path = path.unwrap_or("/**");
        if path.contains(['?', '#']) {
            return Err("a rule sees a request's path, and not its query".into());
        }
        let mut pattern = Self {
            methods: methods.transpose()?.unwrap_or_default(),
            paths: Vec::new(),
            lower_case_paths: Vec::new(),
        };
        for path in braces::expand_glob(path)? {
            let segments = normal_segments(&path)?;
            let globs = segments.iter().map(|segment| glob(segment));
            pattern.paths.push(globs.collect::<Result<_, _>>()?);
            let globs = segments.iter().map(|it| glob(&it.to_ascii_lowercase()));
            pattern
                .lower_case_paths
                .push(globs.collect::<Result<_, _>>()?);
        }
        Ok(pattern)
    }

    /// A rule that allows requests also allows the lookup and the connection that they need, since
    /// guard reads that connection. One that asks or denies also holds where guard may not read.
    pub fn matches(&self, peer: &Peer, strictness: Strictness) -> bool {
        match (&peer.traffic, strictness) {
            (Traffic::Http(request), Strictness::Narrow) => self.allows(request),
            (Traffic::Http(request), Strictness::Wide) => self.restricts(request),
            (Traffic::Unread, Strictness::Narrow) => peer.protocol != Protocol::Udp,
            (Traffic::Encrypted, Strictness::Wide) => true,
            _ => false,
        }
    }

    /// Only if no server could read the path as leading elsewhere.
    fn allows(&self, request: &HttpRequest) -> bool {
        let may_climb = || request.lenient_segments().iter().any(|it| it == "..");
        (self.methods.is_empty() || self.methods.contains(&request.method))
            && self.paths.iter().any(|path| {
                *path == [Glob::Many]
                    || wildcard::matches_all(path, request.segments()) && !may_climb()
            })
    }

    /// If any server could read the path as one that matches.
    fn restricts(&self, request: &HttpRequest) -> bool {
        let is_method = |own: &String| own.eq_ignore_ascii_case(&request.method);
        if !self.methods.is_empty() && !self.methods.iter().any(is_method) {
            return false;
        }
        let standard: Vec<_> = request.segments().map(<[u8]>::to_ascii_lowercase).collect();
        let mut lenient = Vec::new();
        for segment in request.lenient_segments() {
            match &*segment {
                ".." => drop(lenient.pop()),
                _ => lenient.push(segment.to_ascii_lowercase().into_bytes()),
            }
        }
        [standard, lenient].iter().any(|reading| {
            let mut paths = self.lower_case_paths.iter();
            paths.any(|path| wildcard::matches_all(path, reading.iter().map(Vec::as_slice)))
        })
    }
}

fn parse_methods(text: &str) -> Result<Vec<String>, String> {
    let is_method = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|it| it.is_ascii_alphabetic() || it == b'-')
    };
    let words: Vec<_> = text.split(',').map(str::trim).collect();
    if !words.iter().all(|word| is_method(word)) {
        return Err(format!(
            "`{text}` is no list of methods; write one host in each rule, as in \
             `egress(GET,HEAD example.com/docs/**)`"
        ));
    }
    Ok(words.iter().map(|word| word.to_ascii_uppercase()).collect())
}

/// Spelled as in a normalised request. A backslash escapes a wildcard, and so is kept.
fn normal_segments(path: &str) -> Result<Vec<String>, String> {
    let mut segments = Vec::new();
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        // What was encoded is text, and must not become a wildcard.
        let literal = (segment.replace("%2A", "\\*").replace("%2a", "\\*"))
            .replace("%5B", "\\[")
            .replace("%5b", "\\[");
        let pieces: Vec<_> = literal.split('\\').map(normal_segment).collect();
        match pieces.join("\\") {
            dots if dots == "." || dots == ".." => {
                return Err(
                    "paths are compared once `.` and `..` are resolved; leave those out".into(),
                );
            }
            segment => segments.push(segment),
        }
    }
    Ok(segments)
}

fn glob(segment: &str) -> Result<Glob, String> {
    match segment {
        "**" => Ok(Glob::Many),
        _ => Glob::parse(segment),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::peer::{PeerPattern, parse_peer, text_of};
    use super::*;

    fn peer(method: &str, path: &str) -> Peer {
        Peer {
            traffic: HttpRequest::new(method, path).into(),
            ..parse_peer("a.test:443").unwrap()
        }
    }

    /// Whether the rule would allow the request, and whether it would deny it.
    fn verdicts(rule: &str, method: &str, path: &str) -> [bool; 2] {
        let (pattern, peer) = (PeerPattern::parse(rule).unwrap(), peer(method, path));
        [Strictness::Narrow, Strictness::Wide].map(|it| pattern.matches(&peer, it))
    }

    #[test]
    fn an_unclear_path_is_denied_and_not_allowed() {
        let rule = "get, HEAD a.test/repos/{acme,b}/**";
        for (method, path, expected) in [
            ("GET", "/repos/acme", [true; 2]),
            ("HEAD", "//repos/x/../%62/@a%2Fb/", [true; 2]),
            ("POST", "/repos/acme/x", [false; 2]),
            ("GET", "/repos/acme2", [false; 2]),
            ("GET", "/repos/acme/%2e%2e/other", [false; 2]),
            ("get", "/repos/acme/x", [false, true]),
            ("GET", "/REPOS/acme;v=1/x", [false, true]),
            ("GET", "/repos%2Facme/x", [false, true]),
            ("GET", "/repos/acme/..%2Fother", [false, true]),
            ("GET", "/repos/acme/..;/other", [false, true]),
            ("GET", "/repos/acme/%252e%252e/other", [false, true]),
            ("GET", "/repos/other/..\\acme/x", [false, true]),
        ] {
            assert_eq!(verdicts(rule, method, path), expected, "{method} {path}");
        }
        assert_eq!(verdicts("a.test:443/x/*", "PUT", "/x/y"), [true; 2]);
        assert_eq!(verdicts("PUT *.test", "PUT", "/..%2F"), [true; 2]);
    }

    #[test]
    fn mistakes_are_named() {
        for (rule, cause) in [
            ("a.test b.test", "no list of methods"),
            ("GET a.test/x?y=1", "not its query"),
            ("GET a.test/x/../y", "leave those out"),
            ("GET 10.0.0.0/8:80/x", "a range has no paths"),
            ("GET https://a.test/x/**", "`egress(GET a.test/x/**)`"),
        ] {
            let error = PeerPattern::parse(rule).unwrap_err();
            assert!(error.contains(cause), "{rule}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::text::seeded(256))]

        #[test]
        fn the_rule_for_a_request_matches_it_and_no_longer_one(path in r"(/[ab*\[\]{,}()%2A5é:]{1,5}){1,3}") {
            let rule = text_of(&peer("GET", &path));
            prop_assert_eq!(verdicts(&rule, "GET", &path), [true; 2], "{}", rule);
            prop_assert_eq!(verdicts(&rule, "GET", &format!("{path}z")), [false; 2]);
        }
    }
}
