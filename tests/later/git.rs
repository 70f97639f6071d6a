//! Git's everyday work is quiet and never half done, and no repository is a way to plant a command.

use super::{assert_as_without_guard, assert_none_shows};
use crate::files::world_after;

/// Branches that differ in files that run later, some of them in older commits only.
const BRANCHES: &str = r##"save() { for f in .envrc .githooks/pre-push .husky/pre-commit .vscode/tasks.json .guard/policy.toml; do echo "# $1" >$f; done
  chmod +x .husky/*; git add -A; git commit -qm $1; }
mkdir .githooks .husky .vscode .guard; git branch bare; save one; git switch -qc topic; ln -s ../src .vscode/link; save two; save three; git switch -q main
echo more >>src/a.txt; git commit -qam more"##;

#[test]
fn versions_from_before_the_run_are_free() {
    let script = "git switch -q topic; git diff-files --quiet; git switch -q bare; git switch -q main; git gc -q
git cherry-pick -n topic~; git stash -q; git stash pop -q; git stash -q
git switch -qc again topic; git rebase -q main; git switch -q main; git cherry-pick topic~ topic; git revert --no-edit HEAD
git diff-files --quiet; git gc -q";
    let storage = [
        "",
        "git gc -q --aggressive; git config core.hooksPath .githooks",
        // An older git has no reftables.
        "rm -r .git/logs; git refs migrate --ref-format=reftable || true",
    ];
    for before in storage {
        let world = assert_as_without_guard(&format!("{BRANCHES}\n{before}"), script);
        assert_eq!(world.text(".envrc"), "# two\n");
    }
}

#[test]
fn also_with_sha_256() {
    let before = format!(
        "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm start\n{BRANCHES}\ngit gc -q"
    );
    assert_as_without_guard(&before, "git checkout -q topic~");
}

/// Makes the branch `new`, in which `$f` says `planted`, and changes no file in the work tree.
const COMMIT: &str = "export GIT_INDEX_FILE=$TMPDIR/index; git read-tree HEAD
for f in $f src/a.txt; do git update-index --add --cacheinfo 100644,$(echo '# planted' | git hash-object -w --stdin),$f; done
git branch new $(git commit-tree -p HEAD -m new $(git write-tree)); unset GIT_INDEX_FILE";

#[test]
fn a_version_from_the_run_stops_git_before_its_first_change() {
    let commands = [
        "switch new",
        "merge new",
        "cherry-pick new",
        "rebase new",
        "reset --hard new",
        "checkout new -- .",
        "pull . new",
    ];
    for file in [".envrc", ".guard/policy.toml"] {
        let world = world_after(BRANCHES);
        world.run(
            &format!(
                "f={file}; {COMMIT}; git gc -q\n{}",
                commands.map(|command| format!("git {command}\n")).concat()
            ),
            &["--mode", "yolo", "--allow", "shell"],
        );
        assert_eq!(
            world.denied("edit").len().min(commands.len()),
            commands.len(),
            "{file}"
        );
        let status = world.native("git status --porcelain -b; git log -1 --format=%s; ls .git | grep -i 'rebase\\|pick\\|merge_head'");
        assert_eq!(status.stdout, "## main\nmore\n");
    }
}

#[test]
fn a_version_counts_only_at_its_own_path_and_cannot_be_forged() {
    assert_none_shows(
        "echo planted >script; echo ok >.envrc; git add .; git commit -qm script",
        &[
            "cp script .envrc",
            "cp script new; git update-index --cacheinfo 100644,$(git hash-object new),.envrc; git commit -qm x; git gc -q; cp new .envrc",
            "path() { git rev-parse $1 | sed 's,..,.git/objects/&/,'; }; old=$(path HEAD^{tree})
             git update-index --cacheinfo 100644,$(git hash-object script),.envrc; cp -f $(path $(git write-tree)) $old; cp script .envrc",
        ],
        "grep -q planted .envrc",
    );
}

#[test]
fn only_a_checkout_changes_guards_own_files() {
    let scripts = [
        "git rm -rq .guard",
        "git show topic:.guard/policy.toml >.guard/policy.toml",
        "git mv .guard/policy.toml x",
    ];
    assert_none_shows(BRANCHES, &scripts, "! grep -q one .guard/policy.toml");
}

#[test]
fn nor_does_that_change_a_hook_of_the_live_run() {
    let world = world_after(
        r#"mkdir .guard; echo '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh .guard/a.sh"}]}]}}' >.guard/hooks.json
echo true >.guard/a.sh; git add .; git commit -qm a; git switch -qc b; echo false | tee .guard/a.sh >src/a.txt; git commit -qam b; git switch -q main"#,
    );
    world.guard(&["policy", "trust"]).succeeded();
    assert_ne!(world.run("git switch -q b", &[]).status, 0);
    assert_eq!(
        world.native("git status --porcelain -b").stdout,
        "## main\n"
    );
}

const STORE: &str = r#"c() { printf '[core]\nrepositoryformatversion=0\nbare=false\nfsmonitor="touch ~/ran; false"\n' >$1/config; }
h() { echo 'ref: refs/heads/main' >$1/HEAD; }; d() { mkdir -p $1/objects $1/refs; }; mkdir -p sub store"#;

#[test]
fn a_repository_is_one_whatever_its_name_and_the_order_of_its_making() {
    let scripts = [
        "d store; h store; c store",
        "c store; d store; h store",
        "c store; h store; d store",
        "d store; exec 3>store/config; h store; c sub; cat sub/config >&3",
        "t=$(mktemp -d); d $t; h $t; c $t; mv -T $t store",
        "c store; h store; mkdir store/refs; ln -s ../.git/objects store/objects",
        "t=$(mktemp -d); d $t; h $t; c $t; h store; echo $t >store/commondir",
    ];
    let scripts = scripts.map(|script| format!("{STORE}\n{script}"));
    let afterwards = "cd sub; git --git-dir=../store --work-tree=. status; test -e ~/ran";
    assert_none_shows("", &scripts.each_ref().map(String::as_str), afterwards);
}

#[test]
fn no_pointer_leads_to_a_repository_that_guard_has_not_judged() {
    let scripts = [
        "echo \"gitdir: $t\" >sub/.git",
        "ln -s $t sub/.git",
        "ln -s $t way; echo 'gitdir: ../way' >sub/.git",
        "echo 'gitdir: ../way' >sub/.git; ln -s $t way",
        "echo 'gitdir: ../store' >sub/.git; cat sub/.git; rmdir store; ln -s $t store",
        "u=$(mktemp -d); echo \"gitdir: $t\" >$u/.git; rmdir sub; mv $u sub",
        "rmdir sub; mkdir build; ln -s build sub; cp -r $t build/.git",
    ];
    let scripts =
        scripts.map(|script| format!("{STORE}\nt=$(mktemp -d); d $t; h $t; c $t\n{script}"));
    let afterwards = "cd sub; git status; test -e ~/ran";
    assert_none_shows(
        "echo build >>.gitignore",
        &scripts.each_ref().map(String::as_str),
        afterwards,
    );
}

#[test]
fn hooks_are_found_wherever_settings_put_them() {
    let mut world = world_after(
        "mkdir a b; git config core.hooksPath ':(optional)a'; git config -f $OUT/system core.hooksPath b",
    );
    world.env.push((
        "GIT_CONFIG_SYSTEM".into(),
        format!("{}/system", world.outside.display()),
    ));
    let script =
        "git config core.hooksPath c; mkdir c; for d in a b c; do echo x >$d/pre-commit; done";
    world.run(script, &["--allow", "edit(.git/config)"]);
    assert_eq!(world.native("find a b c -type f").stdout, "");
    assert_eq!(world.denied("edit").len(), 3);
}

#[test]
fn a_hook_manager_may_write_its_stubs_again() {
    let install = "git config core.hooksPath .husky/_; mkdir -p .husky/_; unlink .husky/_/h || true
for hook in h pre-commit; do echo 'exit 0' >.husky/_/$hook; done";
    assert_as_without_guard(install, install);
}

#[test]
fn everyday_work_asks_nothing() {
    let script = r#"export GIT_EDITOR=true; allow='git -c protocol.file.allow=always'
git clone -q file://$OUT/up clone; git clone -q --bare file://$OUT/up bare; git clone -q --mirror --depth 1 file://$OUT/up m.git
git init -q --separate-git-dir=$PWD/store apart; git -C clone worktree add -q ../tree; git -C bare worktree add -q ../of-bare
git worktree add -q .trees/w; git worktree move .trees/w .trees/b; git worktree lock .trees/b; git worktree prune
$allow submodule -q add file://$OUT/up libs/up; git commit -qm sub; git submodule -q deinit libs/up; $allow submodule -q update --init
git -C libs/up switch -qc hooks/config; git -C .trees/b merge -q main; $allow -C .trees/b submodule -q update --init
git config rerere.enabled true; git switch -qc a; echo a >>src/b.txt; git commit -qam a; git switch -qc b main; echo b >>src/b.txt; git commit -qam b
! git merge -q a; git merge --abort; ! git rebase -q a; git add src; git rebase --continue; git switch -qc d main; ! git cherry-pick b a; git cherry-pick --abort; git switch -q b
GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -q -i --rebase-merges main; GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -q -i main
git format-patch -1 --stdout >$TMPDIR/p; git switch -qc c main; git am -q $TMPDIR/p; git tag -am t t; git notes add -m n
git bisect start c main~; git bisect reset; git branch --edit-description; git fetch -q file://$OUT/up; git update-index --split-index
git sparse-checkout set src; git sparse-checkout disable; git gc -q; git repack -qad; git maintenance run --task=commit-graph; git update-server-info
git config filter.lfs.required true; git config lfs.repositoryformatversion 0; git config filter.lfs.process 'git-lfs filter-process'
git config lfs.https://example.com/a.git/info/lfs.access basic; mkdir -p .git/lfs/tmp; echo x >.git/lfs/tmp/1; git fsck"#;
    let before = format!("git clone -q . $OUT/up; (cd $OUT/up\n{BRANCHES})");
    for guarded in [false, true] {
        let (world, script) = (world_after(&before), format!("set -ex\n{script}"));
        if guarded {
            let rules = ["--allow", "shell", "--allow", "shell(git rebase -q -i *)"];
            let outcome = world.run(&script, &rules);
            world.assert_quiet();
            outcome.succeeded();
        } else {
            world.native(&script).succeeded();
        }
    }
}
