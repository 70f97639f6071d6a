use proptest::prelude::*;

use super::{Content, Head, Reader, Reading};
use crate::container::{Daemon, Ledger};
use crate::request::Verb;
use crate::text::seeded;
use crate::workspace::Workspace;

fn read(target: &str, body: &str) -> Reading {
    let workspace = Workspace::at("/nowhere/project".into(), None, None).unwrap();
    let (ledger, daemon) = (
        Ledger::default(),
        Daemon::Unix("/nowhere/docker.sock".into()),
    );
    let content = Content {
        bytes: body.as_bytes(),
        is_form: false,
    };
    let head = Head::parse("POST", target, "").unwrap();
    Reader::new(&workspace, &ledger, &daemon)
        .read(head, &content)
        .unwrap()
}

/// Each spelling that Go takes for `name`.
fn spelling(name: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec(0..3u8, name.len()).prop_map(move |choices| {
        let letters = name.chars().zip(choices).map(|pair| match pair {
            ('s', 2) => '\u{17f}',
            (letter, 0) => letter.to_ascii_uppercase(),
            (letter, _) => letter,
        });
        letters.collect()
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_last_value_of_a_field_is_judged_and_is_the_only_one_forwarded(
        fields in prop::collection::vec((spelling("hostconfig"), spelling("privileged"), any::<bool>()), 1..5),
    ) {
        let pairs = fields.iter().map(|(outer, inner, value)| format!(r#""{outer}": {{"{inner}": {value}}}"#));
        let reading = read("/containers/create", &format!("{{{}}}", Vec::from_iter(pairs).join(",")));
        let is_privileged = fields[fields.len() - 1].2;
        let is_judged = reading.request.actions.iter().any(|it| it.verb == Verb::Privileged);
        prop_assert_eq!(is_judged, is_privileged);
        let forwarded = String::from_utf8(reading.json.unwrap()).unwrap().to_ascii_lowercase();
        prop_assert_eq!(forwarded, format!(r#"{{"hostconfig":{{"privileged":{is_privileged}}}}}"#));
    }

    #[test]
    fn a_forwarded_path_has_the_route_that_was_judged(
        method in "GET|POST|DELETE",
        path in "(/v1\\.4)?(/libpod)?(/(containers|images|exec|json|create|start|push|a|%2[Ff5]|%3F|\\.)){1,5}",
    ) {
        if let Ok(head) = Head::parse(&method, &path, "") {
            let again = Head::parse(&method, &head.target(), "").unwrap();
            prop_assert_eq!((head.route, head.path()), (again.route, again.path()));
        }
    }
}

#[test]
fn a_buildkit_call_shows_its_push_and_its_entitlements() {
    fn field(number: u8, content: &[u8]) -> Vec<u8> {
        [&[number << 3 | 2, content.len() as u8], content].concat()
    }
    let attribute = |key: &[u8], value: &[u8]| field(2, &[field(1, key), field(2, value)].concat());
    let exporter = [field(1, b"image"), attribute(b"push", b"true")].concat();
    let message = [field(13, &exporter), field(9, b"security.insecure")].concat();
    let body = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
    let workspace = Workspace::at("/nowhere/project".into(), None, None).unwrap();
    let (ledger, daemon) = (
        Ledger::default(),
        Daemon::Unix("/nowhere/docker.sock".into()),
    );
    let reader = || Reader::new(&workspace, &ledger, &daemon);
    let request = reader()
        .read_call(super::buildkit::SOLVE, &body)
        .unwrap()
        .request;
    assert_eq!(
        request.to_string(),
        "container build, push, setting allow=security.insecure"
    );
    assert!(
        reader()
            .read_call(super::buildkit::SOLVE, &body[..9])
            .is_err()
    );
}
