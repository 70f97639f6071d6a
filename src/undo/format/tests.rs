use std::path::Path;

use proptest::prelude::*;

use super::{Blob, JournalFile, Record, Rewind, Status, Tree, journal_file};
use crate::request::FileId;
use crate::undo::files::Stamp;

/// The journal file of `records`, as version 1 writes it.
const FIXTURE: &[u8] = include_bytes!("../../../tests/undo/journal-v1.bin");
const ID: FileId = FileId {
    device: 1,
    inode: 2,
    born: 3,
};
const STAMP: Stamp = Stamp {
    id: ID,
    mode: 0o100_644,
    owner: 4,
    group: 5,
    links: 6,
    size: 7,
    allocated: 8,
    modified: -9,
    changed: 10,
};

fn records() -> Vec<Record<'static>> {
    let one = Path::new("/p/a");
    let other = Path::new("/p/b");
    vec![
        Record::Seen(one, STAMP),
        Record::Altered(ID, vec![(c"user.x".into(), b"y".to_vec())]),
        Record::Copied(ID),
        Record::Waived(ID),
        Record::Moved {
            from: one,
            to: other,
            id: ID,
            is_exchange: false,
        },
        Record::Made {
            path: one,
            is_directory: true,
        },
        Record::Removed(other, ID),
        Record::Left(one, Some(STAMP)),
        Record::Left(other, None),
        Record::Staged(one, 11),
        Record::Ended { has_built: true },
        Record::Restored {
            now: STAMP,
            was: STAMP,
        },
    ]
}

fn read(path: &Path, was_made: bool) -> anyhow::Result<Vec<String>> {
    let mut found = Vec::new();
    let mut tree = Tree::default();
    journal_file::read(
        path,
        true,
        |_| was_made,
        |record| {
            tree.apply(record);
            found.push(format!("{record:?}"));
        },
    )?;
    Ok(found)
}

fn read_bytes(bytes: &[u8]) -> anyhow::Result<Vec<String>> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, bytes)?;
    read(file.path(), true)
}

fn described(records: &[Record]) -> Vec<String> {
    records.iter().map(|record| format!("{record:?}")).collect()
}

/// Every record there is, and the sealed journal file that holds them.
fn sealed() -> (Vec<String>, Vec<u8>) {
    let path = Path::new("/p/a");
    let blob = Blob {
        number: 12,
        digest: 13,
    };
    let mut records = records();
    records.extend([
        Record::Began {
            time: 14,
            turn: 15,
            turn_began: 16,
            names: "first",
        },
        Record::Rewinding(Rewind {
            time: 17,
            start: 18,
            end: 19,
            is_whole: true,
        }),
        Record::Stored(ID, blob),
        Record::Linked(ID, 20),
        Record::Spare(ID, blob),
        Record::Scratch(ID),
        Record::AgentState(path, true),
        Record::Touched(ID),
        Record::Finished(path, STAMP, blob),
        Record::Superseded(path, STAMP),
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut journal_file = JournalFile::create(file.path()).unwrap();
    for record in &records {
        journal_file.append(record, Status::Done).unwrap();
    }
    journal_file.seal(1).unwrap();
    (described(&records), std::fs::read(&file).unwrap())
}

#[test]
fn both_versions_are_read() {
    assert_eq!(read_bytes(FIXTURE).unwrap(), described(&records()));
    let (records, bytes) = sealed();
    assert_eq!(read_bytes(&bytes).unwrap(), records);
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let (_, bytes) = sealed();
    let file = tempfile::NamedTempFile::new().unwrap();
    let assert_refused = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        assert!(
            read(file.path(), true)
                .unwrap_err()
                .to_string()
                .contains("damaged")
        );
    };
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert_refused(&flipped);
    }
    // With less than a header, it counts as missing.
    (24..bytes.len()).for_each(|length| assert_refused(&bytes[..length]));
}

#[test]
fn another_version_or_damage_is_named() {
    let changed = |at: usize, byte| {
        read_bytes(&[&FIXTURE[..at], &[byte], &FIXTURE[at + 1..]].concat())
            .unwrap_err()
            .to_string()
    };
    assert!(changed(15, 3).contains("reads version 2, not 3"));
    assert!(changed(0, b'x').contains("not guard's undo data"));
    assert!(changed(29, b'?').contains("damaged at byte 24"));
}

#[test]
fn a_pending_change_is_settled_once_and_a_failed_one_is_skipped() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut journal_file = JournalFile::create(file.path()).unwrap();
    let early = journal_file.append(&records()[0], Status::Pending).unwrap();
    // Far enough for several windows.
    (0..20_000).for_each(|_| drop(journal_file.append(&records()[2], Status::Done).unwrap()));
    journal_file.append(&records()[5], Status::Pending).unwrap();
    early.set(Status::Failed);
    assert_eq!(
        [true, false].map(|was_made| read(file.path(), was_made).unwrap().len()),
        [20_001; 2]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damage_is_refused_or_spares_the_records_before_it(damage in prop::collection::vec((0..FIXTURE.len(), any::<u8>()), 1..4), length in 0..FIXTURE.len() * 2) {
        let mut bytes = FIXTURE.to_vec();
        damage.iter().for_each(|&(at, byte)| bytes[at] = byte);
        bytes.truncate(length);
        let intact = damage.iter().map(|&(at, _)| at).fold(length, usize::min);
        // Cutting a record short is an error, and so is most damage.
        let before = (0..=intact).rev().find_map(|end| read_bytes(&FIXTURE[..end]).ok()).unwrap();
        match read_bytes(&bytes) {
            Ok(found) => prop_assert!(found.starts_with(&before)),
            Err(error) => {
                let causes = ["damaged at byte", "reads version", "not guard's undo data"];
                prop_assert!(causes.iter().any(|cause| error.to_string().contains(cause)));
            }
        }
    }
}
