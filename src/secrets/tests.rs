use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;

use super::*;

const TOKEN: &str = "ghp_Zq7xZq7xZq7xZq7xZq7xZq7xZq7xZq7xZq7x";

fn table_in(directory: &std::path::Path) -> Table {
    let bindings = vec![Binding {
        name: "SHOP".into(),
        hosts: vec!["shop.test".parse().unwrap()],
    }];
    let is_unbound = Box::new(|_: &Found| false);
    Table::new(
        directory,
        Settings {
            bindings,
            is_unbound,
        },
    )
}

/// Its key cannot be stored.
fn table() -> Table {
    table_in("/proc/none".as_ref())
}

fn found<'a>(name: &'a str, value: &'a str) -> Found<'a> {
    Found {
        name,
        value: value.as_bytes(),
        ..Found::default()
    }
}

/// `NAME=value`, with each secret part in «».
fn marked(line: &str, setting: Setting) -> String {
    let line = line.replace(['«', '»'], "");
    let (name, value) = line.split_once('=').unwrap();
    let mut marked = value.to_owned();
    for part in secret_parts(name.as_bytes(), value.as_bytes(), setting)
        .iter()
        .rev()
    {
        marked.insert(part.end, '»');
        marked.insert(part.start, '«');
    }
    format!("{name}={marked}")
}

#[test]
fn a_name_or_a_shape_makes_a_secret() {
    for line in [
        "DB_PASSWORD=«correct horse battery»",
        "DB_PASSWORD=«/x9Qk2+Lm7/Rt4Vb8Zc1Yd==»",
        "DB_PASSWORD=«$ecret-p4ssword»",
        "DB_PASSWORD=«a=b; c=d e»",
        "DB_PASSWORD=«Xy7;token=abcdefgh1»",
        "SMTP_PASS=«sunshinedays»",
        "API_KEY= «0123456789abcdef»\r",
        "AUTH=Bearer «abcdef123456»",
        "ANYTHING=«ghp_Zq7xZq7xZq7xZq7xZq7xZq7x»",
        "ANYTHING=«glpat-Zq7xZq7xZq7xZq7xZq7x.01.1a2b3c4d5»",
        "AWS_ACCESS_KEY_ID=«AKIAIOSFODNN7EXAMPLE»",
        "DATABASE_URL=postgres://app:«p%40ssw0rd»@db.example/app",
        "REDIS_URL=redis://:«abcdefgh1»@cache:6379",
        "SENTRY_DSN=https://«0123456789abcdef0123456789abcdef»@o1.ingest.example/2",
        "CONNECTION=Server=db;User Id=sa;Password=«Abcdefg1»;Encrypt=true",
        "GOOGLE_CREDENTIALS={\"type\": \"account\", \"client_secret\": \"«abcdefgh12»\"}",
        "DEPLOY=-----BEGIN PRIVATE KEY-----\n«MIIEvQIBADANBgkqhkiG9w0B\nAQEFAASC»\n-----END PRIVATE KEY-----",
        "APP_SECRETS={\"stripe\": \"«Zq7xZq7xZq7x»\", \"token\": \"«abcdefgh12»\"}",
        "SHORT_PASSWORD=test",
        "POSTGRES_PASSWORD=postgres",
        "OPENAI_API_KEY=your-api-key-here",
        "OPENAI_API_KEY=${OTHER_KEY}",
        "DATABASE_URL=postgres://app:longpassword1@localhost/app",
        "DATABASE_URL=postgres://app:longpassword1@127.0.0.1:5432/app",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/u/keys/account.json",
        "GIT_CONFIG_KEY_0=credential.helper",
        "KITTY_PUBLIC_KEY=1:Zq7xZq7xZq7xZq7x",
        "MAX_OUTPUT_TOKENS=32000000",
        "SSH_AUTH_SOCK=/tmp/ssh-XXXXXXaB3dE9/agent.1234",
        "BASH_FUNC_x%%=() { curl --token \"$my_token\"; }",
    ] {
        for setting in [Setting::Environment, Setting::EnvironmentFile] {
            assert_eq!(marked(line, setting), line, "{setting:?}");
        }
    }
    let line = "OTEL_EXPORTER_OTLP_HEADERS=api-key=«abcdefgh12»";
    assert_eq!(marked(line, Setting::Environment), line);
}

#[test]
fn in_a_file_a_value_is_secret_unless_it_is_evidently_harmless() {
    for line in [
        "STRIPE=«hunter2pass»",
        "SESSION=«0123456789abcdef0123456789abcdef»",
        "HOOK=https://chat.example/hooks/«Zq7xZq7xZq7xZq7xZq7xZq7x»",
        "MODEL=claude-3-5-sonnet-20241022",
        "BUCKET=my-app-s3-production",
        "MAIL_FROM=Shop <orders@shop.example>",
        "ORIGIN=https://shop.example/checkout?step=1",
        "NEXT_PUBLIC_SITE=Zq7xZq7xZq7xZq7x",
    ] {
        assert_eq!(marked(line, Setting::EnvironmentFile), line);
        assert!(!marked(line, Setting::Environment).contains('«'), "{line}");
    }
}

#[test]
fn a_stand_in_has_its_secrets_shape() {
    let table = table();
    for (secret, shape) in [
        (TOKEN, "ghp_[[:alnum:]]+"),
        (
            "sk-ant-oat01-Zq7x_Zq7x-Zq7xZq7xAA",
            "sk-ant-oat01-[[:alnum:]]+",
        ),
        ("xoxb-1234-5678-Zq7xZq7x", r"xoxb-\w{4}-\w{4}-\w{8}"),
        ("0123456789abcdef0123456789abcdef", "[0-9a-f]+"),
        (
            "3f2b8c1e-9d4a-4b6f-8e2a-1c5d7f9b0a3e",
            "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        ),
        ("/x9Qk2+Lm7/Rt4Vb8Zc1Yw==", "[[:alnum:]]+[AQgw]=="),
        ("Tr0ub4dor&3 é\"", "[[:alnum:]]+"),
    ] {
        let stand_in = table.stand_in(secret.as_bytes());
        let shape = regex::Regex::new(&format!("^{shape}$")).unwrap();
        assert!(
            shape.is_match(&stand_in) && stand_in != secret,
            "{stand_in}"
        );
    }
    let login = STANDARD.encode(format!("x-access-token:{TOKEN}"));
    let expected = format!("x-access-token:{}", table.stand_in(TOKEN.as_bytes()));
    assert_eq!(table.stand_in(login.as_bytes()), STANDARD.encode(expected));
}

#[test]
fn the_key_is_kept_and_one_of_another_version_is_left_alone() {
    let (mine, yours) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let stand_in = |home: &tempfile::TempDir| table_in(home.path()).stand_in(TOKEN.as_bytes());
    assert_eq!(stand_in(&mine), stand_in(&mine));
    assert_ne!(stand_in(&mine), stand_in(&yours));
    let file = mine.path().join(key::FILE);
    std::fs::write(&file, "guard stand-in key 2\n").unwrap();
    assert_ne!(stand_in(&mine), stand_in(&mine));
    assert_eq!(std::fs::read(&file).unwrap(), b"guard stand-in key 2\n");
    // A key of version 1 gives the same stand-ins in every release.
    std::fs::write(
        &file,
        format!("guard stand-in key 1\n{}\n", "07".repeat(32)),
    )
    .unwrap();
    assert_eq!(stand_in(&mine), "ghp_v2NwRGlLm8k7RTg0GuCDlbc5P5EJFcWlOjjT");
}

#[test]
fn a_stand_in_gains_no_name_and_no_host() {
    let table = table();
    let secret = table.register(found("SHOP", TOKEN)).unwrap();
    let hosts = ["other.test".parse().unwrap()];
    let in_login = STANDARD.encode(format!("me:{}", secret.stand_in));
    for value in [&secret.stand_in, &in_login] {
        let planted = found("GITHUB_TOKEN", value);
        assert!(
            table
                .register(Found {
                    hosts: &hosts,
                    ..planted
                })
                .is_none()
        );
    }
    let secret = table.behind(secret.stand_in.as_bytes()).unwrap();
    assert_eq!(secret.hosts, ["shop.test".parse().unwrap()]);
    assert!(secret.names().eq(["SHOP"]));
}

#[test]
fn a_host_covers_only_itself() {
    for (written, host, port, is_tls, is_covered) in [
        ("API.shop.test.", "api.shop.test", 8443, true, true),
        ("api.shop.test", "api.shop.test", 443, false, false),
        ("shop.test", "api.shop.test", 443, true, false),
        ("shop.test", "myshop.test", 443, true, false),
        ("*.shop.test", "a.b.shop.test", 443, true, true),
        ("*.shop.test", "myshop.test", 443, true, false),
        (
            "https://u:p@shop.test:443/v1",
            "shop.test",
            8443,
            true,
            false,
        ),
        ("http://127.0.0.1:4000/v1", "127.0.0.1", 4000, false, true),
        ("http://localhost", "localhost", 4000, false, false),
        ("http://[::1]:80", "::1", 80, false, true),
    ] {
        let covers = written
            .parse::<Host>()
            .unwrap()
            .covers(Destination { host, port, is_tls });
        assert_eq!(covers, is_covered, "{written} {host}:{port}");
    }
    for bad in [
        "", "*", "*.com", "a b", "a,b", "ftp://a", "a.*.test", "a:port",
    ] {
        assert!(bad.parse::<Host>().is_err(), "{bad}");
    }
}

fn replacer_for(secret: &str) -> (Arc<Replacer>, String) {
    let secret = table().register(found("", secret)).unwrap();
    let replacer = Replacer::new(&secret.spellings()).unwrap();
    (Arc::new(replacer), secret.stand_in.clone())
}

fn in_pieces(replacer: &Arc<Replacer>, text: &[u8], size: usize, length: Length) -> Vec<u8> {
    let mut replacing = Replacing::new(replacer.clone(), length);
    let mut output: Vec<_> = text
        .chunks(size)
        .flat_map(|it| replacing.push(it, false))
        .collect();
    output.extend(replacing.push(&[], true));
    output
}

#[test]
fn an_event_is_not_held_back() {
    let mut replacing = Replacing::new(replacer_for(TOKEN).0, Length::Fixed);
    assert_eq!(replacing.push(b"data: ghp\n\n", false), b"data: ghp\n\n");
    assert_eq!(replacing.push(b"data: ghp_Z", false), b"data: ");
    assert_eq!(replacing.push(b"!", false), b"ghp_Z!");
}

#[test]
fn a_key_is_replaced_in_json_and_line_by_line() {
    let lines = [
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
        "BKcwggSjAgEAAoIBAQC7/VJTUt9Us8cK",
        "jMzEfYyj",
    ];
    let (replacer, stand_in) = replacer_for(&lines.join("\n"));
    let json = serde_json::to_vec(&lines.join("\n")).unwrap();
    let masked = replacer.replace(&json, Length::MayChange);
    assert_eq!(serde_json::from_slice::<String>(&masked).unwrap(), stand_in);
    let masked = replacer.replace(lines[1].as_bytes(), Length::Fixed);
    assert_eq!(masked, stand_in.lines().nth(1).unwrap().as_bytes());
}

/// A JSON string in which `choices` say which characters are escaped by their numbers.
fn json_string(text: &str, choices: &[bool]) -> String {
    let spelled = text
        .chars()
        .zip(choices.iter().cycle())
        .map(|(character, by_number)| {
            let plain = serde_json::to_string(&character).unwrap();
            let units = character.encode_utf16(&mut [0; 2]).to_vec();
            match character {
                _ if *by_number => units.iter().map(|unit| format!("\\u{unit:04X}")).collect(),
                '/' => "\\/".to_owned(),
                _ => plain[1..plain.len() - 1].to_owned(),
            }
        });
    format!("\"{}\"", spelled.collect::<String>())
}

const SECRETS: &str = r#"[A-Z]{4}[a-z0-9"\\/%<é😀 ]{4,24}[A-Z]{2}"#;
const NOISE: &str = r#"[a-z0-9"\\/%\n é]{0,12}"#;

proptest! {
    #![proptest_config(crate::text::seeded(200))]

    #[test]
    fn a_stand_in_is_as_long_as_its_secret(secret in prop::collection::vec(any::<u8>(), 8..90)) {
        prop_assert_eq!(table().stand_in(&secret).len(), secret.len());
    }

    #[test]
    fn a_web_tokens_stand_in_parses(subject in "[a-z]{0,40}", signature in "[A-Za-z0-9_-]{43}") {
        let parts = [r#"{"alg":"RS256"}"#.to_owned(), format!(r#"{{"sub":"{subject}"}}"#)];
        let [header, claims] = parts.map(|part| URL_SAFE_NO_PAD.encode(part));
        let token = format!("{header}.{claims}.{signature}");
        let stand_in = table().stand_in(token.as_bytes());
        prop_assert_eq!(stand_in.len(), token.len());
        let parts: Vec<_> = stand_in.split('.').map(|it| URL_SAFE_NO_PAD.decode(it).unwrap()).collect();
        for part in &parts[..2] {
            prop_assert!(serde_json::from_slice::<serde_json::Value>(part).unwrap().is_object());
        }
    }

    #[test]
    fn secret_parts_lie_apart_in_the_value(value in r#"(https://|a:|@|/|=|token|ghp_|Zq7xZq7xZq7x| |"|é){0,12}"#) {
        for name in [&b"TOKEN"[..], b"X"] {
            let parts = secret_parts(name, value.as_bytes(), Setting::EnvironmentFile);
            prop_assert!(parts.is_sorted_by(|left, right| left.end <= right.start));
            prop_assert!(parts.iter().all(|part| !part.is_empty() && part.end <= value.len()));
        }
    }

    #[test]
    fn json_is_masked_however_it_is_escaped_nested_and_cut(
        secret in SECRETS, before in NOISE, after in NOISE,
        choices in prop::collection::vec(any::<bool>(), 1..8), depth in 0..3, size in 1..40usize,
    ) {
        let (replacer, stand_in) = replacer_for(&secret);
        let mut json = json_string(&format!("{before} {secret}{after}"), &choices);
        for _ in 0..depth {
            json = json_string(&json, &[false]);
        }
        let masked = in_pieces(&replacer, json.as_bytes(), size, Length::MayChange);
        prop_assert_eq!(&masked, &*replacer.replace(json.as_bytes(), Length::MayChange));
        let mut text = String::from_utf8(masked).unwrap();
        for _ in 0..=depth {
            text = serde_json::from_str(&text).unwrap();
        }
        prop_assert_eq!(text, format!("{before} {stand_in}{after}"));
    }

    #[test]
    fn text_and_urls_are_masked_and_keep_their_length(secret in SECRETS, noise in NOISE, size in 1..40usize) {
        let (replacer, stand_in) = replacer_for(&secret);
        let encoded = percent_encoding::utf8_percent_encode(&secret, percent_encoding::NON_ALPHANUMERIC);
        let text = format!("{noise}{secret}{noise} {encoded}{noise}");
        let masked = in_pieces(&replacer, text.as_bytes(), size, Length::Fixed);
        prop_assert_eq!(masked.len(), text.len());
        prop_assert_eq!(String::from_utf8(masked).unwrap().matches(&stand_in).count(), 2);
    }

    #[test]
    fn what_holds_no_secret_is_unchanged(text in r#"[ghpZq7_u0dD8"\\%]{0,60}"#, size in 1..9usize) {
        let masked = in_pieces(&replacer_for(TOKEN).0, text.as_bytes(), size, Length::MayChange);
        prop_assert_eq!(masked, text.as_bytes());
    }
}
