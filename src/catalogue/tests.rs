use super::index;

#[test]
fn every_entry_parses_and_names_only_entries_that_exist() {
    for name in index::names() {
        let entry = index::entry(name).unwrap();
        for shared in entry.uses.iter().chain(&entry.verbs).chain(&entry.speaks) {
            assert!(index::entry(shared).is_some(), "{name} names {shared}");
        }
    }
}
