//! Every syscall of x86-64 and aarch64, as trapped, refused or harmless. Sockets have their rows in `sockets`.

use nix::errno::Errno;

use super::row::{Handler, Row, Test};
use super::sockets;
use crate::supervisor::call::Call;
use crate::supervisor::features::Features;
use crate::supervisor::handlers::{attributes, entries, exec, identity, open, process, signal};
use crate::supervisor::net::SocketCall;
use crate::supervisor::net::handlers::interfaces;
use crate::supervisor::serve::{Error, Outcome};
use crate::sys::fs::InodeFlags;

pub fn rows(features: &Features) -> Vec<Row> {
    [
        files(features),
        ioctls(),
        processes(features),
        identities(features),
        sockets::rows(features),
        refusals(),
    ]
    .concat()
}

fn traps<const COUNT: usize>(
    handlers: [(&'static str, Handler); COUNT],
) -> impl Iterator<Item = Row> {
    handlers
        .into_iter()
        .map(|(name, handler)| Row::trap(name, handler))
}

fn files(features: &Features) -> Vec<Row> {
    // An `O_PATH` descriptor gives no access, and whatever is done through it later is judged by where it points.
    let opens = |name, handler: Handler, flags: u8| {
        let (row, gives_access) = (Row::trap(name, handler), Test::lacks(flags, libc::O_PATH));
        if features.watch_reads {
            return row.when([gives_access]);
        }
        let changing = [
            libc::O_WRONLY,
            libc::O_RDWR,
            libc::O_CREAT,
            libc::O_TRUNC,
            open::TEMPORARY,
        ];
        changing.into_iter().fold(row, |row, flag| {
            row.when([gives_access, Test::has(flags, flag)])
        })
    };
    let always = traps([
        ("execve", exec::execve),
        ("execveat", exec::execveat),
        ("creat", open::creat),
        ("openat2", open::openat2),
        ("mkdir", entries::mkdir),
        ("mkdirat", entries::mkdirat),
        ("mknod", entries::mknod),
        ("mknodat", entries::mknodat),
        ("symlink", entries::symlink),
        ("symlinkat", entries::symlinkat),
        ("link", entries::link),
        ("linkat", entries::linkat),
        ("unlink", entries::unlink),
        ("unlinkat", entries::unlinkat),
        ("rmdir", entries::rmdir),
        ("rename", entries::rename),
        ("renameat", entries::renameat),
        ("renameat2", entries::renameat2),
        ("truncate", attributes::truncate),
        ("chmod", attributes::chmod),
        ("fchmod", attributes::fchmod),
        ("fchmodat", attributes::fchmodat),
        ("fchmodat2", attributes::fchmodat2),
        ("chown", attributes::chown),
        ("lchown", attributes::lchown),
        ("fchown", attributes::fchown),
        ("fchownat", attributes::fchownat),
        ("utime", attributes::utime),
        ("utimes", attributes::utimes),
        ("futimesat", attributes::futimesat),
        ("utimensat", attributes::utimensat),
        ("setxattr", attributes::setxattr),
        ("lsetxattr", attributes::lsetxattr),
        ("fsetxattr", attributes::fsetxattr),
        ("setxattrat", attributes::setxattrat),
        ("removexattr", attributes::removexattr),
        ("lremovexattr", attributes::lremovexattr),
        ("fremovexattr", attributes::fremovexattr),
        ("removexattrat", attributes::removexattrat),
    ]);
    always
        .chain([
            opens("open", open::open, 1),
            opens("openat", open::openat, 2),
        ])
        .collect()
}

const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;

/// Many ioctls of file systems change a file through a descriptor that is open only for reading,
/// and the direction in a request's number is no guide to which. So each family is refused, but for
/// these requests. They only report, need a descriptor for writing, or are trapped.
const FILE_SYSTEM_IOCTLS: [(u8, &[u32]); 5] = [
    (
        b'f',
        &[
            InodeFlags::SET_PLAIN,
            0x8008_6601, // FS_IOC_GETFLAGS
            0x8008_6603, // EXT4_IOC_GETVERSION
            0xc020_660b, // FS_IOC_FIEMAP
            0x400c_6615, // FS_IOC_GET_ENCRYPTION_POLICY
            0xc009_6616, // FS_IOC_GET_ENCRYPTION_POLICY_EX
            0xc080_661a, // FS_IOC_GET_ENCRYPTION_KEY_STATUS
            0x8010_661b, // FS_IOC_GET_ENCRYPTION_NONCE
            0xc004_6686, // FS_IOC_MEASURE_VERITY
        ],
    ),
    (
        b'X',
        &[
            InodeFlags::SET_EXTENDED,
            0x801c_581f, // FS_IOC_FSGETXATTR
            0x800c_581e, // XFS_IOC_DIOINFO
            0x8070_5864, // XFS_IOC_FSGEOMETRY_V1
            0x8070_587c, // XFS_IOC_FSGEOMETRY_V4
            0x8100_587e, // XFS_IOC_FSGEOMETRY
        ],
    ),
    (
        0x94,
        &[
            0x4004_9409, // FICLONE
            0x4020_940d, // FICLONERANGE
            0xc018_9436, // FIDEDUPERANGE
            0x8100_9431, // FS_IOC_GETFSLABEL
            0x0000_9408, // BTRFS_IOC_SYNC
            0x8008_9419, // BTRFS_IOC_SUBVOL_GETFLAGS
            0x8400_941f, // BTRFS_IOC_FS_INFO
            0x81f8_943c, // BTRFS_IOC_GET_SUBVOL_INFO
        ],
    ),
    (
        0xf5,
        &[
            0x0000_f501, // F2FS_IOC_START_ATOMIC_WRITE
            0x0000_f502, // F2FS_IOC_COMMIT_ATOMIC_WRITE
            0x0000_f505, // F2FS_IOC_ABORT_ATOMIC_WRITE
            0x8004_f50c, // F2FS_IOC_GET_FEATURES
        ],
    ),
    // bcachefs
    (0xbc, &[]),
];

/// Requests that change a file, in families that devices use too.
const CHANGING_IOCTLS: [u32; 6] = [
    0x4008_7602, // FS_IOC_SETVERSION
    0x4004_7211, // FAT_IOCTL_SET_ATTRIBUTES
    0x0000_cf04, // CIFS_IOC_SET_INTEGRITY
    0x4028_9702, // CEPH_IOC_SET_LAYOUT
    0x4028_9705, // CEPH_IOC_SET_LAYOUT_POLICY
    0x4018_6f04, // OCFS2_IOC_REFLINK
];

fn ioctls() -> Vec<Row> {
    let mut unjudged = Row::refuse("ioctl", Errno::ENOTTY).when_any(1, CHANGING_IOCTLS);
    for (family, known) in FILE_SYSTEM_IOCTLS {
        let is_other = known.iter().map(|&request| Test::IsNot(1, request));
        unjudged = unjudged.when(Vec::from_iter(is_other.chain([Test::Masked(
            1,
            0xff00,
            u32::from(family) << 8,
        )])));
    }
    vec![
        Row::trap_socket("ioctl", ioctl)
            .when_any(1, sockets::TRAPPED_IOCTLS)
            .when_any(1, [InodeFlags::SET_PLAIN, InodeFlags::SET_EXTENDED])
            .when_any(1, [FIOSETOWN, SIOCSPGRP]),
        // These type into a terminal, or redirect the console.
        Row::refuse("ioctl", Errno::EPERM).when_any(
            1,
            [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCCONS].map(|request| request as u32),
        ),
        unjudged,
    ]
}

fn ioctl(call: &SocketCall) -> Outcome {
    match call.unsigned(1) {
        sockets::SET_FLAGS => interfaces::set_flags(call),
        sockets::ETHTOOL => interfaces::ethtool(call),
        FIOSETOWN | SIOCSPGRP => process::ioctl_set_owner(call),
        _ => attributes::set_inode_flags(call),
    }
}

fn processes(features: &Features) -> Vec<Row> {
    // Landlock confines signals and tracing to the run, but does not keep its processes apart.
    // `SIGURG` does nothing by default, and Go sends its threads a stream of them.
    let untraced = !features.landlock.is_present();
    let not_urgent = |argument| [Test::IsNot(argument, libc::SIGURG as u32)];
    let another = |name| Row::trap(name, process::only_within_run::<0>).when([Test::IsNot(0, 0)]);
    let priority = |name, handler: Handler, process| {
        Row::trap(name, handler)
            .when([Test::IsNot(0, process)])
            .when([Test::IsNot(1, 0)])
    };
    const F_SETOWN_EX: u32 = 15;
    vec![
        Row::trap("kill", signal::kill),
        Row::trap("rt_sigqueueinfo", signal::rt_sigqueueinfo),
        Row::trap("pidfd_send_signal", signal::pidfd_send_signal),
        Row::trap("tkill", signal::tkill).when(not_urgent(1)),
        Row::trap("tgkill", signal::tgkill).when(not_urgent(2)),
        Row::trap("rt_tgsigqueueinfo", signal::rt_tgsigqueueinfo),
        Row::trap("fcntl", process::fcntl_set_owner)
            .when_any(1, [libc::F_SETOWN as u32, F_SETOWN_EX]),
        Row::trap("ptrace", process::ptrace).when_any(
            0,
            [
                libc::PTRACE_TRACEME as _,
                libc::PTRACE_ATTACH as _,
                libc::PTRACE_SEIZE as _,
            ],
        ),
        Row::trap("process_vm_readv", process::access_memory),
        Row::trap("process_vm_writev", process::access_memory),
        another("migrate_pages").only_if(untraced),
        another("move_pages").only_if(untraced),
        Row::trap("pidfd_getfd", process::pidfd_getfd).only_if(!untraced),
        Row::refuse("pidfd_getfd", Errno::EPERM).only_if(untraced),
        Row::refuse("process_madvise", Errno::EPERM).only_if(untraced),
        Row::trap("perf_event_open", process::perf_event_open).when([Test::IsNot(1, 0)]),
        Row::trap("prlimit64", process::prlimit).when([Test::IsNot(0, 0), Test::NotNull(2)]),
        Row::trap("sched_setaffinity", process::set_affinity).when([Test::IsNot(0, 0)]),
        another("sched_setattr"),
        another("sched_setparam"),
        another("sched_setscheduler"),
        priority("setpriority", process::set_priority::<0>, 0),
        priority("ioprio_set", process::set_priority::<1>, 1),
        Row::trap("umask", identity::umask),
        Row::trap("clone", process::clone)
            .when([Test::has(0, libc::CLONE_UNTRACED)])
            .when([Test::has(0, libc::CLONE_NEWUSER)])
            .when([Test::has(0, libc::CLONE_NEWNS)])
            .when([
                Test::has(0, libc::CLONE_FILES),
                Test::lacks(0, libc::CLONE_THREAD),
            ]),
        Row::trap("unshare", process::unshare)
            .when([Test::has(0, libc::CLONE_NEWUSER)])
            .when([Test::has(0, libc::CLONE_NEWNS)]),
        // Guard could not read a process that is not dumpable.
        Row::ignore("prctl").when([Test::Is(0, libc::PR_SET_DUMPABLE as u32), Test::Null(1)]),
        // A survivor could otherwise answer its own calls once guard is gone.
        Row::refuse("seccomp", Errno::EBUSY)
            .when([Test::has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)]),
        // Without `UFFD_USER_MODE_ONLY` it would stall guard as it reads the caller's memory.
        Row::refuse("userfaultfd", Errno::EPERM).when([Test::lacks(0, 1)]),
    ]
}

/// Guard just takes note of these. Any process can invite a tracer, and only a privileged one can do the rest.
fn identities(features: &Features) -> Vec<Row> {
    let mut options = vec![libc::PR_SET_PTRACER];
    if features.privileged {
        options.extend([
            libc::PR_CAPBSET_DROP,
            libc::PR_SET_SECUREBITS,
            libc::PR_CAP_AMBIENT,
        ]);
    }
    let options = options.into_iter().map(|option| option as u32);
    let rows = traps([
        ("setuid", identity::note_user_ids::<1>),
        ("setfsuid", identity::note_user_ids::<1>),
        ("setreuid", identity::note_user_ids::<2>),
        ("setresuid", identity::note_user_ids::<3>),
        ("setgid", identity::note_group_ids::<1>),
        ("setfsgid", identity::note_group_ids::<1>),
        ("setregid", identity::note_group_ids::<2>),
        ("setresgid", identity::note_group_ids::<3>),
        ("setgroups", identity::note_change),
        ("capset", identity::note_change),
        ("chroot", identity::note_change),
    ]);
    rows.map(|row| row.only_if(features.privileged))
        .chain([Row::trap("prctl", prctl).when_any(0, options)])
        .collect()
}

fn prctl(call: &Call) -> Outcome {
    match call.int(0) {
        libc::PR_SET_PTRACER => process::invite_tracer(call),
        _ => identity::note_change(call),
    }
}

/// Routes around guard that programs probe for and can do without. They look absent. A program's own Landlock rules
/// would not bind what guard does for it, and `clone3` keeps its flags in memory.
const ABSENT: &str = "io_uring_setup io_uring_enter io_uring_register clone3 file_setattr uselib \
    landlock_create_ruleset landlock_add_rule landlock_restrict_self add_key request_key keyctl";

const MOUNTS: &str = "mount umount2 pivot_root move_mount open_tree open_tree_attr fsopen fsconfig fsmount fspick \
    mount_setattr";

/// Routes around guard, and calls that change the machine itself.
const FORBIDDEN: &str = "setns open_by_handle_at init_module finit_module delete_module kexec_load \
    kexec_file_load bpf reboot swapon swapoff acct quotactl quotactl_fd iopl ioperm vhangup sethostname setdomainname \
    settimeofday clock_settime";

fn refusals() -> Vec<Row> {
    let absent = ABSENT
        .split_whitespace()
        .map(|name| Row::refuse(name, Errno::ENOSYS));
    // File watchers try it first, and an ordinary user mostly gets this answer anyway. They go on
    // with inotify, so it is worth no message.
    let watchers = [Row::refuse("fanotify_init", Errno::EPERM)];
    absent
        .chain(watchers)
        .chain(
            MOUNTS
                .split_whitespace()
                .map(|name| Row::trap(name, process::mount)),
        )
        .chain(
            FORBIDDEN
                .split_whitespace()
                .map(|name| Row::trap(name, forbid)),
        )
        .collect()
}

fn forbid(_: &Call) -> Outcome {
    Err(Error::unsupported(
        "guard cannot judge this call, and allows it in no mode",
        Errno::EPERM,
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::row::HIGHEST_REVIEWED;
    use super::*;

    /// Calls that never get a trap, by the reason why they need none.
    const HARMLESS: &[&str] = &[
        // They use a descriptor that was judged when it was opened or connected.
        "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup dup2 dup3 \
         sendfile splice tee vmsplice copy_file_range ftruncate fallocate fsync fdatasync sync syncfs sync_file_range \
         flock readahead fadvise64 cachestat getdents getdents64 io_setup io_destroy io_submit io_cancel io_getevents \
         io_pgetevents recvmmsg shutdown getsockname accept accept4",
        // They read metadata, or move the process's own directory.
        "stat lstat fstat newfstatat fstatat statx statfs fstatfs ustat access faccessat faccessat2 readlink readlinkat \
         getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat file_getattr \
         name_to_handle_at statmount listmount getcwd chdir fchdir inotify_init inotify_init1 inotify_add_watch \
         inotify_rm_watch fanotify_mark",
        // They make objects without a name, or wait.
        "pipe pipe2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime memfd_create \
         memfd_secret pidfd_open epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 poll ppoll \
         select pselect6 pause nanosleep clock_nanosleep futex futex_waitv futex_wake futex_wait futex_requeue wait4 \
         waitid sched_yield restart_syscall",
        // They act on the process's own memory.
        "brk mmap munmap mremap mprotect msync mincore madvise mlock mlock2 munlock mlockall munlockall mseal mbind \
         get_mempolicy set_mempolicy set_mempolicy_home_node remap_file_pages membarrier pkey_alloc pkey_free \
         pkey_mprotect map_shadow_stack",
        // They act on the process itself, and its children inherit the filter.
        "fork vfork exit exit_group setsid setpgid setrlimit personality arch_prctl modify_ldt set_thread_area \
         get_thread_area set_tid_address set_robust_list rseq uretprobe uprobe lsm_set_self_attr rt_sigaction \
         rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack alarm getitimer setitimer \
         timer_create timer_settime timer_gettime timer_getoverrun timer_delete",
        // They only report. Those that can also set something need a capability that the agent has lost for that.
        "getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getresuid getresgid getgroups capget \
         getrlimit getrusage getpriority ioprio_get sched_getaffinity sched_getattr sched_getparam sched_getscheduler \
         sched_get_priority_max sched_get_priority_min sched_rr_get_interval get_robust_list kcmp getcpu getrandom \
         uname sysinfo sysfs times time gettimeofday clock_gettime clock_getres lsm_get_self_attr lsm_list_modules \
         adjtimex clock_adjtime syslog process_mrelease",
        // System V and POSIX IPC objects are neither files nor peers. The threat model lists them.
        "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink \
         mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
        // The kernel does not implement them.
        "_sysctl afs_syscall create_module epoll_ctl_old epoll_wait_old get_kernel_syms getpmsg putpmsg query_module \
         security tuxcall vserver nfsservctl lookup_dcookie",
    ];

    /// The names in the table, with and without the kernel's optional features.
    fn in_table() -> BTreeSet<&'static str> {
        let features = Features::probe(true).unwrap();
        let bare = Features {
            landlock: crate::sys::landlock::Landlock(0),
            pidfd_getfd: false,
            ..features
        };
        rows(&features)
            .into_iter()
            .chain(rows(&bare))
            .map(|row| row.name)
            .collect()
    }

    #[test]
    fn every_syscall_of_both_architectures_is_classified_once() {
        // The crate lists some calls for aarch64 that only 32-bit machines have.
        let numbers =
            || (0..=HIGHEST_REVIEWED as usize).filter(|number| !(403..=423).contains(number));
        let x86 = numbers()
            .filter_map(syscalls::x86_64::Sysno::new)
            .map(|call| call.name());
        let arm = numbers()
            .filter_map(syscalls::aarch64::Sysno::new)
            .map(|call| call.name());
        let all: BTreeSet<_> = x86.chain(arm).collect();
        let (table, harmless) = (
            in_table(),
            HARMLESS
                .iter()
                .flat_map(|group| group.split_whitespace())
                .collect::<BTreeSet<_>>(),
        );
        let unclassified: Vec<_> = all
            .iter()
            .filter(|name| !table.contains(*name) && !harmless.contains(*name))
            .collect();
        assert!(unclassified.is_empty(), "unclassified: {unclassified:?}");
        assert_eq!(
            table.intersection(&harmless).collect::<Vec<_>>(),
            [&""; 0],
            "classified twice"
        );
        assert_eq!(
            table.difference(&all).collect::<Vec<_>>(),
            [&""; 0],
            "no such syscall"
        );
    }
}
