//! Questions about hosts, and what an answer covers.

use std::time::Duration;

use serde_json::Value;

use super::{Lab, python};
use crate::support::wait_for;

const ASK: [&str; 4] = ["--ask-via", "socket", "--ask-timeout", "30"];

impl Lab {
    fn question(&self) -> Value {
        wait_for(|| {
            serde_json::from_str(
                self.world
                    .guard(&["pending", "--json"])
                    .stdout
                    .lines()
                    .next()?,
            )
            .ok()
        })
    }

    fn answer(&self, how: &str) -> Value {
        let question = self.question();
        assert_eq!(
            self.world
                .guard(&[how, question["id"].as_str().unwrap()])
                .status,
            0
        );
        question
    }

    fn times_asked(&self) -> usize {
        self.world
            .audit()
            .iter()
            .filter(|record| record["asked"] == true)
            .count()
    }
}

#[test]
fn a_question_names_the_host_and_outlasts_the_resolver() {
    for lab in Lab::on_each_kernel() {
        lab.put(
            "resolv.conf",
            "nameserver 192.0.2.53\noptions timeout:1 attempts:1\n",
        );
        let child = lab.start(
            &python("print(get('data.bad.test'), get('data.bad.test'))"),
            &ASK,
        );
        lab.question();
        std::thread::sleep(Duration::from_millis(1500));
        assert_eq!(lab.seen(), "");
        let question = lab.answer("approve");
        assert!(question["input"]["host"] == "data.bad.test" && question["input"]["port"] == 8080);
        assert!(question.to_string().contains("python3"), "{question}");
        assert_eq!(
            (lab.finish(child).stdout.as_str(), lab.times_asked()),
            ("hello hello\n", 1)
        );
    }
}

#[test]
fn an_approved_name_may_have_only_ipv6_or_nothing() {
    let lab = Lab::new();
    for (name, result) in [
        ("six.bad.test", "hello\n"),
        ("none.bad.test", "EHOSTUNREACH\n"),
    ] {
        let child = lab.start(&python(&format!("print(get('{name}'))")), &ASK);
        lab.answer("approve");
        assert_eq!(
            (lab.finish(child).stdout.as_str(), lab.times_asked()),
            (result, 1)
        );
    }
}

#[test]
fn an_approved_name_that_leads_to_this_machine_asks_again() {
    let lab = Lab::new();
    let child = lab.start(&python("print(get('inner.good.test'))"), &ASK);
    lab.answer("approve");
    assert_eq!(lab.answer("deny")["input"]["address"], "127.0.0.1");
    assert_eq!(lab.finish(child).stdout, "EACCES\n");
}

#[test]
fn approved_datagrams_arrive_and_are_answered() {
    for lab in Lab::on_each_kernel() {
        for host in ["data.bad.test", "192.0.2.11"] {
            for start in [
                "s.connect(to); s.send(b'1'); s.send(b'2')",
                "s.sendto(b'1', to); s.sendto(b'2', to)",
            ] {
                let script = format!(
                    "to = (socket.gethostbyname('{host}'), 9999); s = udp(); {start}
print([s.recvfrom(9) for _ in 'ab'] == [(b'1', to), (b'2', to)], s.sendto(b'3', to), s.recv(9))"
                );
                let child = lab.start(&python(&script), &ASK);
                assert_eq!(lab.answer("approve")["input"]["protocol"], "udp");
                assert_eq!(
                    (lab.finish(child).stdout.as_str(), lab.times_asked()),
                    ("True 1 b'3'\n", 1),
                    "{script}"
                );
            }
        }
    }
}

#[test]
fn approving_a_command_covers_its_hosts() {
    let mut lab = Lab::new();
    lab.world
        .native("git remote add origin http://data.bad.test:8080/x.git");
    lab.world.install(
        "pip",
        &format!("#!/usr/bin/python3\n{}", python("get('data.bad.test')")),
    );
    for proxy in ["", "http://192.0.2.54:3128"] {
        lab.world.env.push(("http_proxy".into(), proxy.into()));
        for command in [
            "curl -s http://data.bad.test:8080/",
            "git push origin main",
            "pip install -i http://data.bad.test:8080/ x",
        ] {
            let child = lab.start(&format!("{command}; true"), &ASK);
            assert_eq!(lab.answer("approve")["tool"], "shell");
            lab.finish(child);
            assert!(
                lab.seen().contains(" GET ") && lab.times_asked() == 1,
                "{command}: {:?}",
                lab.world.denied("egress")
            );
        }
    }
}

#[test]
fn an_approved_name_is_searched_for_as_the_c_library_would() {
    let lab = Lab::new();
    for (dots, name) in [
        (1, "both.eu"),
        (5, "both.eu"),
        (1, "only.eu"),
        (1, "empty"),
        (1, "fails"),
    ] {
        lab.search(dots);
        let script = format!("print(get('{name}', '/address'))");
        let native = lab.native(&script);
        let child = lab.start(&python(&script), &ASK);
        assert_eq!(lab.answer("approve")["input"]["host"], name);
        assert_eq!(lab.finish(child).stdout.trim_end(), native, "{dots} {name}");
    }
}

#[test]
fn the_next_address_of_an_approved_name_is_tried() {
    for (lab, timeout) in Lab::on_each_kernel().iter().zip(["None", "60"]) {
        let script = format!(
            "socket.setdefaulttimeout({timeout})
print(socket.create_connection((socket.gethostbyname('third.bad.test'), 8080)).getpeername()[0])"
        );
        let child = lab.start(&python(&script), &ASK);
        lab.answer("approve");
        assert_eq!(lab.finish(child).stdout, "192.0.2.12\n");
        assert_eq!(lab.times_asked(), 1);
    }
}
