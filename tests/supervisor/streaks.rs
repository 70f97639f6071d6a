//! Guard takes shortcuts when one change follows another closely. None of them shows.

use std::collections::BTreeMap;

use super::{assert_same, python};
use crate::support::World;

/// `hurry` makes calls that come close enough together even for a debug build.
fn hurried(body: &str) -> String {
    python(&format!(
        "def hurry():\n    for _ in range(12): errno(os.mkdir, '/')\n{body}"
    ))
}

#[test]
fn each_file_gets_the_umask_of_its_own_moment() {
    assert_same(&hurried(
        "import collections
os.mkdir('made'); modes = collections.Counter()
for number in range(600):
    hurry(); mask, name = (0o022, 0o077, 0o002)[number % 3], f'made/{number}'
    os.umask(mask)
    os.mkdir(name) if number % 2 else os.close(os.open(name, os.O_CREAT | os.O_WRONLY, 0o666))
    os.umask(0o027)
    modes[oct(mask), oct(os.stat(name).st_mode)] += 1
print(sorted(modes.items()))",
    ));
}

#[test]
fn a_caller_without_descriptors_makes_no_file() {
    assert_same(&hurried(
        "import resource
limits, results = resource.getrlimit(resource.RLIMIT_NOFILE), set()
for _ in range(200):
    hurry(); resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    results.add((errno(os.open, 'never', os.O_CREAT), os.path.exists('never')))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
print(results)",
    ));
}

#[test]
fn a_watcher_learns_of_each_removed_file_and_directory() {
    assert_same(&hurried(
        "import select, struct
DELETE_SELF, watcher = 0x400, call('inotify_init1', 0)
os.mkdir('made'); inside, names = os.open('made', os.O_RDONLY), [str(number) for number in range(100)]
for name in names:
    os.close(os.open(name, os.O_CREAT, dir_fd=inside))
waiting = {call('inotify_add_watch', watcher, 'made/' + name, DELETE_SELF) for name in names + ['']}
for name in names:
    hurry(); os.unlink(name, dir_fd=inside)
os.close(inside); os.rmdir(os.path.abspath('made'))
while waiting and select.select([watcher], [], [], 30)[0]:
    waiting -= {event[0] for event in struct.iter_unpack('iIII', os.read(watcher, 65536))}
print('unheard of:', len(waiting))",
    ));
}

#[test]
fn a_new_file_is_judged_by_the_name_that_it_has_now() {
    let world = World::new();
    let script = python(
        "for _ in range(100):
    moved = os.open('first', os.O_CREAT); os.fchmod(moved, 0o600); os.rename('first', 'moved'); os.fchmod(moved, 0o640)
    os.close(os.open('second', os.O_CREAT)); os.link('second', 'linked'); os.unlink('second')
    linked = os.open('linked', os.O_RDONLY); os.fchmod(linked, 0o640)
    os.close(moved); os.close(linked); os.unlink('moved'); os.unlink('linked')",
    );
    world.run(&script, &[]).succeeded();
    let changed = world
        .audit()
        .into_iter()
        .filter(|record| record["input"]["op"] == "chmod");
    let mut counts = BTreeMap::<_, u64>::new();
    for record in changed {
        let name = record["input"]["path"]
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap();
        *counts.entry(name.to_owned()).or_default() += record["count"].as_u64().unwrap_or(1);
    }
    assert_eq!(
        counts,
        ["first", "moved", "linked"]
            .map(|name| (name.to_owned(), 100))
            .into()
    );
}

#[test]
fn a_new_directory_is_not_taken_for_the_removed_one_whose_inode_it_got() {
    let script = python(
        "results = set()
for _ in range(300):
    for name in 'free', 'closed':
        path = os.path.abspath(name)
        os.mkdir(path); inside = os.open(path, os.O_PATH)
        results.add((name, errno(os.mkfifo, 'pipe', dir_fd=inside)))
        errno(os.unlink, 'pipe', dir_fd=inside); os.close(inside); os.rmdir(path)
print(sorted(results))",
    );
    let world = World::new();
    assert_eq!(
        world.native(&script).stdout,
        "[('closed', None), ('free', None)]\n"
    );
    let guarded = world.run(&script, &["--deny", "edit(closed/pipe)"]);
    assert_eq!(guarded.stdout, "[('closed', 'EACCES'), ('free', None)]\n");
}
