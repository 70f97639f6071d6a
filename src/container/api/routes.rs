//! The endpoints of the Engine API and of Podman's own, and what each is for.

use percent_encoding::percent_decode_str;

use crate::container::daemon::{Failure, encode_path};
use crate::container::ledger::Kind::{self, Container, Exec, Image, Network, Volume};
use crate::request::Verb::{self, Change, Inspect, Remove};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    List,
    /// It does this to the object in its path, and no more.
    On(Kind, Verb),
    /// The same, and has the daemon mount the container's sources.
    Mounting(Verb),
    Start,
    Create(Kind),
    CreateExec,
    Update,
    Connect,
    Disconnect,
    Commit,
    Tag,
    RemoveImages,
    Pull,
    AskRegistry,
    Import,
    Load,
    Push,
    Login,
    Build,
    /// BuildKit's own API follows on this connection.
    BuildKit,
    Prune,
    Unknown,
}

/// Methods, paths and what they are for. The first that fits counts. In a path, `{}` stands for one
/// segment and `{*}` for several. Podman serves each path under `/libpod` too.
const ROUTES: &[(&str, &str, Route)] = &[
    (
        "GET HEAD",
        "/_ping /version /info /events /system/df /containers/json /images/json /networks /volumes \
         /plugins /nodes /secrets /images/get /images/{*}/json /images/{*}/history /images/{*}/get \
         /libpod/networks/json /libpod/volumes/json /libpod/pods/json /libpod/secrets/json \
         /libpod/containers/stats /libpod/containers/{}/exists /libpod/networks/{}/exists \
         /libpod/volumes/{}/exists /libpod/pods/{}/exists /libpod/images/{*}/exists \
         /libpod/images/{*}/tree /libpod/images/export",
        Route::List,
    ),
    // Over a session the daemon calls the client, for the files of a build.
    ("POST", "/session /build/cancel", Route::List),
    ("POST", "/libpod/images/scp/{*}", Route::Unknown),
    (
        "POST",
        "/containers/prune /images/prune /networks/prune /volumes/prune /build/prune \
         /libpod/pods/prune /libpod/system/prune",
        Route::Prune,
    ),
    ("POST", "/containers/create", Route::Create(Container)),
    ("POST", "/networks/create", Route::Create(Network)),
    ("POST", "/volumes/create", Route::Create(Volume)),
    (
        "GET",
        "/containers/{}/json /containers/{}/top /containers/{}/logs /containers/{}/stats \
         /containers/{}/changes /containers/{}/export /libpod/containers/{}/healthcheck",
        Route::On(Container, Inspect),
    ),
    (
        "POST",
        "/containers/{}/wait /libpod/containers/{}/shouldrestart",
        Route::On(Container, Inspect),
    ),
    (
        "GET HEAD",
        "/containers/{}/archive",
        Route::Mounting(Inspect),
    ),
    ("PUT", "/containers/{}/archive", Route::Mounting(Verb::Exec)),
    (
        "POST",
        "/containers/{}/attach",
        Route::On(Container, Verb::Exec),
    ),
    (
        "GET",
        "/containers/{}/attach/ws",
        Route::On(Container, Verb::Exec),
    ),
    (
        "POST",
        "/containers/{}/stop /containers/{}/kill /containers/{}/pause /containers/{}/unpause \
         /containers/{}/rename /containers/{}/resize",
        Route::On(Container, Change),
    ),
    (
        "POST",
        "/containers/{}/start /containers/{}/restart /libpod/containers/{}/init",
        Route::Start,
    ),
    ("POST", "/containers/{}/update", Route::Update),
    ("POST", "/containers/{}/exec", Route::CreateExec),
    ("DELETE", "/containers/{}", Route::On(Container, Remove)),
    ("GET", "/exec/{}/json", Route::On(Exec, Inspect)),
    (
        "POST",
        "/exec/{}/start /exec/{}/resize /libpod/exec/{}/remove",
        Route::On(Exec, Verb::Exec),
    ),
    (
        "GET",
        "/networks/{} /libpod/networks/{}/json",
        Route::On(Network, Inspect),
    ),
    ("POST", "/networks/{}/connect", Route::Connect),
    ("POST", "/networks/{}/disconnect", Route::Disconnect),
    ("DELETE", "/networks/{}", Route::On(Network, Remove)),
    (
        "GET",
        "/volumes/{} /libpod/volumes/{}/json",
        Route::On(Volume, Inspect),
    ),
    ("DELETE", "/volumes/{}", Route::On(Volume, Remove)),
    ("POST", "/images/create /libpod/images/pull", Route::Pull),
    (
        "GET",
        "/images/search /distribution/{*}/json",
        Route::AskRegistry,
    ),
    ("POST", "/libpod/images/import", Route::Import),
    ("POST", "/images/load", Route::Load),
    ("POST", "/images/{*}/push", Route::Push),
    ("POST", "/images/{*}/tag", Route::Tag),
    ("POST", "/libpod/images/{*}/untag", Route::On(Image, Change)),
    ("DELETE", "/libpod/images/remove", Route::RemoveImages),
    ("DELETE", "/images/{*}", Route::On(Image, Remove)),
    ("POST", "/commit", Route::Commit),
    ("POST", "/auth", Route::Login),
    ("POST", "/build", Route::Build),
    ("POST", "/grpc", Route::BuildKit),
];

/// A request's method, path and parameters, decoded.
#[derive(Clone, Debug)]
pub struct Head {
    pub method: String,
    pub route: Route,
    /// Such as `/v1.41`, or empty.
    version: String,
    /// What stands before and after the name of the object in the path.
    around: (String, String),
    pub name: String,
    pub parameters: Vec<(String, String)>,
}

impl Head {
    pub fn parse(method: &str, path: &str, query: &str) -> Result<Self, Failure> {
        let path = percent_decode_str(path)
            .decode_utf8()
            .map_err(Failure::malformed)?;
        let path = path.strip_suffix('/').unwrap_or(&path);
        let mut segments = path.split('/');
        // The daemon would redirect such a path, and routers differ in what they make of it.
        if segments.next() != Some("") || segments.any(|it| ["", ".", ".."].contains(&it)) {
            return Err(Failure::malformed("its path has an empty or a dot segment"));
        }
        let (version, path) = path.split_at(length_of_version(path));
        let mut head = Self {
            method: method.to_owned(),
            route: Route::Unknown,
            version: version.to_owned(),
            around: (path.to_owned(), String::new()),
            name: String::new(),
            parameters: form_pairs(query.as_bytes()),
        };
        let of_method = ROUTES
            .iter()
            .filter(|(methods, ..)| methods.split(' ').any(|it| it == method));
        for (_, patterns, route) in of_method {
            let mut patterns = patterns.split_ascii_whitespace();
            if let Some((before, name, after)) = patterns.find_map(|it| split_by(it, path)) {
                (head.route, head.name) = (*route, name.to_owned());
                head.around = (before.to_owned(), after.to_owned());
                break;
            }
        }
        Ok(head)
    }

    pub fn is_libpod(&self) -> bool {
        self.around.0.starts_with("/libpod/")
    }

    /// Whether its body is an archive, or anything else that passes unread.
    pub fn streams_body(&self) -> bool {
        use Route::*;
        matches!(self.route, Pull | Import | Load | Build | Unknown) || self.method == "PUT"
    }

    /// Whether the daemon takes the connection over for a container's input and output.
    pub fn is_hijacked(&self) -> bool {
        let (start, end) = (&self.around.0, &self.around.1);
        end == "/attach" || end == "/start" && start.ends_with("/exec/")
    }

    /// The path without its version.
    pub fn path(&self) -> String {
        [&*self.around.0, &self.name, &self.around.1].concat()
    }

    /// The path and the query that are forwarded.
    pub fn target(&self) -> String {
        let path = encode_path(&[&*self.version, &self.path()].concat());
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        match query.extend_pairs(&self.parameters).finish() {
            query if query.is_empty() => path,
            query => format!("{path}?{query}"),
        }
    }

    /// The values of a parameter that are not empty. Podman ignores the case of its name.
    pub fn values(&self, name: &str) -> Vec<String> {
        let named = self.parameters.iter();
        let named =
            named.filter(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_empty());
        named.map(|(_, value)| value.clone()).collect()
    }

    /// The one value of a parameter. Docker takes the first of several and Podman the last, so the
    /// others are dropped.
    pub fn value(&mut self, name: &str) -> String {
        let value = self.values(name).into_iter().next().unwrap_or_default();
        self.set(name, &value);
        value
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.parameters
            .retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        if !value.is_empty() {
            self.parameters.push((name.to_owned(), value.to_owned()));
        }
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.values(name).iter().any(|value| is_true(value))
    }
}

/// As Docker reads a switch.
pub fn is_true(value: &str) -> bool {
    let off = ["", "0", "no", "false", "none"];
    !off.contains(&&*value.trim().to_ascii_lowercase())
}

pub fn form_pairs(text: &[u8]) -> Vec<(String, String)> {
    url::form_urlencoded::parse(text).into_owned().collect()
}

/// Of the `/v1.41` or `/v4.3.1-dev` that `path` starts with.
fn length_of_version(path: &str) -> usize {
    let first = path[path.len().min(1)..].split('/').next().unwrap_or("");
    match first.as_bytes() {
        [b'v', b'0'..=b'9', ..] => 1 + first.len(),
        _ => 0,
    }
}

/// If `path` fits `pattern`: the name in it, with what stands before and after that.
fn split_by<'a>(pattern: &str, path: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let (start, rest) = pattern.split_once('{').unwrap_or((pattern, ""));
    let tail = path
        .strip_prefix(start)
        .or_else(|| path.strip_prefix("/libpod")?.strip_prefix(start))?;
    let Some((wildcard, end)) = rest.split_once('}') else {
        return tail.is_empty().then_some((path, "", ""));
    };
    let name = tail.strip_suffix(end).filter(|name| !name.is_empty())?;
    let before = &path[..path.len() - tail.len()];
    (wildcard == "*" || !name.contains('/')).then_some((before, name, &tail[name.len()..]))
}
