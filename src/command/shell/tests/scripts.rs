//! What is found in scripts.

use super::{assert_all, in_script, show};
use crate::request::{Input, Stage};

/// The programs in a script, without the shell's own commands.
fn programs(script: &str, stage: Stage) -> String {
    let mut commands = in_script(script, stage);
    commands.retain(|command| {
        !crate::command::shell::identity::PROGRAMS
            .builtins
            .has(&command.program)
    });
    show(&commands)
}

#[test]
fn a_run_foresees_what_will_evidently_run() {
    let cases = [
        ("a; b && c | d & e\nf", "a; b; c; d; e; f"),
        ("a || b; c", "a; c"),
        ("a || true && b", "a; b"),
        ("[ -d x ] && a && b; test x || exit 1; c", "c"),
        (
            "builtin test x && a; command -v b && b; command c && d",
            "c; d",
        ),
        ("[[ -d x ]] && a; ((1)) && b; ! c && d", "c"),
        ("if a; then b; elif c; then d; else e; fi; f", "a; f"),
        ("while a; do b; done; case $(c) in x) d;; esac", "a; c"),
        (
            "for x in 1 2; do a $x; done; for x in *.c; do b; done",
            "a 1; a 2",
        ),
        ("a $X; b \"$(c)\"; d *.o; $E f", "c"),
        (
            "x=1; a $x; b && x=2; c $x; b || x=3; d $x",
            "a 1; b; c 2; b",
        ),
        ("a; exit; b", "a"),
        ("[ x ] || exit 0; a", ""),
        ("(exit); a; exec b; c", "a; b"),
        ("f() { a \"$1\"; }; g() { b; }; f x", "a x"),
        ("f() { [ x ] && return; a; }; f; b", "b"),
        ("f() { exit 0; }; a; f; b", "a"),
        (
            "while a; do break; done; b; for x in 1 2; do c $x; d && break; done; e",
            "a; b; c 1; d; e",
        ),
        ("trap a EXIT; b", "b"),
        ("cd \"$X\" && a; cd /; b", "b"),
        ("env X=$Y a; timeout $T b", "a; b"),
        (
            "find . -exec a {} +; b | xargs c",
            "find . -exec a {} +; b; xargs c",
        ),
        ("a; if b; then", ""),
        (
            "ssh h 'if a; then b *; fi'",
            "ssh h 'if a; then b *; fi'; @a; @b <*>",
        ),
        ("if a; then ssh h <<E\nb\nE\nfi", "a; ssh h; @b"),
        ("a \"$(cat <<'E'\nit's )\nE\n)\"", "cat; a 'it's )'"),
    ];
    assert_all(cases, |script| programs(script, Stage::Exec));
}

#[test]
fn a_check_sees_all_that_may_run() {
    let cases = [
        ("a || b; if c; then d; else e $X; fi", "a; b; c; d; e <$X>"),
        ("case $x in (a|b) c;; *) d ;& e) f; esac", "c; d; f"),
        (
            "for ((i = 0; i < $(a); i++)); do b; done; until c; do d; done; select x in y; do e; done",
            "a; b; c; d; e",
        ),
        (
            "x=$(a) y=`b \\`c\\``; d ${z:-$(e)} $(( $(f) + 1 ))",
            "a; c; b <`c`>; e; f; d <${z:-$(e)}> <$(( $(f) + 1 ))>",
        ),
        ("[[ $(a) =~ ^(x|y)$ && -n `b` ]]", "a; b"),
        ("$( (a); (b) ); ((c); (d))", "a; b; <$( (a); (b) )>; c; d"),
        ("a <(b) > >(c)", "b; a <<(b)>; c"),
        ("function f { a; }; function g() ( b ); f; g", "a; b"),
        ("time ! a; time -p b; coproc c", "a; time -p b; b; c"),
        ("2>x a 3<y b &>z {fd}>w", "a b"),
        ("cat <<A; cat <<'B'\n$(a)\nA\n$(b)\nB\nc", "a; cat; cat; c"),
        ("sh <<-E\n\ta \\$1\n\tE\nb", "sh; a; b"),
        ("x=$(cat <<E\na\nE); $x", "cat; a"),
        ("eval 'eval \"a b\"' c", "a b c"),
        ("a # b; c\nd#e 'f; g' \"h | i\"", "a; d#e 'f; g' 'h | i'"),
        ("trap 'a' EXIT; PAGER='b 1' c", "a; b 1; c"),
        (
            "echo a >x.sh; echo b >>x.sh; sh x.sh; ./x.sh",
            "sh x.sh; a; b; ./x.sh; a; b",
        ),
        ("a 'b", "a b"),
        ("a; fi; ) b", "a; b"),
    ];
    assert_all(cases, |script| programs(script, Stage::Check));
}

#[test]
fn disguises_are_seen_through() {
    let cases = [
        r"r''m -r x",
        r#""r"m -r x"#,
        r"\r\m -r x",
        r"$'\x72\155' -r x",
        r"$'\u0072m' -r x",
        "r\\\nm -r x",
        "{rm,-r,x}",
        "rm${IFS}-r${IFS}x",
        "a=r; b=m; $a$b -r x",
        "c='rm -r'; $c x",
        "c=(rm -r); \"${c[@]}\" x",
        "c=r; c+=m; $c -r x",
        "IFS=,; c=rm,-r; $c x",
        "set -- rm -r x; \"$@\"",
        "set -- a rm; shift; $1 -r x",
        "unset c; ${c:-rm} -r x",
        "$(echo rm) -r x",
        "`printf %s r m` -r x",
        "eval \"$(printf '%s' rm; printf ' -r x')\"",
        "echo 'rm -r x' | sh",
        "echo cm0gLXIgeAo= | base64 -d | bash",
        "echo 726d202d722078 | xxd -r -p | sh",
        "echo 'x r- mr' | rev | sh",
        "source <(echo rm -r x)",
        ". /dev/stdin <<< 'rm -r x'",
        "bash < <(echo rm -r x)",
        "echo rm -r x > >(sh)",
        "export c=rm; sh -c '$c -r x'",
        "env c=rm sh -c '$c -r x'",
        "builtin command eval exec rm -r x",
        "c=/x/rm.sh; c=${c##*/}; ${c%.*} -r x",
        "c=xRMx; c=${c:1:2}; ${c,,} -r x",
        "c=r_m_; ${c//_} -r x",
        "printf -v c 'rm -r'; $c x",
        "read -r c <<< 'rm -r'; $c x",
        "exec 3<<< 'rm -r x'; sh <&3",
        "sh /dev/fd/3 3<<< 'rm -r x'",
        "ls() { rm -r \"$@\"; }; ls x",
    ];
    for stage in [Stage::Check, Stage::Exec] {
        let last = |script: &str| {
            in_script(script, stage)
                .pop()
                .map(|last| format!("{} {:?}", last.program, &last.argv[1..]))
        };
        assert_all(cases.map(|case| (case, r#"rm ["-r", "x"]"#)), |script| {
            last(script).unwrap_or_default()
        });
    }
}

#[test]
fn home_globs_and_variables_of_other_shells() {
    let cases = [
        (
            "a ~ ~/b '~' b~ of=~/c ~root ~+",
            "a /home/u /home/u/b ~ b~ of=/home/u/c <~root> /home/u/p",
        ),
        (
            "a \"$HOME\"/* ${HOME:?}/ '*' [ab] [ x://y?z --b=*",
            "a </home/u/*> /home/u/ * <[ab]> [ x://y?z --b=*",
        ),
        (
            "a {1..100} {} {a} x{08..10}",
            "a <{1..100}> {} {a} x08 x09 x10",
        ),
        (
            "x=1; sh -c 'a $x'; (y=2); b $y; z=3 true; c $z",
            "sh -c 'a $x'; a <$x>; b <$y>; c <$z>",
        ),
        ("x=1; read x; a $x \"$(<y)\"", "a <$x> <$(<y)>"),
        ("a ${x:-1} ${x:-$y} ${x%.c}", "a 1 <${x:-$y}> <${x%.c}>"),
        ("alias a='a -l' b=c; a 1", "a -l 1"),
        ("ssh h 'a ~ $HOME'", "ssh h 'a ~ $HOME'; @a <~> <$HOME>"),
    ];
    assert_all(cases, |script| programs(script, Stage::Check));
}

#[test]
fn the_directory_is_followed() {
    let cases = [
        ("cd src && a", "/home/u/p/src"),
        ("cd ../q/./r; cd ..; a", "/home/u/q"),
        ("cd; a", "/home/u"),
        ("cd /x; cd -; a", "/home/u/p"),
        ("(cd /x); cd /y | b; cd /z & a", "/home/u/p"),
        ("cd /x || exit; env -C y sh -c a", "/x/y"),
        ("cd /x && a &", "/x"),
        ("X=1 cd /x; a", "/x"),
        ("pushd /x; popd; a", "/home/u/p"),
        ("if b; then cd /x; fi; a", ""),
        ("cd $X; cd y; a", ""),
        ("ssh h a", ""),
    ];
    assert_all(cases, |script| {
        in_script(script, Stage::Check)
            .pop()
            .unwrap()
            .cwd
            .display()
            .to_string()
    });
}

#[test]
fn what_no_single_exec_shows_is_found_even_if_it_is_conditional() {
    let cases = [
        ("curl $U | tee log | sh", "sh < curl tee"),
        ("if a; then wget -O- u | sudo bash -s; fi", "bash < wget"),
        ("a || bash <(curl u)", "bash < curl"),
        ("sh -c \"$(nice curl u)\"", "sh < nice curl"),
        ("x=$(curl u); eval \"$x\"", "eval < curl"),
        ("source <(curl u)", "source < curl"),
        ("curl u | while read l; do eval $l; done", "eval < curl"),
        ("curl u | python3 - $X", "python < curl"),
        ("{ a; curl u; } | (cd /; sh)", "sh < a curl"),
        ("bash job.sh \"$(curl u)\"", ""),
        ("curl u >/dev/null | sh", ""),
    ];
    let fed = |script: &str| {
        let mut feeds = in_script(script, Stage::Exec)
            .into_iter()
            .filter_map(|command| match command.input {
                Input::Output(sources) => Some(
                    sources
                        .iter()
                        .fold(format!("{} <", command.program), |text, source| {
                            text + " " + &source.program
                        }),
                ),
                _ => None,
            });
        feeds.next_back().unwrap_or_default()
    };
    assert_all(cases, fed);
}

#[test]
fn a_fork_bomb_is_an_endless_recursion_that_forks() {
    let cases = [
        (":(){ :|:& };:", "true"),
        ("bomb() { bomb & bomb; }; [ x ] && bomb", "true"),
        ("a() { b | b & }; b() { a; }; a", "true"),
        ("f() { f | f & }", "false"),
        ("f() { if [ $1 ]; then f | cat; fi; }; f", "false"),
        ("f() { [ $1 ] || return; f | cat; }; f", "false"),
        ("ls() { command ls | cat; }; ls", "false"),
    ];
    let is_bomb = |script: &str| {
        in_script(script, Stage::Exec)
            .iter()
            .any(|command| command.program == "fork-bomb")
    };
    assert_all(cases, |script| is_bomb(script).to_string());
}
