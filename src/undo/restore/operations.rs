//! The single changes that an undo makes. None follows a link or replaces a name, and each goes
//! through a journal.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::{FchmodatFlags, Mode, SFlag, fchmodat, mkdirat, mknodat};
use nix::unistd::{UnlinkatFlags, geteuid, linkat, symlinkat, unlinkat};
use rustc_hash::FxHashMap;

use crate::debug::OrLog;
use crate::request::{Edit, File, Found, Kind, Op};
use crate::sys::{backup, fs, procfs};
use crate::undo::capture::{Journal, Kept};
use crate::undo::diff::history::History;
use crate::undo::files::{Content, FileAt, Identity, Opener, Stamp, git};
use crate::undo::format::Original;

pub struct Operations {
    /// `None` on a disk that is too full for one.
    pub journal: Option<Journal>,
    /// A change goes ahead even if it cannot be recorded.
    is_final: bool,
    opener: Opener,
    /// The modes of the directories that were opened up.
    opened: FxHashMap<Identity, u32>,
    /// Writing a file has failed part-way.
    pub is_half_written: bool,
}

impl Operations {
    pub fn new(journal: Option<Journal>, is_final: bool) -> Self {
        Self {
            journal,
            is_final,
            opener: Opener::default(),
            opened: FxHashMap::default(),
            is_half_written: false,
        }
    }

    pub fn stamp(&mut self, path: &Path) -> nix::Result<Stamp> {
        self.opener.locate(path).and_then(Stamp::of)
    }

    /// Keeps what is at `path`, then acts on its name.
    fn change(
        &mut self,
        op: Op,
        path: &Path,
        act: impl FnOnce(BorrowedFd, &OsStr) -> io::Result<()>,
    ) -> io::Result<()> {
        let (directory, name) = self.opener.entry(path)?;
        let location = FileAt::Entry(directory, name);
        let edit = Edit::new(op, file_at(path, location));
        let kept = keep(self.journal.as_ref(), self.is_final, &edit, location, None)?;
        act(directory, name).map(|()| kept.into_iter().for_each(Kept::done))
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let (op, flag) = if self.stamp(path)?.is_directory() {
            (Op::Rmdir, UnlinkatFlags::RemoveDir)
        } else {
            (Op::Unlink, UnlinkatFlags::NoRemoveDir)
        };
        self.change(op, path, |directory, name| {
            Ok(unlinkat(directory, name, flag)?)
        })
    }

    pub fn make_directory(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        self.change(Op::Mkdir, path, |directory, name| {
            Ok(mkdirat(directory, name, Mode::from_bits_truncate(mode))?)
        })
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.give_name(Op::Rename, from, to, |old, new| {
            let old = (old.0, old.1.as_bytes());
            let new = (new.0, new.1.as_bytes());
            match fs::rename(old, new, libc::RENAME_NOREPLACE) {
                // The file system lacks the flag. The name was free a moment ago.
                Err(Errno::EINVAL) => fs::rename(old, new, 0),
                result => result,
            }
        })
    }

    fn link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.give_name(Op::Link, from, to, |old, new| {
            linkat(old.0, old.1, new.0, new.1, AtFlags::empty())
        })
    }

    /// Keeps the file at `from`, then acts on its name and on the free name `to`.
    fn give_name(
        &mut self,
        op: Op,
        from: &Path,
        to: &Path,
        act: impl FnOnce((BorrowedFd, &OsStr), (BorrowedFd, &OsStr)) -> nix::Result<()>,
    ) -> io::Result<()> {
        // Both are opened afresh, since a directory on the way may have moved.
        self.opener.forget();
        let mut old = Opener::default();
        let mut new = Opener::default();
        let old = old.entry(from)?;
        let new = new.entry(to)?;
        let source = FileAt::Entry(old.0, old.1);
        let location = FileAt::Entry(new.0, new.1);
        let edit = Edit {
            source: Some(file_at(from, source)),
            ..Edit::new(op, file_at(to, location))
        };
        if edit.file.found.is_some() {
            return Err(Errno::EEXIST.into());
        }
        let kept = keep(
            self.journal.as_ref(),
            self.is_final,
            &edit,
            location,
            Some(source),
        )?;
        Ok(act(old, new).map(|()| kept.into_iter().for_each(Kept::done))?)
    }

    /// Gives a removed file its name again: as the very file if it still exists, in the store or at
    /// `survivor`, and otherwise as a new one, which `repair` then fills.
    pub fn bring_back(
        &mut self,
        path: &Path,
        original: &Original,
        survivor: Option<&Path>,
        history: &History,
    ) -> io::Result<()> {
        let was = original.was;
        if survivor.is_some_and(|survivor| self.link(survivor, path).is_ok()) {
            return Ok(());
        }
        self.change(Op::Create, path, |directory, name| {
            let kept = history.stores.usable_link_of(original);
            if kept.is_some_and(|store| store.link_back(was.id, directory, name).is_ok()) {
                return Ok(());
            }
            if !was.has_content() {
                let kind = SFlag::from_bits_retain(was.kind());
                return Ok(mknodat(directory, name, kind, Mode::empty(), was.size)?);
            }
            let content = history
                .stores
                .content_of(original)
                .ok_or(io::Error::other("its content was not kept"))??;
            Ok(if was.kind() == libc::S_IFLNK {
                symlinkat(
                    &content.into_bytes(libc::PATH_MAX as u64)?[..],
                    directory,
                    name,
                )
            } else {
                mknodat(
                    directory,
                    name,
                    SFlag::S_IFREG,
                    Mode::S_IRUSR | Mode::S_IWUSR,
                    0,
                )
            }?)
        })
    }

    /// Gives the file at `path` the content and attributes of `original`. `is_back` says that it
    /// has just come back.
    pub fn repair(
        &mut self,
        path: &Path,
        original: &Original,
        is_back: bool,
        history: &History,
    ) -> io::Result<()> {
        let was = original.was;
        let found = self.stamp(path)?;
        let is_new = is_back && found.identity() != was.identity();
        let mut is_stale = is_back;
        if was.kind() == libc::S_IFREG
            && (original.copy.is_some() || is_new)
            && history
                .stores
                .has_content_of(original, self.opener.locate(path)?, found)
                == Some(false)
        {
            self.rewrite(path, original, history)?;
            is_stale = true;
        }
        // What was built from the run's version must not look newer than this one.
        let is_touched = is_stale
            && history.has_built
            && !original.is_scratch
            && was.kind() == libc::S_IFREG
            && git::enclosing_directory(path).is_none();
        if original.altered.is_none() && !is_new && !is_touched {
            return Ok(());
        }
        let time = match (is_touched, was.is_directory()) {
            (true, _) => [0, libc::UTIME_NOW],
            (_, true) => [0, libc::UTIME_OMIT],
            _ => [
                was.modified.div_euclid(1_000_000_000),
                was.modified.rem_euclid(1_000_000_000),
            ],
        };
        self.alter(path, |file| {
            let owned = set_attributes(file, original);
            match fs::set_times(file, &[0, libc::UTIME_OMIT, time[0], time[1]]) {
                // Only its owner can set a file's time, and whoever may write it has changed it.
                Ok(()) | Err(Errno::EPERM) => owned,
                Err(errno) => Err(errno.into()),
            }
        })
    }

    /// Fails if the file at `path` is no longer the one that was `planned` for.
    pub fn expect(&mut self, path: &Path, planned: Stamp) -> io::Result<()> {
        let found = self.stamp(path)?;
        let state = |stamp: Stamp| (stamp.identity(), stamp.size, stamp.modified);
        match state(found) == state(planned) {
            true => Ok(()),
            false => Err(io::Error::other("it has changed just now; try again")),
        }
    }

    /// Gives a file the result of a merge. Without `expected`, it has to be made first.
    pub fn put(
        &mut self,
        path: &Path,
        expected: Option<Stamp>,
        content: Option<Content>,
        mode: u32,
    ) -> io::Result<()> {
        match expected {
            // By another of its names, it may have got that result already.
            Some(planned) if planned.links > 1 => {}
            Some(planned) => self.expect(path, planned)?,
            None => self.change(Op::Create, path, |directory, name| {
                Ok(mknodat(
                    directory,
                    name,
                    SFlag::S_IFREG,
                    Mode::S_IRUSR | Mode::S_IWUSR,
                    0,
                )?)
            })?,
        }
        match content {
            Some(Content::File(kept)) => self.write_copy(path, &kept)?,
            // It holds others' work, so it is never empty in between, and has its room beforehand.
            Some(Content::Bytes(text)) => self.write(path, 0, |file| {
                let length = text.len() as u64;
                let old = file.metadata()?.len();
                if length > old {
                    file.write_all_at(&text[old as usize..], old)
                        .inspect_err(|_| _ = file.set_len(old).or_log())?;
                }
                file.write_all_at(&text, 0)
                    .and_then(|()| file.set_len(length))
            })?,
            None => {}
        }
        if self.stamp(path)?.mode != mode {
            self.chmod(path, mode)?;
        }
        Ok(())
    }

    /// Writes in place, so that the file's other names get the content too.
    fn rewrite(&mut self, path: &Path, original: &Original, history: &History) -> io::Result<()> {
        let Some(Content::File(kept)) = history.stores.content_of(original).transpose()? else {
            return Err(Errno::ENOENT.into());
        };
        self.write_copy(path, &kept)
    }

    fn write_copy(&mut self, path: &Path, kept: &std::fs::File) -> io::Result<()> {
        self.write(path, libc::O_TRUNC, |file| {
            match backup::reflink(kept, file) {
                true => Ok(()),
                false => backup::copy_sparsely(kept, file, kept.metadata()?.len()),
            }
        })
    }

    fn write(
        &mut self,
        path: &Path,
        flags: i32,
        fill: impl FnOnce(&std::fs::File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mode = self.stamp(path)?.mode;
        if mode & 0o600 != 0o600 {
            // Somebody else's file may be writable all the same.
            self.chmod(path, mode | 0o600).or_log();
        }
        let mut is_begun = false;
        let written = self.change(Op::Truncate, path, |directory, name| {
            let file =
                FileAt::Entry(directory, name).open(libc::O_WRONLY | flags | libc::O_NONBLOCK)?;
            is_begun = true;
            fill(&file)
        });
        self.is_half_written = is_begun && written.is_err();
        written
    }

    fn alter(
        &mut self,
        path: &Path,
        act: impl FnOnce(BorrowedFd) -> io::Result<()>,
    ) -> io::Result<()> {
        self.change(Op::Chmod, path, |directory, name| {
            act(FileAt::Entry(directory, name).open(libc::O_PATH)?.as_fd())
        })
    }

    fn chmod(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        self.alter(path, |file| Ok(set_mode(file, mode)?))
    }

    /// Lets the owner into a directory. Says whether that changed anything.
    pub fn make_accessible(&mut self, path: &Path) -> io::Result<bool> {
        let found = self.stamp(path)?;
        if !found.is_locked() || self.opened.contains_key(&found.identity()) {
            return Ok(false);
        }
        self.chmod(path, found.mode | 0o700)?;
        self.opened.insert(found.identity(), found.mode);
        Ok(true)
    }

    /// Takes `make_accessible` back, if it was done to the directory that was `found`.
    pub fn restore_mode(&mut self, path: &Path, found: Stamp) -> io::Result<()> {
        let Some(mode) = self.opened.remove(&found.identity()) else {
            return Ok(());
        };
        self.chmod(path, mode)
    }
}

fn keep<'a>(
    journal: Option<&'a Journal>,
    is_final: bool,
    edit: &'a Edit,
    location: FileAt<'a>,
    source: Option<FileAt<'a>>,
) -> io::Result<Option<Kept<'a>>> {
    match journal.map(|journal| journal.keep(edit, location, source)) {
        Some(Err(_)) if is_final => Ok(None),
        kept => kept.transpose(),
    }
}

fn file_at(path: &Path, location: FileAt) -> File {
    let found = Stamp::of(location).ok().map(|stamp| Found {
        kind: Kind::from_mode(stamp.mode, stamp.size),
        id: stamp.id,
    });
    File {
        path: path.to_owned(),
        found,
    }
}

fn set_mode(file: BorrowedFd, mode: u32) -> nix::Result<()> {
    fchmodat(
        AT_FDCWD,
        &*procfs::path_to(file),
        Mode::from_bits_truncate(mode),
        FchmodatFlags::FollowSymlink,
    )
}

/// The owner comes first, since a new one clears capabilities and set-id bits. What fails does not
/// hold up the rest.
fn set_attributes(file: BorrowedFd, original: &Original) -> io::Result<()> {
    let was = original.was;
    let found = Stamp::of(FileAt::Object(file))?;
    let path = procfs::path_to(file);
    let has_owner = (found.owner, found.group) == (was.owner, was.group);
    let owned = if has_owner {
        Ok(())
    } else {
        fs::set_owner(file, was.owner, was.group)
    };
    let now = backup::attributes(&path)?;
    let mut attributed = Ok(());
    // Without the right to read a file, its attributes cannot be read either.
    if let Some(wanted) = original
        .altered
        .as_ref()
        .filter(|&wanted| *wanted != now || found.mode & 0o400 == 0)
    {
        if found.mode & 0o600 != 0o600 && was.kind() != libc::S_IFLNK {
            set_mode(file, found.mode | 0o600).or_log();
        }
        let now = backup::attributes(&path)?;
        // Those that the system puts on each file are the system's to keep.
        let is_extra = |name: &CString| {
            !name.as_bytes().starts_with(b"security.s")
                && wanted.iter().all(|(kept, _)| kept != name)
        };
        let removed = now
            .iter()
            .filter(|(name, _)| is_extra(name) && (was.mode & 0o400 != 0 || geteuid().is_root()))
            .map(|(name, _)| fs::remove_xattr(&path, name));
        let set = wanted
            .iter()
            .filter(|attribute| !now.contains(attribute))
            .map(|(name, value)| fs::set_xattr(&path, name, value, 0));
        attributed = removed.chain(set).fold(Ok(()), Result::and);
    }
    // A set-id bit would lend the wrong user's rights.
    let mode = if owned.is_ok() {
        was.mode
    } else {
        was.mode & !0o6000
    };
    if was.kind() != libc::S_IFLNK && Stamp::of(FileAt::Object(file))?.mode != mode {
        set_mode(file, mode)?;
    }
    let explain = |what, errno: Errno| {
        io::Error::other(format!("it is back, but not its {what}: {}", errno.desc()))
    };
    owned.map_err(|errno| explain("owner", errno))?;
    attributed.map_err(|errno| explain("extended attributes", errno))
}
