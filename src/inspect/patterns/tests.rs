use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use proptest::prelude::*;

use super::data::{CREDENTIALS, PLACES, STARTUP};
use super::trie::PathTrie;
use crate::inspect::content::settings::added;

#[test]
fn every_pattern_is_well_formed_and_matches_what_it_names() {
    let entries = CREDENTIALS.entry.iter().chain(&STARTUP.entry);
    let lists = entries
        .flat_map(|entry| {
            [&entry.paths, &entry.except]
                .into_iter()
                .chain(&entry.inert)
        })
        .chain([
            &CREDENTIALS.public,
            &PLACES.temporary,
            &PLACES.outside,
            &PLACES.caches,
            &PLACES.build_output,
            &PLACES.harmless_devices,
            &PLACES.raw_devices,
            &PLACES.dispensable,
            &PLACES.dispensable_in_plan,
        ]);
    for pattern in lists.flatten() {
        let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
        assert!(
            ["", "~", "**"].contains(&first) || first.starts_with('$'),
            "{pattern}"
        );
        assert!(
            rest.split('/')
                .all(|name| name == "**" || name.matches('*').count() < 2),
            "{pattern}"
        );
        let mut trie = PathTrie::new(true);
        trie.add(pattern, (), &|_| vec!["/base".into()]);
        trie.add_homes("/base");
        let path: PathBuf =
            Path::new(if first.is_empty() { "/" } else { "/base" }).join(rest.replace('*', "x"));
        assert!(
            trie.covers(&path.components().collect::<PathBuf>()),
            "{pattern}"
        );
    }
}

#[test]
fn every_entry_has_a_name_and_a_reason() {
    for entry in CREDENTIALS.entry.iter().chain(&STARTUP.entry) {
        assert!(
            entry.id.contains('.') && !entry.reason.is_empty() && !entry.paths.is_empty(),
            "{}",
            entry.id
        );
        assert_eq!(
            entry.settings.is_some(),
            !entry.harmless.is_empty(),
            "{}",
            entry.id
        );
    }
}

#[test]
fn settings_that_spell_out_too_much_are_unreadable() {
    let entry = STARTUP
        .entry
        .iter()
        .find(|entry| entry.id == "startup.claude-settings")
        .unwrap();
    let wide = format!(
        r#"{{"{}": [{}0]}}"#,
        "k".repeat(1 << 20),
        "0,".repeat(10_000)
    );
    for content in [wide, "[".repeat(100_000)] {
        assert_eq!(
            added(entry, entry.settings.unwrap(), content.as_bytes(), Vec::new),
            None
        );
    }
}

proptest! {
    #![proptest_config(crate::text::seeded(40))]

    #[test]
    fn the_trie_agrees_with_globs(
        patterns in prop::collection::vec(r"(\*\*)?(/(a|b|ab|a\*|\*b|\*|a\*b))(/\*\*/(a|b\*))?(/(a|b|\*))?/?", 1..4),
        paths in prop::collection::vec("(/(a|b|ab|abb|ba)){1,5}", 60),
        filler in prop_oneof![Just(String::new()), "(/(x{60}|y{60}|a)){8}"],
    ) {
        let (mut trie, mut globs) = (PathTrie::new(false), Vec::new());
        for pattern in patterns {
            let named = pattern.trim_end_matches('/');
            let texts = [Some(named.to_owned()), pattern.ends_with('/').then(|| format!("{named}/**/?*"))];
            let compile = |text: String| {
                // An empty name comes before the first slash.
                let text = text.replacen("**/", "/**/", usize::from(text.starts_with("**")));
                GlobBuilder::new(&format!("top{text}")).literal_separator(true).build().unwrap().compile_matcher()
            };
            globs.extend(texts.into_iter().flatten().map(compile));
            trie.add(pattern.leak(), (), &|_| Vec::new());
        }
        // Long paths that begin alike share their scans.
        for path in paths.iter().flat_map(|path| [format!("{filler}{path}"), format!("{path}{filler}{path}")]) {
            let expected = globs.iter().any(|glob| glob.is_match(format!("top{path}")));
            prop_assert_eq!(trie.covers(path.as_ref()), expected, "{}", path);
        }
    }
}
