//! A change as a unified diff, in git's dialect.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use similar::{Algorithm, DiffOp, DiffTag};

use super::changes::{Change, Side};
use super::comparison::Comparison;
use crate::secrets;
use crate::text;

/// A larger file is compared, but not line by line.
const LARGEST: u64 = 16 << 20;
/// After this, a longer diff than the shortest will do.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const CONTEXT: usize = 3;

/// What differs in a file's content.
enum Body {
    Same,
    Lines([Vec<u8>; 2], Vec<DiffOp>),
    Binary,
    /// Why the lines are not shown.
    Withheld(String),
}

pub struct Patch<'a> {
    change: &'a Change,
    body: Body,
    /// Bytes are shown as they are: nothing is masked, escaped or decoded.
    is_raw: bool,
}

impl Comparison {
    /// `None` if the file has been replaced by its equal. With `is_secret`, its lines are withheld.
    pub fn patch<'a>(
        &self,
        change: &'a Change,
        is_raw: bool,
        is_secret: bool,
    ) -> Option<Patch<'a>> {
        let body = self
            .compare(change, is_raw)
            .unwrap_or_else(|error| Body::Withheld(error.to_string()));
        let holds_key =
            |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"PRIVATE KEY-----").is_some();
        let body = match body {
            Body::Lines(sides, _) if !is_raw && (is_secret || sides.iter().any(holds_key)) => {
                Body::Withheld("it holds credentials; --raw shows them".into())
            }
            body => body,
        };
        let is_in_place = change
            .old
            .as_ref()
            .zip(change.new.as_ref())
            .is_some_and(|(old, new)| {
                old.stamp.has_access_of(&new.stamp)
                    && !change.is_renamed
                    && !change.has_other_access
            });
        (!is_in_place || !matches!(body, Body::Same)).then_some(Patch {
            change,
            body,
            is_raw,
        })
    }

    fn compare(&self, change: &Change, is_raw: bool) -> io::Result<Body> {
        if !change.may_differ_in_content {
            return Ok(Body::Same);
        }
        let [old, new] = self.contents(change)?;
        let sizes = [old.len()?, new.len()?];
        if sizes.iter().any(|&size| size > LARGEST) {
            let is_same = old.is_equal_to(&new)?;
            return Ok(if is_same {
                Body::Same
            } else {
                Body::Withheld(format!("it is larger than {} MB", LARGEST >> 20))
            });
        }
        let sides = [old.into_bytes(LARGEST)?, new.into_bytes(LARGEST)?];
        if sides[0] == sides[1] {
            return Ok(Body::Same);
        }
        let sides = sides.map(|bytes| match bytes[..] {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if !is_raw => {
                text::decode(&bytes).map_or(bytes, String::into_bytes)
            }
            _ => bytes,
        });
        if sides.iter().any(|bytes| bytes.contains(&0)) {
            return Ok(Body::Binary);
        }
        if sides[0] == sides[1] {
            return Ok(Body::Withheld("only its encoding differs".into()));
        }
        let ops = similar::capture_diff_slices_deadline(
            Algorithm::Myers,
            &lines(&sides[0]),
            &lines(&sides[1]),
            Some(Instant::now() + TIME_LIMIT),
        );
        Ok(Body::Lines(sides, ops))
    }
}

impl Patch<'_> {
    /// The lines that were added and removed; `None` if it is not shown line by line.
    pub fn counts(&self) -> Option<(usize, usize)> {
        match &self.body {
            Body::Same => Some((0, 0)),
            Body::Lines(_, ops) => {
                let changed = ops.iter().filter(|op| op.tag() != DiffTag::Equal);
                Some((
                    changed.clone().flat_map(DiffOp::new_range).count(),
                    changed.flat_map(DiffOp::old_range).count(),
                ))
            }
            Body::Binary | Body::Withheld(_) => None,
        }
    }

    /// Paths are given from `top`. `paint` drops styles where they are not wanted.
    pub fn write(
        &self,
        out: &mut dyn Write,
        top: &Path,
        paint: &dyn Fn(Style) -> Style,
    ) -> io::Result<()> {
        let change = self.change;
        let bold = paint(Style::new().bold());
        let name = |prefix, side: &Side| quoted(prefix, side, top);
        let (Some(old), Some(new)) = (
            change.old.as_ref().or(change.new.as_ref()),
            change.new.as_ref().or(change.old.as_ref()),
        ) else {
            return Ok(());
        };
        // A file that was changed in a renamed directory is listed under its new name, after the
        // directory.
        let from = if change.is_renamed || change.new.is_none() {
            old
        } else {
            new
        };
        let old_mode = old.stamp.mode;
        let new_mode = new.stamp.mode;
        let mut before = name("a/", from);
        let mut after = name("b/", new);
        let mut header = format!("diff --git {before} {after}\n");
        if change.old.is_none() {
            before = "/dev/null".into();
            header += &format!("new file mode {new_mode:06o}\n");
        } else if change.new.is_none() {
            after = "/dev/null".into();
            header += &format!("deleted file mode {old_mode:06o}\n");
        } else if old_mode != new_mode {
            header += &format!("old mode {old_mode:06o}\nnew mode {new_mode:06o}\n");
        }
        if change.is_renamed {
            header += &format!(
                "rename from {}\nrename to {}\n",
                name("", old),
                name("", new)
            );
        }
        if let Body::Lines(..) = self.body {
            // `patch` takes a name to end at a space, unless a tab ends it.
            let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
            header += &format!("--- {before}{}\n+++ {after}{}\n", end(&before), end(&after));
        }
        for line in header.lines() {
            writeln!(out, "{bold}{line}{bold:#}")?;
        }
        match &self.body {
            Body::Lines(sides, ops) => self.write_hunks(out, sides, ops, paint)?,
            Body::Binary => writeln!(out, "Binary files {before} and {after} differ")?,
            Body::Withheld(why) => writeln!(out, "Content not shown: {}", text::show(why))?,
            Body::Same => {}
        }
        let owners = [old, new].map(|side| format!("{}:{}", side.stamp.owner, side.stamp.group));
        if owners[0] != owners[1] {
            writeln!(out, "Owner changed from {} to {}", owners[0], owners[1])?;
        } else if change.has_other_access && old_mode == new_mode {
            writeln!(out, "Extended attributes changed")?;
        }
        if change.is_later {
            let note = paint(AnsiColor::Yellow.on_default());
            writeln!(
                out,
                "{note}Somebody else has changed it too; this may show their changes{note:#}"
            )?;
        }
        Ok(())
    }

    fn write_hunks(
        &self,
        out: &mut dyn Write,
        sides: &[Vec<u8>; 2],
        ops: &[DiffOp],
        paint: &dyn Fn(Style) -> Style,
    ) -> io::Result<()> {
        let old = lines(&sides[0]);
        let new = lines(&sides[1]);
        let [cyan, red, green] = [AnsiColor::Cyan, AnsiColor::Red, AnsiColor::Green]
            .map(|colour| paint(colour.on_default()));
        for hunk in similar::group_diff_ops(ops.to_vec(), CONTEXT) {
            writeln!(
                out,
                "{cyan}@@ -{} +{} @@{cyan:#}",
                span(&hunk, DiffOp::old_range),
                span(&hunk, DiffOp::new_range)
            )?;
            for op in &hunk {
                if op.tag() == DiffTag::Equal {
                    self.write_lines(out, ' ', Style::new(), &old[op.old_range()])?;
                } else {
                    self.write_lines(out, '-', red, &old[op.old_range()])?;
                    self.write_lines(out, '+', green, &new[op.new_range()])?;
                }
            }
        }
        Ok(())
    }

    fn write_lines(
        &self,
        out: &mut dyn Write,
        sign: char,
        style: Style,
        lines: &[&[u8]],
    ) -> io::Result<()> {
        for line in lines {
            let content = line.strip_suffix(b"\n").unwrap_or(line);
            write!(out, "{style}{sign}")?;
            if self.is_raw {
                out.write_all(content)?;
            } else {
                write!(out, "{}", harmless(content, sign))?;
            }
            writeln!(out, "{style:#}")?;
            if !line.ends_with(b"\n") {
                writeln!(out, "\\ No newline at end of file")?;
            }
        }
        Ok(())
    }
}

/// One side of a hunk's header: its first line and, unless that is 1, its length.
fn span(hunk: &[DiffOp], side: fn(&DiffOp) -> Range<usize>) -> String {
    let start = hunk.iter().flat_map(side).next().map_or(0, |line| line + 1);
    match hunk.iter().flat_map(side).count() {
        1 => start.to_string(),
        length => format!("{start},{length}"),
    }
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Tabs stay, and so does the carriage return of a CRLF file: before a line break it can hide
/// nothing.
fn harmless(line: &[u8], sign: char) -> String {
    let (line, end) = line
        .strip_suffix(b"\r")
        .map_or((line, ""), |line| (line, "\r"));
    let spelled = text::escape_non_utf8(std::ffi::OsStr::from_bytes(line));
    let masked = secrets::mask(&spelled);
    let shown = masked
        .split('\t')
        .map(text::escape)
        .collect::<Vec<_>>()
        .join("\t")
        + end;
    // A CI runner takes a line that starts with blanks and `::` for a command.
    let is_command = sign == ' ' && shown.trim_start().starts_with("::");
    if is_command {
        shown.replacen("::", ":\\u{3a}", 1)
    } else {
        shown
    }
}

/// A path as git writes it: in quotes with C's escapes if it holds anything unusual.
fn quoted(prefix: &str, side: &Side, top: &Path) -> String {
    let inner = side
        .path
        .strip_prefix(top)
        .ok()
        .filter(|inner| !inner.as_os_str().is_empty());
    let (prefix, path) = inner.map_or(("", &*side.path), |inner| (prefix, inner));
    if let Some(plain) = path.to_str()
        && text::escape(plain) == plain
        && !plain.contains(['"', '\\'])
    {
        return format!("{prefix}{plain}");
    }
    let mut quoted = format!("\"{prefix}");
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b'"' | b'\\' => quoted.extend(['\\', byte as char]),
            b' '..=b'~' if byte != b'#' => quoted.push(byte as char),
            _ => quoted += &format!("\\{byte:03o}"),
        }
    }
    quoted + "\""
}
