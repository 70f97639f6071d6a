//! The hosts to which a secret may be sent.

use std::fmt;
use std::str::FromStr;

use url::Url;

/// Says that the secret of this name is for these hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub name: String,
    pub hosts: Vec<Host>,
}

/// `api.example`, `*.example`, `api.example:8443`, or a URL, whose path does not count. Only a
/// host that is written with `http://` gets a secret without TLS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    name: String,
    /// It stands for the names below `name`.
    is_domain: bool,
    port: Option<u16>,
    is_plain: bool,
}

/// Where a request goes.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    /// A name, or an address without brackets.
    pub host: &'a str,
    pub port: u16,
    /// Whether guard has verified, or will verify, the server's certificate for `host`.
    pub is_tls: bool,
}

#[derive(Debug)]
pub struct InvalidHost;

impl fmt::Display for InvalidHost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("expected a host such as api.example, *.example.com or http://localhost:8080")
    }
}

impl std::error::Error for InvalidHost {}

impl FromStr for Host {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("", text.trim()));
        let is_plain = scheme.eq_ignore_ascii_case("http");
        let is_domain = rest.starts_with("*.");
        let rest = rest.strip_prefix("*.").unwrap_or(rest);
        let url = Url::parse(&format!("https://{rest}")).map_err(|_| InvalidHost)?;
        // The parser drops a scheme's own port, so the port is read under a scheme that has none.
        let port = Url::parse(&format!("any://{rest}"))
            .map_err(|_| InvalidHost)?
            .port();
        let name = url.host_str().ok_or(InvalidHost)?;
        let name = name.trim_matches(['[', ']']).trim_end_matches('.');
        let is_web = is_plain || scheme.is_empty() || scheme.eq_ignore_ascii_case("https");
        let is_name = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
        if !is_web || !is_name || name.is_empty() || is_domain && !name.contains('.') {
            return Err(InvalidHost);
        }
        Ok(Self {
            name: name.to_owned(),
            is_domain,
            port: port.or(is_plain.then_some(80)),
            is_plain,
        })
    }
}

impl Host {
    pub fn covers(&self, destination: Destination) -> bool {
        destination.is_tls != self.is_plain
            && self.port.is_none_or(|port| port == destination.port)
            && self.has_name(destination.host.trim_end_matches('.').as_bytes())
    }

    fn has_name(&self, name: &[u8]) -> bool {
        let (start, end) = name.split_at(name.len().saturating_sub(self.name.len()));
        end.eq_ignore_ascii_case(self.name.as_bytes())
            && match self.is_domain {
                true => start.ends_with(b"."),
                false => start.is_empty(),
            }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.is_plain { "http://" } else { "" };
        match &self.name {
            name if self.is_domain => write!(out, "{scheme}*.{name}")?,
            name if name.contains(':') => write!(out, "{scheme}[{name}]")?,
            name => write!(out, "{scheme}{name}")?,
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}
