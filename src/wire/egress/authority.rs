//! The host that an HTTP request is for.

use std::net::IpAddr;

use hyper::header::{HOST, HeaderValue, TRANSFER_ENCODING};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Uri, Version};
use url::Host;

use super::opening::Malformed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// A name in lower case and without a final dot, or an address without brackets.
    pub host: String,
    pub port: u16,
    /// The request asks its peer to act as a proxy: it is a `CONNECT`, or has a whole URL.
    pub is_for_proxy: bool,
}

/// What `head` names, if anything. A head that servers could read in different ways is refused.
pub fn named_by(head: &Parts) -> Result<Option<Named>, Malformed> {
    let codings: Vec<_> = head.headers.get_all(TRANSFER_ENCODING).iter().collect();
    if codings.len() > 1
        || (codings.iter()).any(|it| !it.as_bytes().eq_ignore_ascii_case(b"chunked"))
    {
        return Err("it is not clear where its body ends".into());
    }
    let in_header = match head.headers.get_all(HOST).iter().collect::<Vec<_>>()[..] {
        [] => None,
        [value] => Some(value.as_bytes()).filter(|value| !value.is_empty()),
        _ => return Err("it has several Host headers".into()),
    };
    let is_connect = head.method == Method::CONNECT;
    let default_port = match head.uri.scheme_str() {
        None if is_connect => 443,
        None | Some("http" | "ws") => 80,
        Some("https" | "wss") if !is_connect => 443,
        Some("ftp") => 21,
        Some(_) => return Err("its URL has an unknown scheme".into()),
    };
    let is_http2 = head.version == Version::HTTP_2;
    let in_header = || in_header.map(|it| parse(it, default_port)).transpose();
    let (host, port) = match head.uri.authority() {
        None if is_connect => return Err("it names no host".into()),
        None => match in_header()? {
            Some(named) => named,
            None => return Ok(None),
        },
        Some(_) if head.uri.scheme().is_some() == is_connect => {
            return Err("its target does not fit its method".into());
        }
        Some(authority) => {
            let in_url = parse(without_login(authority, is_connect)?, default_port)?;
            if is_http2 && in_header()?.is_some_and(|other| other != in_url) {
                return Err("its Host is not its :authority".into());
            }
            in_url
        }
    };
    Ok(Some(Named {
        host,
        port,
        is_for_proxy: is_connect || !is_http2 && head.uri.authority().is_some(),
    }))
}

/// Has `head` name `named` to a proxy, spelled as it was judged, and nowhere another host.
pub fn address_to_proxy(head: &mut Parts, named: &Named) -> Result<(), Malformed> {
    let mut authority = match named.host.parse() {
        Ok(IpAddr::V6(address)) => format!("[{address}]"),
        _ => named.host.clone(),
    };
    let scheme = head.uri.scheme_str().unwrap_or("http");
    let is_connect = head.method == Method::CONNECT;
    if is_connect || (scheme, named.port) != ("http", 80) {
        authority += &format!(":{}", named.port);
    }
    let login = head
        .uri
        .authority()
        .and_then(|it| it.as_str().rsplit_once('@'));
    let login = login.map_or(String::new(), |(login, _)| format!("{login}@"));
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    head.uri = match is_connect {
        true => authority.parse::<Uri>()?,
        false if path.starts_with(['/', '?']) => {
            format!("{scheme}://{login}{authority}{path}").parse()?
        }
        false => return Err("its path does not start with a slash".into()),
    };
    head.headers.insert(HOST, HeaderValue::try_from(authority)?);
    Ok(())
}

fn without_login(authority: &Authority, is_connect: bool) -> Result<&[u8], Malformed> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:%".contains(&byte);
    match authority.as_str().rsplit_once('@') {
        None => Ok(authority.as_str().as_bytes()),
        Some((login, rest)) if !is_connect && login.bytes().all(is_plain) => Ok(rest.as_bytes()),
        Some(_) => Err("it names no valid host".into()),
    }
}

/// Reads `HOST[:PORT]`.
fn parse(text: &[u8], default_port: u16) -> Result<(String, u16), Malformed> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(byte);
    let parsed = || {
        let text = str::from_utf8(text)
            .ok()
            .filter(|_| text.iter().all(is_plain))?;
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, "")) => (host, default_port),
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, default_port),
        };
        let host = match Host::parse(host).ok()? {
            Host::Domain(name) => name.strip_suffix('.').unwrap_or(&name).to_owned(),
            Host::Ipv4(address) => address.to_string(),
            Host::Ipv6(address) => address.to_canonical().to_string(),
        };
        let is_name = host.len() <= 253 && host.split('.').all(|label| !label.is_empty());
        is_name.then_some((host, port))
    };
    parsed().ok_or_else(|| "it names no valid host".into())
}

#[cfg(test)]
mod tests {
    use hyper::Request;
    use proptest::prelude::*;

    use super::*;

    fn head(method: &str, target: &str, hosts: &[&str]) -> Option<Parts> {
        let mut request = Request::builder().method(method).uri(target);
        for host in hosts {
            request = request.header(HOST, *host);
        }
        Some(request.body(()).ok()?.into_parts().0)
    }

    #[test]
    fn the_proxy_gets_only_the_host_that_was_judged() {
        for (method, target, judged) in [
            ("CONNECT", "Good.Test.:443", "good.test:443"),
            ("CONNECT", "0x7f.1:22", "127.0.0.1:22"),
            ("GET", "http://good.test/x?y", "good.test:80"),
            ("GET", "http://good.test#@other.test/", "good.test:80"),
        ] {
            let mut head = head(method, target, &["other.test"]).unwrap();
            let named = named_by(&head).unwrap().unwrap();
            assert_eq!(format!("{}:{}", named.host, named.port), judged);
            address_to_proxy(&mut head, &named).unwrap();
            assert!(!format!("{head:?}").contains("other.test"), "{head:?}");
        }
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for (method, target, hosts) in [
            ("CONNECT", "good.test@other.test:443", &[][..]),
            ("CONNECT", "other.test;.good.test:443", &[]),
            ("CONNECT", "/", &["good.test"]),
            ("GET", "other.test", &["good.test"]),
            ("GET", "gopher://good.test:70/", &[]),
            ("GET", "/", &["good.test", "other.test"]),
            ("GET", "/", &["other.test, good.test"]),
            ("GET", "/", &["good.test:80@other.test"]),
            ("GET", "/", &["other.test%2e.good.test"]),
        ] {
            let head = head(method, target, hosts).unwrap();
            assert!(named_by(&head).is_err(), "{head:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::text::seeded(1024))]

        #[test]
        fn what_is_passed_on_reads_as_what_was_judged(rest in r"[a1.:@/\\#%\[\]?]{1,8}", is_connect: bool) {
            let (method, scheme) = if is_connect { ("CONNECT", "") } else { ("GET", "http://") };
            if let Some(mut head) = head(method, &format!("{scheme}{rest}"), &[])
                && let Ok(Some(named)) = named_by(&head)
                && address_to_proxy(&mut head, &named).is_ok()
            {
                prop_assert_eq!(named_by(&head), Ok(Some(named)));
            }
        }
    }
}
