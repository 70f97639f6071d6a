//! Bad arguments get the kernel's own errors, and a caller may die at any moment.

use super::{assert_same, python};

#[test]
fn each_argument_of_each_call_on_files_and_processes() {
    assert_same(&python(include_str!("arguments.py")));
}

#[test]
fn bad_pointers_flags_and_descriptors() {
    assert_same(&python(
        "import struct
for path in (0, 1, -1, '', 'x' * 4095, 'x/' * 2048, 'x' * 99999):
    print([errno(call, *words) for words in (
        ('openat', CWD, path, 0), ('openat', CWD, path, os.O_CREAT), ('mkdirat', CWD, path, 0), ('unlinkat', CWD, path, 0),
        ('renameat2', CWD, 'src/a.txt', CWD, path, 0), ('fchmodat', CWD, path, 0), ('truncate', path, 0),
        ('execve', path, 0, 0), ('linkat', CWD, path, CWD, 'new', 0), ('removexattr', 'src', path) if path in (0, 1, '') else ('sync_file_range', -1))])
for fd in (-1, 999, 2**31 - 1, os.open('src/a.txt', os.O_PATH)):
    print([errno(call, *words) for words in (
        ('openat', fd, 'x', 0), ('mkdirat', fd, 'x', 0), ('fchmod', fd, 0o600), ('fchown', fd, -1, -1),
        ('utimensat', fd, 0, 0, 0), ('execveat', fd, '', 0, 0, 0x1000), ('fsetxattr', fd, 'user.x', 'v', 1, 0))])
print([errno(call, *words) for words in (
    ('unlinkat', CWD, 'src', 1), ('renameat2', CWD, 'a', CWD, 'b', 3), ('linkat', CWD, 'a', CWD, 'b', 1), ('truncate', 'src/a.txt', -1),
    ('openat2', CWD, 'src', 1, 24), ('openat2', CWD, 'src', bytes(24), 8), ('openat2', CWD, 'src', bytes(24) + b'x' * 8, 32),
    ('openat2', CWD, 'src', struct.pack('3Q', 0, 0o600, 0), 24), ('utimensat', CWD, 'src', 1, 0), ('mknodat', CWD, 'n', 0o170000, 0),
    ('utimensat', CWD, 'src', struct.pack('4q', 0, 10**9, 0, 0), 0), ('execve', '/bin/true', 1, 0), ('kill', os.getpid(), 999),
    ('execve', '/bin/true', struct.pack('2Q', 1, 0), 0), ('setxattr', 'src', 'user.x', 1, 1 << 40, 0))])",
    ));
}

#[test]
fn a_path_that_ends_with_its_mapping() {
    assert_same(&python(
        "import mmap
size = mmap.PAGESIZE
pages = mmap.mmap(-1, 2 * size)
start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
call('munmap', start + size, size)
for text in (b'src\\0', b'srcx'):
    pages[size - 4:size] = text
    print(errno(call, 'mkdirat', CWD, start + size - 4, 0))",
    ));
}

#[test]
fn names_that_are_not_text() {
    assert_same(&python(
        "import subprocess
for name in (b'\\xff\\xfe', b'a\\nb', b'\\x1b[2J', b'x (deleted)', b' '):
    os.mkdir(name); os.chdir(name); open(name, 'w').write('x'); os.rename(name, name + b'2')
    print(os.listdir(b'.'), subprocess.run([b'cat', name + b'2']).returncode); os.chdir('..')",
    ));
}

#[test]
fn huge_argument_lists() {
    assert_same(&python(
        "import resource, subprocess
resource.setrlimit(resource.RLIMIT_STACK, (16 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
for words in (['x' * 100_000] * 21, ['y'] * 200_000, ['z' * 3_000_000], ['x' * 100_000] * 90):
    print(errno(lambda: len(subprocess.run(['/bin/echo', *words], capture_output=True).stdout)))",
    ));
}

#[test]
fn callers_killed_in_the_middle_of_calls() {
    assert_same(&python(
        "import random, time
random.seed(1)
for turn in range(150):
    if not (child := os.fork()):
        while True:
            open('a', 'w').close(); os.rename('a', 'b'); open('b').close(); os.unlink('b')
            if turn % 2: os.execv('/bin/sleep', ['sleep', '9'])
    time.sleep(random.random() / 200); os.kill(child, 9)
    assert os.waitpid(child, 0)[1] in (9, 256)
print('done')",
    ));
}

#[test]
fn callers_killed_while_their_exec_is_verified() {
    assert_same(&python(
        "for turn in range(400):
    if not (child := os.fork()): os.execv('/bin/sleep', ['sleep', '99'])
    name = os.open(f'/proc/{child}/comm', os.O_RDONLY)
    while os.pread(name, 9, 0) != b'sleep\\n': pass
    for _ in range(turn % 80): os.pread(name, 9, 0)
    os.kill(child, 9); os.close(name)
    assert os.waitpid(child, 0)[1] == 9
print('done')",
    ));
}
