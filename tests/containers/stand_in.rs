//! A daemon that notes each request, and knows just enough to answer guard's own questions.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Outcome, World};

pub const THEIRS: &str = "ffff0001";

/// `call` returns the status, and leaves the reply in `last`. `create` makes a container.
pub const CLIENT: &str = r#"import http.client, json, os, socket
def connect():
    kind, address = os.environ["DOCKER_HOST"].split("://")
    if kind == "tcp":
        return socket.create_connection(("127.0.0.1", int(address.split(":")[1])))
    link = socket.socket(socket.AF_UNIX); link.connect(address); return link
def call(method, path, body=None, kind="application/json"):
    global last
    link = http.client.HTTPConnection("docker"); link.sock = connect()
    text = json.dumps(body) if isinstance(body, dict) else body
    link.request(method, path, text.encode() if isinstance(text, str) else text, {"Content-Type": kind})
    reply = link.getresponse(); last = reply.read().decode(); return reply.status
def create(name="own", image="mini", **host):
    return call("POST", "/v1.41/containers/create?name=" + name, {"Image": image, "HostConfig": {"NetworkMode": "none", **host}})
here = os.getcwd()
"#;

#[derive(Clone, Debug)]
pub struct Received {
    /// The method and the target.
    pub line: String,
    pub kind: String,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct State {
    pub received: Vec<Received>,
    /// As the daemon would describe them.
    pub containers: Vec<Value>,
    pub volumes: Vec<Value>,
    /// What each container lists as published.
    pub ports: Value,
    /// A directory that is moved away and back during a start, as another container could do.
    pub moved_at_start: Option<PathBuf>,
}

#[derive(Clone)]
pub struct StandIn {
    pub socket: String,
    pub state: Arc<Mutex<State>>,
}

/// A world whose `DOCKER_HOST` is a stand-in with the container `theirs` and the volume `data`.
pub fn world() -> (World, StandIn) {
    let mut world = World::new();
    let socket = format!("{}/docker.sock", world.outside.display());
    let listener = UnixListener::bind(&socket).unwrap();
    std::fs::set_permissions(&socket, PermissionsExt::from_mode(0o666)).unwrap();
    world
        .env
        .push(("DOCKER_HOST".into(), format!("unix://{socket}")));
    let state = State {
        containers: vec![json!({"Id": THEIRS, "Name": "/theirs", "Config": {"Image": "mini"}})],
        volumes: vec![json!({"Name": "data", "Driver": "local"})],
        ..State::default()
    };
    let daemon = StandIn {
        socket,
        state: Arc::new(state.into()),
    };
    let serving = daemon.clone();
    std::thread::spawn(move || {
        listener
            .incoming()
            .for_each(|it| serving.serve(it.unwrap()))
    });
    (world, daemon)
}

/// Runs `script` after `CLIENT` in headless mode, which denies only what needs confirmation.
pub fn headless(world: &World, script: &str) -> Outcome {
    world.run(&format!("{CLIENT}{script}"), &["--mode", "headless"])
}

/// The same in the default mode, with nobody to ask.
pub fn unattended(world: &World, script: &str, options: &[&str]) -> Outcome {
    world.run(&format!("{CLIENT}{script}"), options)
}

impl StandIn {
    pub fn serve(&self, stream: impl Read + Write + Send + 'static) {
        let daemon = self.clone();
        std::thread::spawn(move || {
            let mut stream = BufReader::new(stream);
            while daemon.exchange(&mut stream).is_some() {}
        });
    }

    /// The requests that change something.
    pub fn changes(&self) -> Vec<Received> {
        let all = self.state.lock().unwrap().received.clone();
        all.into_iter()
            .filter(|it| !it.line.starts_with("GET"))
            .collect()
    }

    pub fn last_json(&self) -> Value {
        serde_json::from_slice(&self.changes().pop().unwrap().body).unwrap()
    }

    fn exchange(&self, stream: &mut BufReader<impl Read + Write>) -> Option<()> {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let (line, version) = head.first()?.rsplit_once(' ')?;
        let header = |name: &str| {
            let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
            pairs
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map_or("", |it| it.1)
        };
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        stream.read_exact(&mut body).ok()?;
        let received = Received {
            line: line.into(),
            kind: header("content-type").into(),
            body,
        };
        let (status, reply) = self.answer(&received);
        self.state.lock().unwrap().received.push(received);
        if line.contains("/attach") {
            let head = "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n";
            stream.get_mut().write_all(head.as_bytes()).ok()?;
            let mut input = String::new();
            stream.read_to_string(&mut input).ok()?;
            return stream
                .get_mut()
                .write_all(input.to_uppercase().as_bytes())
                .ok()
                .and(None);
        }
        let reply = reply.to_string();
        let reply = format!(
            "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{reply}",
            reply.len()
        );
        stream.get_mut().write_all(reply.as_bytes()).ok()?;
        (version == "HTTP/1.1").then_some(())
    }

    fn answer(&self, request: &Received) -> (u16, Value) {
        let state = &mut *self.state.lock().unwrap();
        let (target, query) = request.line.split_once('?').unwrap_or((&request.line, ""));
        let words: Vec<_> = target
            .split([' ', '/'])
            .filter(|it| !["", "v1.41", "libpod"].contains(it))
            .collect();
        let found = |found: Option<&Value>| {
            found.map_or((404, json!({"message": "No such"})), |it| (200, it.clone()))
        };
        match words[..] {
            ["POST", "containers", "create"] => {
                let id = format!("aaaa{:04}", state.containers.len());
                let name = query.replace("name=", "/");
                state.containers.push(json!({"Id": id, "Name": name}));
                (201, json!({"Id": id}))
            }
            ["POST", "volumes", "create"] => {
                let body: Value = serde_json::from_slice(&request.body).unwrap();
                state
                    .volumes
                    .push(json!({"Name": body["Name"], "Options": body["DriverOpts"]}));
                (201, json!({"Name": body["Name"]}))
            }
            ["POST", "containers", _, "start"] if let Some(path) = &state.moved_at_start => {
                let aside = path.with_extension("aside");
                std::fs::rename(path, &aside).unwrap();
                std::fs::rename(aside, path).unwrap();
                (200, json!({}))
            }
            ["POST", "containers", _, "exec"] => (201, json!({"Id": "eeee"})),
            ["GET", "containers", "json"] => {
                let listed = state.containers.iter().map(|it| {
                    json!({"Id": it["Id"], "Names": [it["Name"]], "Image": "mini", "Ports": state.ports})
                });
                (200, listed.collect())
            }
            ["GET", "containers", name, "json"] => {
                let is_it = |it: &&Value| {
                    it["Name"] == format!("/{name}") || it["Id"].as_str().unwrap().starts_with(name)
                };
                found(state.containers.iter().find(is_it))
            }
            ["GET", "volumes", name] => found(state.volumes.iter().find(|it| it["Name"] == name)),
            ["GET", "networks", "0123"] => {
                (200, json!({"Id": "0123", "Name": "host", "Driver": "host"}))
            }
            ["GET", "images", "mini" | "mini:latest", "json"] => (200, json!({})),
            ["GET", "networks" | "images" | "exec", _, ..] => found(None),
            _ => (200, json!({})),
        }
    }
}
