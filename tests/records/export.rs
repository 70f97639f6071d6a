//! OCSF events, and `[records] export`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Outcome, World, assert_holds, wait_for};

fn exporting(world: &World, collector: &str) -> Vec<String> {
    let policy = format!("records.export = '{collector}'");
    vec![
        "--policy".into(),
        world.put(world.root.join("export.toml"), policy),
    ]
}

fn run_exporting(world: &World, collector: &str, script: &str) -> Outcome {
    let options = exporting(world, collector);
    world.run(script, &[&options[0], &options[1]]).succeeded()
}

fn sequence(events: &[Value]) -> Vec<u64> {
    let numbers = events.iter().map(|it| it["metadata"]["sequence"].as_u64());
    numbers.map(Option::unwrap).collect()
}

#[track_caller]
fn assert_complete(world: &World, events: &[Value]) {
    assert_eq!(
        sequence(events),
        Vec::from_iter(0..world.audit().len() as u64)
    );
}

/// An OTLP collector that first answers `failures` requests with 503, and the events that it took.
fn otlp_collector(mut failures: usize) -> (String, Arc<Mutex<Vec<Value>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let events = Arc::new(Mutex::new(Vec::new()));
    let taken = events.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let lines = stream.by_ref().lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert!(head[0].starts_with("POST /v1/logs ") && head.contains(&"x-key: a b".into()));
            let length = head
                .iter()
                .find_map(|it| it.strip_prefix("content-length: "));
            let body = stream.by_ref().take(length.unwrap().parse().unwrap());
            let body: Value = serde_json::from_reader(body).unwrap();
            let records = body["resourceLogs"][0]["scopeLogs"][0]["logRecords"].as_array();
            for record in records.unwrap().iter().filter(|_| failures == 0) {
                let event = record["body"]["stringValue"].as_str().unwrap();
                taken.lock().push(serde_json::from_str(event).unwrap());
            }
            let status = if failures == 0 { 200 } else { 503 };
            failures = failures.saturating_sub(1);
            let reply =
                format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            stream.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    (url, events)
}

#[test]
fn each_kind_of_record_becomes_an_event_of_its_class() {
    let world = World::new();
    world.run(
        "mv src/a.txt c; cat ~/.ssh/id_ed25519; : </dev/tcp/192.0.2.1/80",
        &["--deny", "egress"],
    );
    let printed = world.guard(&["log", "--format", "ocsf"]).succeeded().stdout;
    let events: Vec<Value> = printed.lines().map(|it| it.parse().unwrap()).collect();
    assert_complete(&world, &events);
    for (kind, pointer, value) in [
        (600_203, "/app/name", json!("guard")),
        (100_701, "/process/cmd_line", json!("mv src/a.txt c")),
        (100_105, "/file_result/name", json!("c")),
        (100_102, "/disposition", json!("Blocked")),
        (400_101, "/dst_endpoint/ip", json!("192.0.2.1")),
        (
            600_204,
            "/unmapped/seal",
            world.audit().pop().unwrap()["seal"].take(),
        ),
    ] {
        let is_it = |it: &Value| it["type_uid"] == kind && it.pointer(pointer) == Some(&value);
        assert!(events.iter().any(is_it), "{pointer}: {printed}");
    }
}

#[test]
fn a_collector_that_was_away_gets_everything_while_the_run_goes_on() {
    let mut world = World::new();
    world
        .env
        .push(("GUARD_EXPORT_HEADERS".into(), "X-Key=a%20b".into()));
    let (url, events) = otlp_collector(1);
    let options = exporting(&world, &url);
    let program = world.program("touch made; read -r; echo \"[$GUARD_EXPORT_HEADERS]\"");
    let run = world.start(&world.guarded(&program, &[&options[0], &options[1]]));
    wait_for(|| {
        events
            .lock()
            .iter()
            .find(|it| it["file"]["name"] == "made")
            .map(drop)
    });
    assert_eq!(world.finish(run, "\n").stdout, "[]\n");
    assert_complete(&world, &std::mem::take(&mut *events.lock()));
    world.guard(&["log", "--export", &url]).succeeded();
    assert_complete(&world, &events.lock());
}

#[test]
fn a_silent_or_dead_collector_stalls_nothing_and_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = World::new();
    let missing = format!("syslog:{}", world.root.join("none").display());
    for collector in [format!("http://{}", silent.local_addr().unwrap()), missing] {
        let outcome = run_exporting(&world, &collector, "for n in {1..50}; do : >f$n; done");
        assert_holds(&outcome.stderr, &["has only 0 records", "--export"]);
        world.guard(&["log", "--verify"]).succeeded();
    }
}

#[test]
fn syslog_gets_one_whole_message_for_each_record() {
    let script = "/bin/echo \"$(seq 9000)\" $'\\n<1>1 forged' >/dev/null";
    let event_in = |message: &str| -> Value {
        assert!(
            message.len() < 8000 && message.starts_with("<14>1 20"),
            "{message}"
        );
        message.split_once(" ocsf - ").unwrap().1.parse().unwrap()
    };
    let world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    run_exporting(
        &world,
        &format!("syslog+tcp://{}", listener.local_addr().unwrap()),
        script,
    );
    let lines = BufReader::new(listener.accept().unwrap().0).lines();
    let events: Vec<_> = lines.map(|line| event_in(&line.unwrap())).collect();
    assert_complete(&world, &events);
    assert!(
        events
            .iter()
            .any(|it| it["metadata"]["is_truncated"] == true)
    );

    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    run_exporting(
        &world,
        &format!("syslog://{}", socket.local_addr().unwrap()),
        script,
    );
    socket.set_nonblocking(true).unwrap();
    let mut buffer = [0; 9000];
    let events = std::iter::from_fn(|| {
        let length = socket.recv(&mut buffer).ok()?;
        Some(event_in(str::from_utf8(&buffer[..length]).unwrap()))
    });
    assert_complete(&world, &Vec::from_iter(events));
}
