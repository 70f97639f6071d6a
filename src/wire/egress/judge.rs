//! What the wire asks of the layers above it.

use std::net::IpAddr;
use std::sync::Arc;

use crate::request::Peer;

/// A peer that has been allowed.
#[derive(Clone, Debug)]
pub struct Admission {
    pub peer: Peer,
    pub rules: Rules,
    /// The user has said that its TLS must not be opened.
    pub is_passed: bool,
    /// An installed tool, such as git or npm, has made the connection.
    pub is_from_tool: bool,
}

impl Admission {
    /// Whether all that is sent must be judged.
    pub fn has_rules(&self) -> bool {
        self.rules != Rules::None
    }
}

/// The rules on requests that apply to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    None,
    /// It is allowed as a whole, but some requests are asked about or denied.
    RestrictSome,
    /// Only such rules have allowed it.
    AllowSome,
}

/// A denial that has been recorded, with the text for the client.
#[derive(Debug)]
pub struct Refusal(pub String);

/// What a name is to the peer of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// Another spelling of its name, such as one without the search domain.
    Same,
    /// Another name of its address.
    Neighbour,
    Unrelated,
}

/// Takes an id and a text, and tells the user and the program, even if that has ended meanwhile.
pub type Warner = Box<dyn FnOnce(&str, &str) + Send>;

/// Decides for the process that made a connection. All but the last two may wait.
pub trait Judge: Send + Sync {
    /// Decides on a further host that the connection asks for.
    fn admit(&self, peer: Peer) -> Result<Admission, Refusal>;

    /// Decides on the traffic to a host that has rules on requests.
    fn allow(&self, peer: Peer, rules: Rules) -> Result<(), Refusal>;

    /// Records and reports what guard refuses by itself.
    fn refuse(&self, what: &str, reason: &str) -> Refusal;

    /// Reports what is no verdict.
    fn warner(&self) -> Warner;

    /// Says how it went with a peer that `admit` has let through.
    fn completed(&self, peer: Peer, outcome: Result<(), &str>);

    fn relation(&self, peer: &Peer, name: &str) -> Relation;

    /// The name that `address` stands for, if it is one of guard's placeholders.
    fn name_behind(&self, address: IpAddr) -> Option<Arc<str>>;
}
