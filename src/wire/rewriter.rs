//! How secrets get their say on the wire: which hosts must be inspected for their sake, and what
//! becomes of the requests to those.

use std::io;
use std::sync::{Arc, OnceLock};

use hyper::{Request, Response};
use tokio::sync::Notify;

use super::body::Body;
use super::server::{BoxFuture, Server};

/// The server that a connection leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// A name in lower case and without a final dot, or an address without brackets.
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interest {
    Never,
    /// Its connections are not read yet, but guard must be able to close them.
    Later,
    Now,
}

/// In a request's extensions, it says that an installed tool has made the connection, and not
/// project code or an install script.
#[derive(Clone)]
pub struct FromTool;

pub trait Rewriter: Send + Sync {
    /// It is asked for each connection and request, and must not wait.
    fn interest(&self, origin: &Origin) -> Interest;

    /// Answers an allowed request to an origin whose interest is `Now`, as a rule by way of `server`.
    fn exchange<'a>(
        &'a self,
        origin: &'a Origin,
        request: Request<Body>,
        server: &'a Server,
    ) -> BoxFuture<'a, io::Result<Response<Body>>>;
}

/// A run's rewriter, if it has one.
#[derive(Default)]
pub struct Rewriting {
    pub rewriter: OnceLock<Arc<dyn Rewriter>>,
    interest_changed: Notify,
}

impl Rewriting {
    pub fn interest(&self, origin: &Origin) -> Interest {
        let rewriter = self.rewriter.get();
        rewriter.map_or(Interest::Never, |rewriter| rewriter.interest(origin))
    }

    /// Closes the uninspected connections to origins whose interest has become `Now`.
    pub fn close_uninspected(&self) {
        self.interest_changed.notify_waiters();
    }

    /// Returns once connections to `origin` must be inspected.
    pub(super) async fn wants(&self, origin: &Origin) {
        loop {
            let changed = self.interest_changed.notified();
            if self.interest(origin) == Interest::Now {
                return;
            }
            changed.await;
        }
    }
}
