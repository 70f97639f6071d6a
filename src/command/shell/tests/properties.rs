//! Seeded random scripts, and scripts that are built to exhaust.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use proptest::prelude::*;
use proptest::sample::select;

use super::{WORKSPACE, commands, in_script};
use crate::command::shell::walk::{MOST_LEVELS, MOST_PARTS};
use crate::command::shell::{syntax, unfold};
use crate::request::{Command, Stage};
use crate::text::seeded;

const SYNTAX: &str = r#"a x x= x+= x=( $x "$x" ${x ${x:- ${x[@]} $@ $1 $( $(( ( (( ) )) { } {a,b} , .. ` ' " \ $' $" < > << <<- <<< <( >( >&
    & && | || ; ;; ! # ~ * [ ] [[ ]] if then elif else fi for in do done while case esac function f() f eval sh -c - -- cd
    echo printf %s set shift exec exit read unset trap source xargs -I {} find -exec + parallel ::: env -S ssh sudo git
    alias.a=! python perl -e node awk system os.system( rmtree( = / base64 -d cat command busybox docker run npx @"#;

fn soup() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let token = select(
        SYNTAX
            .split_whitespace()
            .chain(["\n", ""])
            .collect::<Vec<_>>(),
    )
    .prop_map(Vec::from);
    prop::collection::vec(
        prop_oneof![20 => token, 1 => any::<[u8; 2]>().prop_map(Vec::from)],
        0..24,
    )
}

/// Words that run nothing and change nothing, whatever they are next to.
fn harmless_word() -> impl Strategy<Value = String> {
    let pieces = [
        "a",
        "b/",
        "-",
        "=",
        "\\ ",
        "\\\\",
        "\\\"",
        "\\$",
        "\\\n",
        "''",
        "'a b'",
        "'\\'",
        "'\"$x'",
        "\"\"",
        "\"a b\"",
        "\"\\a\\$\\\\\"",
        "\"'\"",
        "$'\\t\\x41\\101\\''",
        "$'\\u00e9\\q'",
        "$\"a\"",
        "${x}",
        "\"$x\"",
        "${y}",
        "\"$y\"",
        "${e}",
        "\"$e\"",
        "${e:-d}",
        "${x:-d}",
        "${e-d}",
        "${y:+d}",
        "${x#*v}",
        "\"${x%% *}\"",
        "${x/v/z}",
        "${x:1:3}",
        "${y^^}",
        "\"${l[@]}\"",
        "${l[@]}",
        "\"${l[*]}\"",
        "${l[1]}",
        "\"$@\"",
        "$@",
        "$1",
        "\"$*\"",
        "{a,b}",
        "{,a{b,'c d'}}",
        "{1..3}",
        "{c..a}",
        "{a}",
        "{}",
        "\\{a,b}",
        "'~'",
        "a#",
        "$(echo ' p  q')",
        "\"$(echo \"p  q\")\"",
        "`echo p\\\\ q`",
        "$(printf '%s-\\n' p q)",
        "é",
        ",",
    ];
    prop::collection::vec(select(pieces.to_vec()), 1..4)
        .prop_map(|pieces| pieces.concat())
        .prop_filter(
            "bash takes an escaped blank before {} for the start of a word",
            |word| !word.contains("\\ {}"),
        )
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn nothing_after_a_command_hides_it(tokens in soup(), is_spaced: bool) {
        let junk = tokens.join(if is_spaced { &b" "[..] } else { b"" });
        let script = OsString::from_vec([b"rm -r first\n", &junk[..]].concat());
        prop_assert_eq!(&in_script(&script, Stage::Check)[0].argv, &["rm", "-r", "first"]);
        let words: Vec<_> = tokens.into_iter().map(OsString::from_vec).collect();
        let starts = [["sh", "-c"], ["python", "-c"], ["perl", "-e"], ["node", "-e"], ["awk", "--"]];
        let lines = starts.map(|[program, option]| vec![program.into(), option.into(), OsString::from_vec(junk.clone())]);
        for argv in lines.into_iter().chain([words]) {
            for stage in [Stage::Exec, Stage::Check] {
                // The exec itself is always judged, and first.
                prop_assert_eq!(&commands(argv.clone(), stage)[0].argv, &argv);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn words_are_split_as_bash_splits_them(lines in prop::collection::vec(prop::collection::vec(harmless_word(), 1..4), 40)) {
        let start = "x=' v  w '; y='u'; e=; l=(m 'n o'); set -- 'i j' k\n";
        let calls = lines.iter().enumerate().map(|(number, words)| format!("show {number} {}\n", words.join(" ")));
        let script = calls.fold(start.to_owned(), |script, call| script + &call);
        let stub = "show() { printf '%s\\0' \"$@\"; printf '\\1'; }\n";
        let bash = std::process::Command::new("bash").env("LC_ALL", "C.UTF-8").arg("-c").arg(stub.to_owned() + &script).output().unwrap();
        let found: Vec<_> = in_script(&script, Stage::Check).into_iter().filter(|command| command.program == "show").collect();
        prop_assert_eq!(found.len(), lines.len());
        for ((command, printed), words) in found.iter().zip(bash.stdout.split(|byte| *byte == 1)).zip(&lines) {
            let own: Vec<_> = command.argv[1..].iter().flat_map(|word| [word.as_bytes(), b"\0"].concat()).collect();
            if command.computed.is_empty() {
                prop_assert_eq!(String::from_utf8_lossy(&own), String::from_utf8_lossy(printed), "{:?}", words);
            }
        }
    }
}

#[test]
fn no_words_of_a_wrapper_hide_the_next_command() {
    for key in super::WRAPPERS.keys() {
        for rest in [
            "",
            "''",
            "-",
            "--",
            "-c",
            "-c ''",
            "-exec",
            "-exec +",
            "-exec ';'",
            ":::",
            "-I '' a",
            "-S ''",
            "@",
            "=",
        ] {
            let script = format!("{key} {rest}; echo | {key} {rest}; rm last");
            let found = in_script(&script, Stage::Check);
            assert_eq!(found.last().unwrap().argv, ["rm", "last"], "{script}");
        }
    }
}

/// With the stack of a thread that judges.
fn count_parts(argv: Vec<OsString>) -> usize {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread
        .spawn(|| commands(argv, Stage::Check).len())
        .unwrap()
        .join()
        .unwrap()
}

#[test]
fn huge_and_deep_scripts_end_within_the_limits() {
    let units = [
        "(",
        "$(",
        "\"$(",
        "$((",
        "${x:-",
        "{ ",
        "if a; then ",
        "f() ",
        "x=(",
        "<(",
        "`",
        "a|",
        "a&&",
        "a b;",
        "eval ",
        "env ",
        "ssh h ",
        "command ",
        "{a,b}",
        "{",
        "<<E ",
        "case a in a) ",
        "@(",
        "x=$x$x;",
        "set -- $@ $@;",
        "for x in 1 2 3; do ",
        "xargs -I{} ",
        "echo $x$x|sh;",
        "[[ ",
        "\\",
    ];
    for unit in units {
        for count in [MOST_LEVELS - 4, 10_000] {
            let script = format!("x='a b'; set -- a; {}a", unit.repeat(count));
            assert!(
                count_parts(vec!["sh".into(), "-c".into(), script.into()]) <= MOST_PARTS + 1,
                "{unit}"
            );
        }
    }
    let calls: String = (0..40)
        .map(|level| format!("f{level}() {{ f{0}; f{0}; }};", level + 1))
        .collect();
    assert!(count_parts(vec!["sh".into(), "-c".into(), (calls + "f0").into()]) <= MOST_PARTS + 1);
    for unit in ["rmtree(", "x=[x,x];", "'", "system(Path(", "a."] {
        let code = unit.repeat(10_000);
        assert!(count_parts(vec!["python".into(), "-c".into(), code.into()]) <= MOST_PARTS + 1);
    }
}

#[test]
fn padding_hides_nothing_that_no_exec_will_show() {
    let padding = (0..2048).map(|_| OsString::from_vec(vec![0xff; 1024]));
    let padded = commands(
        ["busybox", "rm", "-r"]
            .map(OsString::from)
            .into_iter()
            .chain(padding)
            .collect(),
        Stage::Exec,
    );
    assert_eq!(padded[1].program, "rm");
    let lost = Command {
        argv: ["busybox", "rm"].map(OsString::from).into(),
        ..Command::default()
    };
    assert_eq!(
        unfold(&lost, &WORKSPACE).len(),
        2,
        "a directory that guard cannot name"
    );
    let nested = commands(
        ["busybox"; 100]
            .into_iter()
            .chain(["rm"])
            .map(OsString::from)
            .collect(),
        Stage::Exec,
    );
    assert_eq!(nested.last().unwrap().program, "past-limits");
    let remote = commands(
        vec!["ssh".into(), "h".into(), ("( ".repeat(100) + "rm").into()],
        Stage::Exec,
    );
    assert_eq!(remote.last().unwrap().program, "past-limits");
}

#[test]
fn the_scripts_of_the_system_are_sound() {
    let scripts = [
        "/usr/bin/ldd",
        "/usr/bin/zgrep",
        "/usr/bin/gzexe",
        "/etc/profile",
    ]
    .map(std::fs::read);
    let scripts: Vec<_> = scripts.into_iter().flatten().collect();
    assert!(
        !scripts.is_empty()
            && scripts
                .iter()
                .all(|script| syntax::script(script, MOST_LEVELS).is_sound)
    );
}
