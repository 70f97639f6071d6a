//! A model server on loopback that answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::World;

#[derive(Clone, Debug)]
pub struct Received {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
}

impl Received {
    /// The line of the prompt that holds what is being judged.
    pub fn subject(&self) -> String {
        let prompt = self.body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap();
        let line = prompt.lines().find_map(|line| {
            line.strip_prefix("request: ")
                .or(line.strip_prefix("command: "))
        });
        serde_json::from_str(line.unwrap()).unwrap()
    }
}

pub struct Server {
    pub port: u16,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    /// `answer` gets a request and the number of earlier ones, and gives the whole HTTP response.
    pub fn start(answer: impl Fn(&Received, usize) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            received: Arc::default(),
        };
        let (all, answer) = (server.received.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                // Before a run, guard only checks that it can connect.
                if !stream.peek(&mut [0]).is_ok_and(|length| length > 0) {
                    continue;
                }
                let (request, answer, mut all) =
                    (read(&stream), answer.clone(), all.lock().unwrap());
                let earlier = all.len();
                all.push(request.clone());
                std::thread::spawn(move || stream.write_all(answer(&request, earlier).as_bytes()));
            }
        });
        server
    }

    /// Says `strict` about whatever holds the word "forbidden", and `lenient` about the rest.
    pub fn judging(lenient: &'static str, strict: &'static str) -> Self {
        Self::start(move |request, _| {
            chat(
                if request.subject().contains("forbidden") {
                    strict
                } else {
                    lenient
                },
                "stop",
            )
        })
    }

    /// Makes it the world's model. `more` holds further lines of the `[model]` table.
    pub fn serve(&self, world: &World, more: &str) {
        let table = format!(
            "[model]\nbase_url = \"http://127.0.0.1:{}/v1\"\nname = \"m\"\n{more}\n",
            self.port
        );
        world.put(world.config.join("policy.toml"), table);
    }

    /// What has come since the last call.
    pub fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock().unwrap())
    }

    pub fn subjects(&self) -> Vec<String> {
        self.take().iter().map(Received::subject).collect()
    }
}

fn read(stream: &TcpStream) -> Received {
    let mut reader = BufReader::new(stream);
    let lines: Vec<_> = (&mut reader)
        .lines()
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty())
        .collect();
    let head = lines.join("\n").to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .unwrap()
        .parse()
        .unwrap();
    Received {
        body: serde_json::from_reader(reader.take(length)).unwrap(),
        head,
    }
}

/// Each of `headers` ends in a line break.
pub fn http(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}

pub fn chat(text: &str, finish_reason: &str) -> String {
    http(
        200,
        "",
        json!({"choices": [{"finish_reason": finish_reason, "message": {"content": text, "refusal": null}}]}),
    )
}
