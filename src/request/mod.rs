//! The tool request: the one type that the supervisor and the inspectors share.

mod caller;
mod command;
mod container;
mod describe;
pub(crate) mod http;
pub(crate) mod json;
mod program;
mod table;

use std::fs::Metadata;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

pub(crate) use caller::Supposed;
pub use caller::{Caller, Nobody, Process};
pub use command::{Command, Input, Stage};
pub use container::{Action, ContainerRequest, Extent, Verb};
pub use http::{HttpRequest, Traffic};
pub(crate) use program::{Label, Part, Trust};
pub use program::{Program, Role};
pub(crate) use table::{Programs, Reach};

/// The kind of a request, as rules and records name it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    /// Starting a program.
    Shell,
    /// Changing a file.
    Edit,
    /// Opening a file for reading.
    Read,
    /// Reaching a peer, or listening for one.
    Egress,
    /// Signalling a process outside the run.
    Signal,
    /// Having a container daemon do something.
    Container,
}

impl Tool {
    /// Each tool, at the position that `as usize` gives.
    pub const ALL: [Self; 6] = [
        Self::Shell,
        Self::Edit,
        Self::Read,
        Self::Egress,
        Self::Signal,
        Self::Container,
    ];

    /// The name used in rules and records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shell => "shell",
            Self::Edit => "edit",
            Self::Read => "read",
            Self::Egress => "egress",
            Self::Signal => "signal",
            Self::Container => "container",
        }
    }
}

/// Something that a process of the run wants to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// Start a program.
    Shell(Command),
    /// Change a file.
    Edit(Edit),
    /// Open a file or directory for reading.
    Read(File),
    /// Reach a peer.
    Egress(Destination),
    /// Signal a process outside the run.
    Signal(Signal),
    /// Have a container daemon do something.
    Container(ContainerRequest),
}

impl Request {
    /// The tool that this request belongs to.
    pub fn tool(&self) -> Tool {
        match self {
            Self::Shell(_) => Tool::Shell,
            Self::Edit(_) => Tool::Edit,
            Self::Read(_) => Tool::Read,
            Self::Egress(_) => Tool::Egress,
            Self::Signal(_) => Tool::Signal,
            Self::Container(_) => Tool::Container,
        }
    }

    /// What it has a container daemon do; nothing for the other tools.
    pub fn container_actions(&self) -> &[Action] {
        match self {
            Self::Container(request) => &request.actions,
            _ => &[],
        }
    }
}

/// A place in the file system, with links resolved, and what is there now.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct File {
    /// The absolute path, free of links, `.` and `..`.
    pub path: PathBuf,
    /// What is there; `None` if nothing is.
    pub found: Option<Found>,
}

impl File {
    /// Looks at what is at `path` now, without following a final link.
    pub fn at(path: PathBuf) -> Self {
        let found = path
            .symlink_metadata()
            .ok()
            .map(|metadata| Found::from(&metadata));
        Self { path, found }
    }

    /// The identity of what is there.
    pub(crate) fn id(&self) -> Option<FileId> {
        self.found.map(|found| found.id)
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.kind() == Some(Kind::Directory)
    }

    pub(crate) fn is_char_device(&self) -> bool {
        matches!(self.kind(), Some(Kind::CharDevice(..)))
    }

    /// The type of what is there.
    pub fn kind(&self) -> Option<Kind> {
        self.found.map(|found| found.kind)
    }
}

/// What lies at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Found {
    /// Its type.
    pub kind: Kind,
    /// Its identity, which survives renames.
    pub id: FileId,
}

impl From<&Metadata> for Found {
    fn from(metadata: &Metadata) -> Self {
        let born = metadata
            .created()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
            .unwrap_or_default();
        let id = FileId {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: born.as_nanos() as u64,
        };
        Self {
            kind: Kind::from_mode(metadata.mode(), metadata.rdev()),
            id,
        }
    }
}

/// The identity of a file. The time of birth tells it from a later file with the same inode number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    /// The device that holds it.
    pub device: u64,
    /// Its inode number.
    pub inode: u64,
    /// Nanoseconds since 1970, or 0 where the file system does not say.
    pub born: u64,
}

/// The type of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A regular file.
    Regular,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A named pipe.
    Fifo,
    /// A socket file.
    Socket,
    /// A character device, with its major and minor number.
    CharDevice(u32, u32),
    /// A block device.
    BlockDevice,
}

impl Kind {
    /// Reads the `st_mode` and `st_rdev` of a file.
    pub fn from_mode(mode: u32, device: u64) -> Self {
        match mode & libc::S_IFMT {
            libc::S_IFDIR => Self::Directory,
            libc::S_IFLNK => Self::Symlink,
            libc::S_IFIFO => Self::Fifo,
            libc::S_IFSOCK => Self::Socket,
            libc::S_IFCHR => Self::CharDevice(libc::major(device), libc::minor(device)),
            libc::S_IFBLK => Self::BlockDevice,
            _ => Self::Regular,
        }
    }
}

/// A change to a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    /// What happens to it.
    pub op: Op,
    /// The file that is changed, made, removed or replaced. For a rename or a link, the new name.
    pub file: File,
    /// For a rename, an exchange or a hard link, the existing name.
    pub source: Option<File>,
    /// What `file` will hold, for the few files that are judged by content. For a link, its target.
    pub content: Option<Vec<u8>>,
}

impl Edit {
    /// Writing `file`, whether or not it exists.
    pub(crate) fn writing(file: File) -> Self {
        Self::new(
            if file.found.is_some() {
                Op::Write
            } else {
                Op::Create
            },
            file,
        )
    }

    /// Removing `file`, whether or not it is a directory.
    pub(crate) fn removing(file: File) -> Self {
        Self::new(
            if file.is_directory() {
                Op::Rmdir
            } else {
                Op::Unlink
            },
            file,
        )
    }

    /// Whether it puts a symbolic link at its path.
    pub(crate) fn brings_link(&self) -> bool {
        self.op == Op::Symlink || self.source.as_ref().and_then(File::kind) == Some(Kind::Symlink)
    }

    /// A change that involves one name.
    pub fn new(op: Op, file: File) -> Self {
        Self {
            op,
            file,
            source: None,
            content: None,
        }
    }
}

/// What an edit does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    /// Make a new regular file.
    Create,
    /// Open an existing file for writing.
    Write,
    /// Change an existing file's length, also by `O_TRUNC`.
    Truncate,
    /// Remove a name that is not a directory.
    Unlink,
    /// Remove an empty directory.
    Rmdir,
    /// Move `source` to `file`.
    Rename,
    /// Swap `source` and `file`.
    Exchange,
    /// Give `source` the further name `file`.
    Link,
    /// Make a symbolic link.
    Symlink,
    /// Make a directory.
    Mkdir,
    /// Make a named pipe or an empty file.
    Mknod,
    /// Make a device file.
    Mkdev,
    /// Make a socket file.
    Bind,
    /// Change the mode.
    Chmod,
    /// Change the owner or group.
    Chown,
    /// Change the times.
    Utimes,
    /// Change extended attributes or inode flags.
    Xattr,
}

impl Op {
    /// It changes neither a name nor any content.
    pub(crate) fn is_metadata(self) -> bool {
        matches!(self, Self::Chmod | Self::Chown | Self::Utimes | Self::Xattr)
    }

    /// It makes, moves and removes no name.
    pub(crate) fn leaves_names_alone(self) -> bool {
        matches!(self, Self::Write | Self::Truncate) || self.is_metadata()
    }
}

/// A peer to reach, or a port to open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    /// A peer on an IP network.
    Internet(Peer),
    /// A Unix socket: its resolved path, or `@name` for an abstract one.
    Unix(PathBuf),
    /// A port that other machines could reach.
    Listen(u16),
}

/// A peer on an IP network. At least one of `host` and `address` is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Peer {
    /// Its name, in lower case and without a final dot; `s3://bucket` for a bucket.
    pub host: Option<String>,
    /// Its address, once looked up.
    pub address: Option<IpAddr>,
    /// Its port, unless only the name is being looked up or a command does not show it.
    pub port: Option<u16>,
    /// How it is reached.
    pub protocol: Protocol,
    /// Which way data flows, for a peer that a command names.
    pub direction: Option<Direction>,
    /// What is sent, where rules on requests have had guard read it.
    pub traffic: Traffic,
}

impl Peer {
    /// The same peer, with nothing known of what is sent.
    pub(crate) fn connection(&self) -> Self {
        Self {
            traffic: Traffic::Unread,
            ..self.clone()
        }
    }
}

/// Whether `name` stands for this machine, whatever any resolver says.
pub(crate) fn is_localhost(name: &str) -> bool {
    name.rsplit('.').next() == Some("localhost")
}

/// How a peer is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// A stream connection.
    #[default]
    Tcp,
    /// Datagrams, pings included.
    Udp,
    /// A query for its name.
    Dns,
}

/// Which way a command moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// To this machine.
    Download,
    /// Away from it.
    Upload,
    /// Both ways, as in a remote shell.
    Both,
}

/// A signal to a process outside the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signal {
    /// The signal's number.
    pub number: i32,
    /// The process that would get it.
    pub target: Process,
}
