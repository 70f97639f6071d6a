//! The start and the end of a relayed connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::arrival::{self, Arrival, Failure};
use super::connection::{Connection, Target};
use super::judge::Admission;
use super::route;
use crate::debug::OrLog;
use crate::wire::client::proxy::Login;
use crate::wire::runtime;
use crate::wire::server::{Server, Version};
use crate::wire::stream::AnyStream;
use crate::wire::tcp::{LINGER, Tcp};

/// Once the program has closed its socket, so long without a byte for the server means that all it
/// sent has been passed on.
const QUIET: Duration = Duration::from_millis(100);

/// Dropping it says that the run has closed its socket, of which a stalled connection shows nothing.
pub struct Lease(#[expect(dead_code, reason = "only its drop matters")] oneshot::Sender<()>);

/// Counts a run's relayed connections: each holds a reference.
#[derive(Clone, Default)]
pub struct Open(Arc<()>);

impl Open {
    pub fn is_none(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

/// Relays between the program that will arrive and `server`, whose connect has been started.
pub fn to_server(
    connection: Connection,
    arrival: Arrival,
    (server, on_failure): (std::net::TcpStream, Failure),
    admission: Admission,
    open: Open,
) -> io::Result<Lease> {
    start(connection, open, async move |connection| {
        let server = match arrival::connected(server).await {
            Ok(server) => server,
            Err(error) => {
                // A connect that has not begun yet is refused then.
                drop(arrival);
                on_failure(&error);
                return Err(error);
            }
        };
        drop(on_failure);
        let server = Box::new(Tcp::to_server(server, connection.server.clone()));
        let client = Box::pin(arrival.accept()).await?;
        let client = Box::new(Tcp::to_client(client, connection.server.clone()));
        route::serve(connection, Target::of(admission), client, server).await
    })
}

/// The same for the machine's proxy, which guard reaches only once a request has been allowed.
pub fn to_proxy(
    connection: Connection,
    arrival: Arrival,
    addresses: Vec<SocketAddr>,
    logins: Vec<Login>,
    open: Open,
) -> io::Result<Lease> {
    start(connection, open, async move |connection| {
        let state = connection.server.clone();
        let client = Box::pin(arrival.accept()).await?;
        let client = Box::new(Tcp::to_client(client, state.clone()));
        let connect = async move {
            let socket = TcpStream::connect(&*addresses).await.map_err(|error| {
                let text = format!("cannot reach the proxy at {}: {error}", addresses[0]);
                io::Error::new(io::ErrorKind::HostUnreachable, text)
            })?;
            arrival::keep_alive(&socket);
            Ok(Box::new(Tcp::to_server(socket, state)) as AnyStream)
        };
        route::serve_proxy(
            connection,
            client,
            Server::lazy(connect, Version::Http1),
            logins,
        )
        .await
    })
}

fn start<F: Future<Output = io::Result<()>> + Send>(
    connection: Connection,
    open: Open,
    serve: impl FnOnce(Arc<Connection>) -> F + Send + 'static,
) -> io::Result<Lease> {
    let (lease, closed) = oneshot::channel();
    let connection = Arc::new(connection);
    runtime::spawn(async move {
        let abandoned = async {
            drop(closed.await);
            Box::pin(passed_on(&connection)).await;
        };
        tokio::select! {
            biased;
            result = serve(connection.clone()) => drop(result.or_log()),
            () = abandoned => {}
        }
        drop(open);
    })?;
    Ok(Lease(lease))
}

/// Returns when the server has all that the program sent, or has stalled for too long.
async fn passed_on(connection: &Connection) {
    let server = &connection.server;
    let (mut written, mut since) = (0, Instant::now());
    while !server.is_shut_down.load(Relaxed) {
        tokio::time::sleep(Duration::from_millis(5)).await;
        if std::mem::replace(&mut written, server.written.load(Relaxed)) != written {
            since = Instant::now();
        }
        let waits =
            server.is_blocked.load(Relaxed) || connection.awaited_verdicts.load(Relaxed) > 0;
        if since.elapsed() > if waits { LINGER } else { QUIET } {
            return;
        }
    }
}
