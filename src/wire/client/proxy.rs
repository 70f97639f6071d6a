//! Which proxy a request of guard's own takes, by curl's rules, and the way through it.

use std::io;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Request;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use crate::wire::body;
use crate::wire::server::{Server, Version};
use crate::wire::stream::{AnyStream, after_upgrade};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Http,
    Https,
    Socks,
}

pub struct Proxy {
    pub kind: Kind,
    /// A name, or an address without brackets.
    pub host: String,
    /// `None` if the variable gives none.
    pub port: Option<u16>,
    pub login: Option<Login>,
}

#[derive(Clone)]
pub struct Login {
    user: Vec<u8>,
    password: Vec<u8>,
}

impl Login {
    pub fn of(url: &Url) -> Option<Self> {
        (!url.username().is_empty() || url.password().is_some()).then(|| Self {
            user: percent_decode_str(url.username()).collect(),
            password: percent_decode_str(url.password().unwrap_or_default()).collect(),
        })
    }

    /// Whether `authorization` is a Basic login of this user, with whatever password.
    pub fn is_user_of(&self, authorization: &[u8]) -> bool {
        let decoded = authorization
            .strip_prefix(b"Basic ")
            .and_then(|it| BASE64_STANDARD.decode(it).ok());
        decoded.is_some_and(|login| login.split(|byte| *byte == b':').next() == Some(&self.user))
    }

    pub fn basic(&self) -> String {
        let joined = [&self.user[..], &self.password].join(&b':');
        format!("Basic {}", BASE64_STANDARD.encode(joined))
    }
}

/// A URL's host: a name in lower case and without a final dot, or an address without brackets.
pub fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    host.trim_matches(['[', ']', '.']).to_ascii_lowercase()
}

impl Proxy {
    /// Reads the value of a variable such as `https_proxy`.
    pub fn parse(value: &str) -> Option<Self> {
        let value = value.trim();
        let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
        let kind = match &*scheme.to_ascii_lowercase() {
            "http" => Kind::Http,
            "https" => Kind::Https,
            "socks5" | "socks5h" => Kind::Socks,
            _ => return None,
        };
        // Under a scheme that has no default port, the parser keeps an explicit 80.
        let url = Url::parse(&format!("proxy://{rest}")).ok()?;
        Some(Self {
            kind,
            host: Some(host_of(&url)).filter(|host| !host.is_empty())?,
            port: url.port(),
            login: Login::of(&url),
        })
    }

    /// The proxy for `url`, if `variable` gives one. This machine is never reached through one.
    pub fn for_url(
        url: &Url,
        variable: impl Fn(&str) -> Option<String>,
    ) -> io::Result<Option<Self>> {
        // Curl ignores `HTTP_PROXY`, which a web server sets from a request's header.
        let names: &[&str] = match url.scheme() {
            "https" => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
            _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
        };
        let exempt = first_set(&["no_proxy", "NO_PROXY"], &variable).unwrap_or_default();
        let host = host_of(url);
        match first_set(names, &variable) {
            Some(_) if is_exempt(&host, "localhost,127.0.0.0/8,::1") => Ok(None),
            Some(_) if is_exempt(&host, &exempt.1) => Ok(None),
            Some((name, value)) => Self::parse(&value).map(Some).ok_or_else(|| {
                let reason = format!("{name} names no http, https or socks5 proxy");
                io::Error::new(io::ErrorKind::InvalidInput, reason)
            }),
            None => Ok(None),
        }
    }

    pub fn port_or_default(&self) -> u16 {
        let default = if self.kind == Kind::Https { 443 } else { 1080 };
        self.port.unwrap_or(default)
    }

    pub fn authorization(&self) -> Option<String> {
        self.login.as_ref().map(Login::basic)
    }

    /// Has the proxy at the other end of `stream` open a tunnel to the server of `url`.
    pub async fn tunnel(&self, stream: AnyStream, url: &Url) -> io::Result<AnyStream> {
        let port = url.port_or_known_default().unwrap_or_default();
        if self.kind == Kind::Socks {
            return self.tunnel_by_socks(stream, &host_of(url), port).await;
        }
        let target = format!("{}:{port}", url.host_str().unwrap_or_default());
        let mut request = Request::connect(&target).header(HOST, &target);
        if let Some(login) = self.authorization() {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
        let request = request.body(body::full("")).map_err(io::Error::other)?;
        let reply = Server::new(stream, Version::Http1).send(request).await?;
        if !reply.status().is_success() {
            return Err(refusal(&format!("status {}", reply.status())));
        }
        let upgraded = hyper::upgrade::on(reply).await;
        upgraded.map(after_upgrade).map_err(io::Error::other)
    }

    /// RFC 1928, with the login of RFC 1929. The proxy looks the name up.
    async fn tunnel_by_socks(
        &self,
        mut stream: AnyStream,
        host: &str,
        port: u16,
    ) -> io::Result<AnyStream> {
        stream.write_all(&[5, 2, 0, 2]).await?;
        match (stream.read_u16().await?.to_be_bytes(), &self.login) {
            ([5, 0], _) => {}
            ([5, 2], Some(Login { user, password })) => {
                let login = [vec![1], counted(user)?, counted(password)?];
                stream.write_all(&login.concat()).await?;
                if stream.read_u16().await?.to_be_bytes()[1] != 0 {
                    return Err(refusal("the login is wrong"));
                }
            }
            _ => return Err(refusal("it wants another kind of login")),
        }
        let (kind, address) = match host.parse() {
            Ok(IpAddr::V4(address)) => (1, address.octets().to_vec()),
            Ok(IpAddr::V6(address)) => (4, address.octets().to_vec()),
            Err(_) => (3, counted(host.as_bytes())?),
        };
        let request = [&[5, 1, 0, kind][..], &address, &port.to_be_bytes()];
        stream.write_all(&request.concat()).await?;
        let length = match stream.read_u32().await?.to_be_bytes() {
            [5, 0, _, 1] => 4,
            [5, 0, _, 4] => 16,
            [5, 0, _, 3] => stream.read_u8().await?.into(),
            [_, code, ..] => return Err(refusal(&format!("SOCKS error {code}"))),
        };
        // The proxy's own address and port.
        stream.read_exact(&mut vec![0; length + 2]).await?;
        Ok(stream)
    }
}

fn first_set<'a>(
    names: &[&'a str],
    variable: &impl Fn(&str) -> Option<String>,
) -> Option<(&'a str, String)> {
    let mut values = names
        .iter()
        .filter_map(|name| Some((*name, variable(name)?)));
    values.find(|(_, value)| !value.trim().is_empty())
}

/// Whether `list`, in the form of `no_proxy`, holds `host`.
fn is_exempt(host: &str, list: &str) -> bool {
    let address = host.parse::<IpAddr>().ok();
    let entries = list.split([',', ' ', '\t']).map(str::trim);
    list.trim() == "*"
        || entries.filter(|entry| !entry.is_empty()).any(|entry| {
            let entry = entry.trim_matches(['[', ']', '.']).to_ascii_lowercase();
            match address {
                Some(address) => {
                    entry.parse() == Ok(address)
                        || (entry.parse::<IpNet>()).is_ok_and(|range| range.contains(&address))
                }
                None => host == entry || host.ends_with(&format!(".{entry}")),
            }
        })
}

fn counted(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let length = u8::try_from(bytes.len()).map_err(|_| refusal("a name is too long for SOCKS"))?;
    Ok([&[length], bytes].concat())
}

fn refusal(why: &str) -> io::Error {
    let text = format!("the proxy opened no tunnel: {why}");
    io::Error::new(io::ErrorKind::PermissionDenied, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let proxy = Proxy::for_url(&url.parse().unwrap(), variable).unwrap();
        proxy.map(|proxy| proxy.host)
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let set = [("HTTPS_PROXY", "secure"), ("HTTP_PROXY", "ignored")];
        assert_eq!(chosen("https://a.test", &set).unwrap(), "secure");
        assert_eq!(chosen("http://a.test", &set), None);
        assert_eq!(chosen("https://127.0.0.2", &set), None);
        let set = [("http_proxy", ""), ("ALL_PROXY", "socks5h://all:1")];
        assert_eq!(chosen("http://a.test", &set).unwrap(), "all");
    }

    #[test]
    fn no_proxy_holds_domains_and_ranges() {
        let list = "Corp.test, .inner.test 10.0.0.0/8,2001:db8::1";
        let set = [("all_proxy", "proxy"), ("NO_PROXY", list)];
        for host in [
            "corp.test.",
            "a.b.corp.test",
            "inner.test",
            "10.1.2.3",
            "[2001:db8::1]",
        ] {
            assert_eq!(chosen(&format!("http://{host}"), &set), None, "{host}");
        }
        for host in ["mycorp.test", "corp.test.example", "11.0.0.1"] {
            assert!(chosen(&format!("http://{host}"), &set).is_some(), "{host}");
        }
    }

    #[test]
    fn variables_as_people_write_them() {
        let proxy = Proxy::parse(" HTTP://ann:p%40ss@Proxy.Example:80/\r").unwrap();
        assert_eq!((&*proxy.host, proxy.port), ("proxy.example", Some(80)));
        assert_eq!(proxy.authorization().unwrap(), "Basic YW5uOnBAc3M=");
        assert_eq!(Proxy::parse("http://[::1]").unwrap().host, "::1");
        assert!(
            ["", "ftp://a", "http://:x"]
                .iter()
                .all(|it| Proxy::parse(it).is_none())
        );
    }
}
