//! Remembers where in a long path the patterns after a `**` can begin.
//!
//! Each name of a path has to be tried for those. The paths in a tree share their beginnings, so
//! without this, matching every entry of a deep tree would take time in the square of its depth.

use parking_lot::Mutex;

/// A shorter path is scanned faster than it is looked up.
pub const SHORTEST: usize = 256;
/// A move needs one scan for the old paths and one for the new, for each `**` that they reach.
const REMEMBERED: usize = 16;

/// The latest scans, the most recent last.
#[derive(Default)]
pub struct Scans(Mutex<Vec<Scan>>);

struct Scan {
    node: usize,
    /// What has been scanned: names, each between two slashes.
    names: Vec<u8>,
    /// The slashes before the names that match.
    starts: Vec<usize>,
}

impl Scans {
    /// The positions of the slashes in `names` that a name follows which `matches`. `names` begins
    /// and ends with a slash, and `matches` is the same whenever `node` is.
    pub fn starts(&self, node: usize, names: &[u8], matches: impl Fn(&[u8]) -> bool) -> Vec<usize> {
        let mut scans = self.0.lock();
        let (mut start, mut starts) = (0, Vec::new());
        let shared = scans
            .iter()
            .enumerate()
            .filter(|(_, scan)| scan.node == node)
            .map(|(index, scan)| (common_length(&scan.names, names), index));
        if let Some((length, index)) = shared.max() {
            start = memchr::memrchr(b'/', &names[..length]).unwrap_or(0);
            let known = &scans[index].starts;
            starts.extend(&known[..known.partition_point(|known| *known < start)]);
            if length == scans[index].names.len() {
                scans.remove(index);
            }
        }
        while let Some(length) = memchr::memchr(b'/', &names[start + 1..]) {
            if matches(&names[start + 1..][..length]) {
                starts.push(start);
            }
            start += 1 + length;
        }
        if scans.len() == REMEMBERED {
            scans.remove(0);
        }
        scans.push(Scan {
            node,
            names: names.to_vec(),
            starts: starts.clone(),
        });
        starts
    }
}

/// Halves the range in question, so that whole blocks are compared at once.
fn common_length(one: &[u8], other: &[u8]) -> usize {
    let (mut same, mut most) = (0, one.len().min(other.len()));
    while same < most {
        let middle = (same + most).div_ceil(2);
        if one[same..middle] == other[same..middle] {
            same = middle;
        } else {
            most = middle - 1;
        }
    }
    same
}
