use proptest::prelude::*;

use super::{mask_words, replace, scan};
use crate::secrets::known::Known;

fn mask(text: &str) -> String {
    let environment = [
        ("MY_API_KEY", "from-The-environment"),
        ("PWD", "/home/u/project"),
        ("TOKEN_FILE", "some-file-name"),
    ];
    let known = Known::new(
        environment
            .into_iter()
            .map(|(name, value)| (name.into(), value.into())),
    );
    replace(text, scan::secrets(text, &known)).into_owned()
}

/// `§` stands for the secret.
const PLACES: &[&str] = &[
    "API_TOKEN=§ make",
    "export AWS_SECRET_ACCESS_KEY='§'; ls",
    "PGPASSWORD=§ psql",
    "tool --password § next",
    "tool --api-key=§",
    "curl -H 'Authorization: Bearer §' https://example.com",
    "curl -H \"Authorization: Basic §\"",
    "curl -H 'X-Api-Key: §'",
    "curl -H 'Cookie: session=§'",
    "curl -u me:§ https://example.com",
    "curl 'https://example.com/?page=2&access_token=§&x=1'",
    "git clone https://me:§@example.com/repo",
    "DATABASE_URL=postgres://app:§@db/app",
    "mysql -uroot -p§ app",
    "sshpass -p § ssh -p 22 host",
    "docker login -p § registry",
    "npm config set //registry.npmjs.org/:_authToken §",
    "aws configure set aws_secret_access_key §",
    r#"{"client_secret": "§", "name": "x"}"#,
    r#"sh -c "echo {\"password\":\"§\"}""#,
    "password: §",
    "CREATE USER app IDENTIFIED BY '§';",
    "echo ghp_§A1b2C3d4",
    "echo sk-ant-api03-§A1b2C3d4",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n§AAAAAAAAAAAAAAAA\n§==\n-----END OPENSSH PRIVATE KEY-----",
];

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "git commit -m 'fix the token parser'",
        "cat src/token.rs src/secret/mod.rs /home/u/project",
        "pip install sk-learn-examples tokenizers",
        "npm_config_registry=http://localhost:8080/@scope npm test",
        "curl -H \"Authorization: Bearer $TOKEN\" --password-file ./p some-file-name",
        "MAX_TOKENS=100 TOKEN_URL=https://example.com/t run",
        "ssh -p 22 git@example.com",
        "cannot read the token: no such file",
        "git show 0123456789abcdef0123456789abcdef01234567",
    ] {
        assert_eq!(mask(text), text);
    }
}

#[test]
fn a_secret_from_the_environment_is_masked_anywhere() {
    assert_eq!(mask("echo xfrom-The-environmentx"), "echo x***x");
}

#[test]
fn a_mask_never_hides_a_command() {
    for text in [
        "TOKEN=x;rm -rf src",
        "TOKEN=$(rm -rf src)",
        "TOKEN=\"$(rm -rf src)\"",
        "tool --password `rm -rf src`",
        "echo \"password='\"; rm -rf src; echo \"'\"",
        "sh -c 'TOKEN=x rm -rf src'",
        "curl https://a:b;rm -rf src;@host",
        "-----BEGIN PRIVATE KEY-----\nrm -rf src\n-----END PRIVATE KEY-----",
    ] {
        assert!(mask(text).contains("rm -rf src"), "{}", mask(text));
    }
}

#[test]
fn a_word_is_masked_for_the_one_before_it() {
    assert_eq!(
        mask_words(&["tool", "--password", "two words", "", "rest"]),
        ["tool", "--password", "***", "", "rest"]
    );
}

fn pieces() -> impl Strategy<Value = String> {
    let telling = PLACES
        .iter()
        .flat_map(|place| place.split_inclusive([' ', '=', ':', '\'', '"', '/', '\n']));
    let piece = prop_oneof![8 => prop::sample::select(telling.map(String::from).collect::<Vec<_>>()), 1 => "[\\\\\0é€$(){}@;&|-]{1,2}"];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::text::seeded(1500))]

    #[test]
    fn a_secret_is_masked_in_each_usual_place(place in prop::sample::select(PLACES), secret in "[a-z]{2}[0-9][A-Za-z0-9]{9,30}") {
        let text = place.replace('§', &secret);
        prop_assert!(!mask(&text).contains(&secret), "{}", mask(&text));
    }

    #[test]
    fn masking_only_takes_text_out(text in pieces()) {
        let masked = mask(&text);
        let kept: Vec<_> = masked.split(super::MASK).collect();
        prop_assert!(crate::text::fits(kept.join("*"), &text), "{masked}");
    }

    #[test]
    fn masking_keeps_the_number_of_words(words in prop::collection::vec(pieces(), 0..5)) {
        prop_assert_eq!(mask_words(&words).len(), words.len());
    }
}
