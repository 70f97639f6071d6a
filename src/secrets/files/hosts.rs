//! The host for which a file of settings gives a secret.

use std::ops::Range;

use super::field::{Assignment, is_quote, lines, trimmed};
use crate::secrets::binding::Host;

/// How far a URL's login may reach to either side of its secret.
const REACH: usize = 1024;

/// The host of the URL in whose login `secret` lies.
pub fn of_login(text: &[u8], secret: &Range<usize>) -> Option<Host> {
    let ends_url = |byte: &u8| *byte <= b' ' || is_quote(*byte) || b"/?#]".contains(byte);
    let before = &text[secret.start.saturating_sub(REACH)..secret.start];
    let scheme = before[..before.iter().rposition(ends_url)? + 1].strip_suffix(b"://")?;
    let scheme = ["https", "http"]
        .into_iter()
        .find(|name| scheme.ends_with(name.as_bytes()))?;
    let after = &text[secret.end..text.len().min(secret.end + REACH)];
    let authority = str::from_utf8(after.split(ends_url).next()?).ok()?;
    format!("{scheme}://{}", authority.rsplit_once('@')?.1)
        .parse()
        .ok()
}

/// Where each section of git's settings starts, with the host of one like `[http "URL"]`.
pub fn of_git_sections(text: &[u8]) -> Vec<(usize, Option<Host>)> {
    let mut sections = Vec::new();
    for line in lines(text).map(|line| trimmed(text, line)) {
        let header = String::from_utf8_lossy(&text[line.clone()]);
        if header.trim_start_matches('\u{feff}').starts_with('[') {
            let url = header.split('"').nth(1).filter(|url| url.contains("://"));
            sections.push((line.start, url.and_then(|url| url.parse().ok())));
        }
    }
    sections
}

/// The registries that npm's settings name.
pub struct Registries {
    /// That of a setting which names none itself.
    default: Option<Host>,
    /// What follows `http://` in the addresses of those without TLS.
    plain: Vec<String>,
}

impl Registries {
    pub fn new(text: &[u8], assignments: &[Assignment]) -> Self {
        let mut registries = Self {
            default: None,
            plain: Vec::new(),
        };
        for Assignment { name, value, .. } in assignments {
            let line = text[..value.start].rsplit(|&byte| byte == b'\n').next();
            let is_comment = matches!(line.unwrap_or_default().trim_ascii(), [b'#' | b';', ..]);
            if !name.ends_with("registry") || is_comment {
                continue;
            }
            let url = String::from_utf8_lossy(&text[value.clone()]);
            if name == "registry" {
                registries.default = url.parse().ok();
            }
            if let Some(rest) = url.strip_prefix("http://") {
                registries.plain.push(authority_of(rest).to_owned());
            }
        }
        registries
    }

    /// The host of a setting such as `//registry.example/path/:_authToken`.
    pub fn host_of(&self, name: &str) -> Option<Host> {
        let Some(address) = name.strip_prefix("//") else {
            return self.default.clone().filter(|_| name.starts_with('_'));
        };
        let authority = authority_of(address.rsplit_once(':')?.0);
        let is_plain = self.plain.iter().any(|plain| plain == authority);
        let scheme = if is_plain { "http" } else { "https" };
        format!("{scheme}://{authority}").parse().ok()
    }
}

fn authority_of(address: &str) -> &str {
    address.split('/').next().unwrap_or(address)
}
