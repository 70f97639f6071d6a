//! Paths resolve as the kernel would resolve them: random calls on a random tree give the same results.

use super::{assert_same, python};

const RANDOM_CALLS: &str = "import random, struct
random.seed(SEED)
os.makedirs('1/2/3/4/5/6/7/8/top'); os.chdir('1/2/3/4/5/6/7/8/top')
top, pick = os.getcwd(), random.choice
held = [os.open('.', os.O_RDONLY)]
def name(): return pick('aaabbbccd') if random.random() < .9 else pick(['.', '', 'x' * 255, 'x' * 256, '\\udcff'])
def path():
    names = [name() for _ in range(pick([1, 1, 1, 2, 2, 3]))]
    if random.random() < .1: names[:0] = [pick('abc'), '..', pick(['top', '.'])]
    start = pick(['', '', '', '', './', top + '/', '/proc/self/cwd/', f'/dev/fd/{pick(held)}/'])
    return (start or './' * (not names[0])) + '/'.join(names) + pick(['', '', '', '', '', '/', '/.'])
def flags():
    some = [os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_NOFOLLOW, os.O_DIRECTORY, os.O_APPEND]
    return sum(set(random.sample(some, pick([0, 0, 1, 1, 2])))) | pick([0, 0, 1, 2]) | os.O_NONBLOCK
def opened(fd):
    found = os.readlink(f'/proc/self/fd/{fd}').encode(errors='replace'), oct(os.fstat(fd).st_mode)
    os.close(fd)
    return found
def hold():
    if len(held) < 6: held.append(os.open(path(), os.O_PATH | os.O_DIRECTORY))
raw = lambda: os.fsencode(path())
base = lambda: pick([CWD, CWD, *held])
def rename(old, new):
    result = errno(call, 'renameat2', base(), old, base(), new, pick([0, 0, 1, 2]))
    # Where two errors apply, kernels differ in which one they give.
    if b'x' * 256 in old + new and result in ('ENOENT', 'ENAMETOOLONG', 'ENOTDIR', 'ELOOP', 'EBUSY'): return 'nowhere'
    return 'misplaced' if b'/' in old[-1:] + new[-1:] and result in ('ENOTDIR', 'ENOTEMPTY', 'EINVAL') else result
CALLS = {
    'open': lambda: opened(call('openat', base(), raw(), flags(), 0o666)),
    'reopen': lambda: opened(call('openat', base(), raw(), 0o4000)),
    'openat2': lambda: opened(call('openat2', base(), raw().rstrip(b'/'), struct.pack('3Q', flags(), 0, pick([0, 1, 2, 4, 8])), 24)),
    'mkdir': lambda: call('mkdirat', base(), raw(), 0o777),
    'mknod': lambda: call('mknodat', base(), raw(), 0o644, 0),
    'symlink': lambda: call('symlinkat', raw(), base(), raw()),
    'link': lambda: call('linkat', base(), raw(), base(), raw(), pick([0, 0x400])),
    'unlink': lambda: call('unlinkat', base(), raw(), pick([0, 0, 0x200])),
    'rename': lambda: rename(raw(), raw()),
    'chmod': lambda: call('fchmodat', base(), raw(), pick([0o700, 0o755, 0o777])),
    'truncate': lambda: call('truncate', raw(), 3),
    'times': lambda: call('utimensat', base(), raw(), 0, pick([0, 0x100])),
    'exec': lambda: call('execveat', base(), raw(), 0, 0, pick([0, 0x100])),
    'hold': hold,
}
for step in range(1500):
    kind = pick(list(CALLS))
    print(step, kind, errno(CALLS[kind]))";

#[test]
fn random_calls_give_the_kernels_results() {
    for seed in 1..=4 {
        assert_same(&python(&RANDOM_CALLS.replace("SEED", &seed.to_string())));
    }
}

#[test]
fn missing_permissions_give_the_kernels_errors() {
    assert_same(&python(
        "os.makedirs('closed/inner'); os.makedirs('fixed/sub'); open('closed/inner/f', 'w').close(); open('fixed/f', 'w').close()
inner = os.open('closed/inner', os.O_RDONLY)
os.chmod('closed', 0); os.chmod('fixed/f', 0o200); os.chmod('fixed', 0o500)
def tried(action, *args, **options):
    result = errno(action, *args, **options)
    return result if isinstance(result, str) else 'ok'
print(tried(open, 'closed/inner/f'), tried(os.open, 'f', os.O_RDWR, dir_fd=inner), tried(open, 'closed/none'))
print(tried(open, 'fixed/f'), tried(open, 'fixed/f', 'w'), tried(open, 'fixed/new', 'w'), tried(os.mkdir, 'fixed/sub'))
print(tried(os.unlink, 'fixed/sub'), tried(os.rename, 'fixed/f', 'g'), tried(os.rmdir, 'fixed/f'), tried(os.link, 'src', 'fixed/l'))
os.chmod('closed', 0o700); os.chmod('fixed', 0o700)",
    ));
}
