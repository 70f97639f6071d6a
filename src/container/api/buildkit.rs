//! BuildKit's gRPC calls, which follow an upgrade of `POST /grpc`. The build itself was judged at
//! that upgrade. What is left is what a `Solve` may do beyond building.

use super::images::{MOST_NAMES, exported_names};
use super::reader::Reader;
use super::reading::Outcome;
use crate::container::daemon::Failure;
use crate::request::{Action, Extent, Verb};

pub const SOLVE: &str = "/moby.buildkit.v1.Control/Solve";

/// The calls and services that read, or that work within a `Solve`.
const PLAIN_CALLS: &str = "/moby.buildkit.v1.Control/Status /moby.buildkit.v1.Control/Session \
    /moby.buildkit.v1.Control/Info /moby.buildkit.v1.Control/ListWorkers \
    /moby.buildkit.v1.Control/DiskUsage /moby.buildkit.v1.Control/ListenBuildHistory \
    /moby.buildkit.v1.Control/UpdateBuildHistory /moby.buildkit.v1.frontend.LLBBridge/* \
    /containerd.services.content.v1.Content/Read /containerd.services.content.v1.Content/Info \
    /grpc.health.v1.Health/* /opentelemetry.proto.collector.*";

// The numbers of the fields of a `SolveRequest`.
const OLD_EXPORTER: u64 = 3;
const OLD_EXPORTER_ATTRIBUTE: u64 = 4;
const CACHE: u64 = 8;
const ENTITLEMENT: u64 = 9;
const EXPORTER: u64 = 13;
// Those of its `CacheOptions`.
const OLD_CACHE_EXPORT: u64 = 1;
const CACHE_EXPORT: u64 = 4;

type Message<'a> = Vec<(u64, &'a [u8])>;

pub fn is_plain_call(path: &str) -> bool {
    let mut patterns = PLAIN_CALLS.split_ascii_whitespace();
    patterns.any(|pattern| crate::text::fits(pattern, path))
}

impl Reader<'_> {
    pub fn read_buildkit_call(&mut self, path: &str, body: &[u8]) -> Result<Outcome, Failure> {
        match path {
            SOLVE => return self.read_solve(body),
            "/moby.buildkit.v1.Control/Prune" => self.note(Verb::Prune, "build")?,
            _ => self.note(Verb::Unknown, path)?,
        }
        Ok(Outcome::Nothing)
    }

    fn read_solve(&mut self, body: &[u8]) -> Result<Outcome, Failure> {
        // One message: a byte that says whether it is compressed, its length, and itself.
        let request = match body.split_first_chunk() {
            Some((&[0, a, b, c, d], message))
                if u32::from_be_bytes([a, b, c, d]) as usize == message.len() =>
            {
                fields_of(message)?
            }
            _ => return Err(Failure::malformed("it is not one uncompressed message")),
        };
        let mut exporters = vec![(
            texts(&request, OLD_EXPORTER).pop().unwrap_or_default(),
            map_of(&request, OLD_EXPORTER_ATTRIBUTE)?,
        )];
        for exporter in messages(&request, EXPORTER)? {
            exporters.push(exporter_of(&exporter)?);
        }
        let names = exporters.iter().flat_map(|(_, it)| exported_names(it));
        let mut names: Vec<_> = names.take(MOST_NAMES).collect();
        names.dedup();
        let build = Action::new(Verb::Build, "").with_detail(names.join(", "));
        self.add(build.with_extent(Extent::Own))?;
        for (kind, attributes) in &exporters {
            self.read_exporter(kind, attributes, &[])?;
        }
        for cache in messages(&request, CACHE)? {
            self.read_cache_exports(&cache)?;
        }
        for entitlement in texts(&request, ENTITLEMENT) {
            match &*entitlement {
                "network.host" => drop(self.attach("host")?),
                _ => self.note(Verb::Setting, format!("allow={entitlement}"))?,
            }
        }
        self.new_images(&names)
    }

    /// A cache that is not kept in the image or by the client goes to a server.
    fn read_cache_exports(&mut self, cache: &Message) -> Result<(), Failure> {
        for name in texts(cache, OLD_CACHE_EXPORT) {
            self.note(Verb::Push, name)?;
        }
        for export in messages(cache, CACHE_EXPORT)? {
            let (kind, attributes) = exporter_of(&export)?;
            if !["inline", "local"].contains(&&*kind) {
                self.read_exporter("registry", &attributes, &[])?;
            }
        }
        Ok(())
    }
}

fn exporter_of(message: &Message) -> Result<(String, Vec<(String, String)>), Failure> {
    Ok((
        texts(message, 1).pop().unwrap_or_default(),
        map_of(message, 2)?,
    ))
}

/// Each entry of a map is a message with its key and its value. Of a repeated field the last counts.
fn map_of(message: &Message, number: u64) -> Result<Vec<(String, String)>, Failure> {
    let last = |entry: &Message, number| texts(entry, number).pop().unwrap_or_default();
    let entries = messages(message, number)?;
    Ok(entries
        .iter()
        .map(|it| (last(it, 1), last(it, 2)))
        .collect())
}

fn texts(message: &Message, number: u64) -> Vec<String> {
    let fields = message.iter().filter(|(own, _)| *own == number);
    let texts = fields.map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned());
    texts.collect()
}

fn messages<'a>(message: &Message<'a>, number: u64) -> Result<Vec<Message<'a>>, Failure> {
    let fields = message.iter().filter(|(own, _)| *own == number);
    fields.map(|(_, bytes)| fields_of(bytes)).collect()
}

/// The fields of a protocol buffer that have a length: texts, maps and messages.
fn fields_of(mut bytes: &[u8]) -> Result<Message<'_>, Failure> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let field = take_field(&mut bytes);
        fields.extend(field.ok_or_else(|| Failure::malformed("it is no protocol buffer"))?);
    }
    Ok(fields)
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<(u64, &'a [u8])>> {
    // Some readers cut a larger number down to that of a field that they know.
    let tag = u32::try_from(take_number(bytes)?).ok()?;
    let length = match tag & 7 {
        0 => return take_number(bytes).map(|_| None),
        1 => 8,
        2 => usize::try_from(take_number(bytes)?).ok()?,
        5 => 4,
        _ => return None,
    };
    let content = bytes.split_off(..length)?;
    Some((tag & 7 == 2).then_some((u64::from(tag >> 3), content)))
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
