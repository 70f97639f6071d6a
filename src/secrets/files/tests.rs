use proptest::prelude::*;

use super::check::{FORMATS, check_round_trip, withhold};
use super::{Format, find, meaning, restore};

const KEY: &str = "9fQ2xL7mZp4Kd8Rw";
const PEM: &str = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\nMzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSuYEvu\nk2Pz9Q==\n-----END PRIVATE KEY-----";

/// Each secret as `KEY: VALUE`, with `@@` for [`KEY`].
fn secrets(format: Format, text: &str) -> Vec<String> {
    let text = text.replace("@@", KEY);
    check_round_trip(format, text.as_bytes());
    let fields = find(format, text.as_bytes()).into_iter();
    fields
        .map(|field| format!("{}: {}", field.key, text[field.range].replace(KEY, "@@")))
        .collect()
}

/// `text` after `edit` has been made to its copy, and whether a stand-in was out of place.
fn edited(format: Format, text: &str, edit: impl Fn(String) -> String) -> (String, bool) {
    let (copy, withheld) = withhold(format, text.replace("@@", KEY).as_bytes());
    let written = edit(String::from_utf8(copy).unwrap());
    let restored = restore(format, written.as_bytes(), &Vec::from_iter(&withheld), &[]);
    let text = String::from_utf8(restored.text).unwrap();
    (text.replace(KEY, "@@"), !restored.misplaced.is_empty())
}

#[test]
fn an_environment_file_is_read_as_people_write_it() {
    for (text, value) in [
        ("A=@@", "@@"),
        ("\u{feff}A=@@\r\nB=1\r\n", "@@"),
        ("B=1\rA=@@\r", "@@"),
        ("  export\tA = @@  # the key\n", "@@"),
        ("A: @@\n", "@@"),
        ("A=\"@@ # x\" # the key\n", "@@ # x"),
        ("A='@@\\'\nB='x'\n", "@@\\"),
        ("A=`@@`\n", "@@"),
        ("A=\"x\\\"@@\"\n", "x\\\"@@"),
        ("A=\"@@\nB=\"b\"\n", "\"@@"),
        ("A=\"one\n@@\nthree\"\nB=1\n", "one\n@@\nthree"),
        ("A=one\\\n@@\nB=1\n", "one\\\n@@"),
        ("A=@@#x\n", "@@#x"),
        ("# A=@@\n", "@@"),
        ("A=postgres://app:@@@db.example/app\n", "@@"),
        ("A={\"token\": \"@@\", \"port\": 1}\n", "@@"),
    ] {
        assert_eq!(
            secrets(Format::Env, text),
            [format!("name A: {value}")],
            "{text:?}"
        );
    }
}

#[test]
fn what_has_no_name_or_a_telling_one_is_secret_too() {
    assert_eq!(secrets(Format::Env, "@@\n"), ["after : @@"]);
    assert_eq!(
        secrets(Format::Env, "A=1 # was @@\n"),
        ["after A=1 # was: @@"]
    );
    assert_eq!(
        secrets(Format::Env, "DB_PASSWORD=hunter2"),
        ["name DB_PASSWORD: hunter2"]
    );
    assert_eq!(
        secrets(
            Format::Env,
            "PASSWORD=@@\nURL=postgres://app:@@@localhost/app\n"
        ),
        ["name PASSWORD: @@", "name URL: @@"]
    );
}

#[test]
fn a_key_over_several_lines_is_hidden_however_it_is_quoted() {
    for value in [
        PEM.to_owned(),
        format!("\"{PEM}\""),
        format!("'{}'", PEM.replace('\n', "\r\n")),
        format!("\"{}\\n\"", PEM.replace('\n', "\\n")),
    ] {
        let text = format!("A={value}\nPORT=3000\n");
        check_round_trip(Format::Env, text.as_bytes());
        let copy = String::from_utf8(withhold(Format::Env, text.as_bytes()).0).unwrap();
        let shown = PEM.lines().filter(|line| copy.contains(line));
        assert_eq!(
            (shown.count(), copy.ends_with("\nPORT=3000\n")),
            (2, true),
            "{copy}"
        );
    }
}

#[test]
fn settings_are_no_secrets() {
    let text = "# See https://example.com/docs/configuration#environment-variables\nDEBUG=true\nNODE_ENV=development
        DATABASE_URL=postgres://app:app@localhost/app\nMAIL_FROM=\"Shop <noreply@shop.example>\"\nTZ=Europe/Berlin
        DATA=./var/data\nREGION=eu-central-1\nAPI_KEY=\nTOKEN=${OTHER_TOKEN}\nSECRET=changeme\nTOKEN_EXPIRES=30days
        ###########################\n# AWS_S3_BUCKET_NAME_FOR_UPLOADS is optional\nHOSTS=a.example,b.example\n";
    assert_eq!(secrets(Format::Env, text), [""; 0]);
    let profile = "export PATH=\"$HOME/bin:$PATH\"\nexport GH_TOKEN=$(gh auth token)\nlocal password=\"$1-and-more\"
        export PASSWORD_STORE_DIR=~/.pass\ntoken=`cat ~/.token-file`\n";
    assert_eq!(secrets(Format::Shell, profile), [""; 0]);
    let git = "[user]\n\tsigningKey = 4AEE18F83AFDEB23\n[remote \"origin\"]\n\turl = git@forge.test:a/b.git
        [branch \"fix-token-0a1b2c3d4e\"]\n\tmerge = refs/heads/fix-token-0a1b2c3d4e\n";
    assert_eq!(secrets(Format::Git, git), [""; 0]);
}

#[test]
fn settings_give_a_secret_for_a_host() {
    for (format, text, key) in [
        (
            Format::Git,
            "[remote \"o\"]\nurl = https://x:@@@forge.test/r\n",
            "host forge.test",
        ),
        (
            Format::Git,
            "[url \"https://@@@forge.test/\"]\ninsteadOf = a\n",
            "host forge.test",
        ),
        (
            Format::Git,
            "[http \"https://forge.test/\"]\n\textraheader = AUTHORIZATION: basic @@\n",
            "host forge.test",
        ),
        (
            Format::Git,
            "[http \"https://a.test\"]\n[http]\nextraHeader = \"X-Key: @@\"\n",
            "name extraHeader",
        ),
        (
            Format::Git,
            "[http]\nproxy = http://u:@@@p.test\n",
            "name proxy",
        ),
        (Format::Git, "[sendemail]\nsmtpPass = @@\n", "name smtpPass"),
        (Format::Npm, "//r.test/npm/:_authToken=@@\n", "host r.test"),
        (
            Format::Npm,
            "@a:registry=http://r.test:81/\n//r.test:81/:_password=\"@@\"\n",
            "host http://r.test:81",
        ),
        (
            Format::Npm,
            "registry=https://r.test\n;registry=https://b.test\n_auth = @@\n",
            "host r.test",
        ),
        (
            Format::Settings,
            "[global]\nindex-url = https://u:@@@r.test/simple\n",
            "host r.test",
        ),
        (
            Format::Settings,
            "[pypi]\r\nPassword = @@\r\n",
            "name Password",
        ),
        (
            Format::Shell,
            "export URL=https://u:@@@r.test/\n",
            "after export URL=https://u:",
        ),
        (
            Format::Shell,
            "set -gx TRACKER_TOKEN @@\n",
            "name TRACKER_TOKEN",
        ),
    ] {
        assert_eq!(secrets(format, text), [format!("{key}: @@")], "{text:?}");
    }
}

#[test]
fn a_secret_returns_only_under_its_name_or_host() {
    let remote = "[remote \"o\"]\nurl = https://x:@@@forge.test/r\n";
    let npm = "registry=https://r.test\n_authToken=@@\n";
    for (format, text, (old, new), returns) in [
        (Format::Env, "A=@@\n", ("A=", "B=1\r\n# export A = "), true),
        (Format::Env, "A=@@\n", ("A=", "B="), false),
        (Format::Env, "A=@@\n", ("A=", "A=./"), false),
        (Format::Env, "A=@@\n", ("A=", "B=\"\nA="), true),
        (
            Format::Env,
            "A=x://u:@@@h.test\n",
            ("h.test", "localhost"),
            false,
        ),
        (Format::Git, remote, ("/r", "/other"), true),
        (
            Format::Git,
            remote,
            ("forge.test", "forge.test.evil.test"),
            false,
        ),
        (
            Format::Git,
            remote,
            ("forge.test", "forge.test@evil.test"),
            false,
        ),
        (Format::Git, remote, ("https", "http"), false),
        (Format::Npm, npm, ("r.test", "evil.test"), false),
        (Format::Npm, npm, ("_auth", "//r.test/:_auth"), true),
    ] {
        let (saved, is_misplaced) = edited(format, text, |copy| copy.replacen(old, new, 1));
        assert_eq!(
            (saved == text.replacen(old, new, 1), !is_misplaced),
            (returns, returns),
            "{saved}"
        );
    }
}

#[test]
fn a_formatter_changes_no_secret() {
    let text = "PASSWORD='a b$c#@@'\n";
    for quote in ["", "\""] {
        assert_eq!(
            edited(Format::Env, text, |copy| copy.replace('\'', quote)).0,
            text
        );
    }
    let text = format!("A=\"{PEM}\"");
    for end in ["\r\n", "\\n"] {
        let saved = edited(Format::Env, &text, |copy| copy.replace('\n', end)).0;
        assert_eq!(saved, text.replace('\n', end));
    }
}

#[test]
fn escapes_are_known_by_their_meaning() {
    let meaning = |format, text: &str| meaning(text.as_bytes(), &find(format, text.as_bytes())[0]);
    assert_eq!(
        meaning(Format::Env, r#"TOKEN="abc\"de\\f12""#).unwrap(),
        br#"abc"de\f12"#
    );
    assert_eq!(meaning(Format::Env, r"TOKEN='abc\\def12'"), None);
    assert_eq!(
        meaning(Format::Git, "url = https://u:abc%40def12@h.test").unwrap(),
        b"abc@def12"
    );
}

const PIECES: &str = r#"(A|API_TOKEN|_auth|url|export |# |=|=|: |\n|\n|\r\n|"|'|\\|\\n| |é|\$|@h\.test|https://u:|\[http |\]|-----BEGIN PRIVATE KEY-----|-----END PRIVATE KEY-----|ghp_|[a-zA-Z0-9]{9,20})"#;

proptest! {
    #![proptest_config(crate::text::seeded(400))]

    #[test]
    fn saving_a_copy_unchanged_gives_the_file(pieces in prop::collection::vec(PIECES, 0..24)) {
        for format in FORMATS {
            check_round_trip(format, pieces.concat().as_bytes());
        }
    }

    #[test]
    fn a_named_secret_is_hidden_among_any_lines(
        lines in prop::collection::vec(r#"(PORT=3000|# it's "so"|A="x\ny"|B='it"s'|C=it's|)"#, 0..4),
        start in "(export |# |)", quote in r#"["']?"#, value in "Z[a-z0-9!%+/]{10,20}7", end in "(| # c)\r?",
        position in 0..4usize,
    ) {
        let mut lines = lines;
        lines.insert(position.min(lines.len()), format!("{start}API_TOKEN={quote}{value}{quote}{end}"));
        let copy = withhold(Format::Env, lines.join("\n").as_bytes()).0;
        prop_assert!(!String::from_utf8(copy).unwrap().contains(&value[..9]));
    }

    #[test]
    fn no_text_brings_a_secret_into_the_open(
        before in prop::collection::vec(PIECES, 0..6), after in prop::collection::vec(PIECES, 0..6),
    ) {
        for format in FORMATS {
            let text = "API_TOKEN=@@\nurl=https://u:@@@h.test";
            let (saved, _) = edited(format, text, |copy| {
                let middle = copy.replace('\n', &after.concat());
                format!("{}{middle}{}{}", before.concat(), before.concat(), &copy[10..26])
            });
            let copy = withhold(format, saved.replace("@@", KEY).as_bytes()).0;
            prop_assert!(!String::from_utf8_lossy(&copy).contains(KEY), "{saved:?}");
        }
    }
}
