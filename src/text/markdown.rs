//! Keeps the agent's text from being read as Markdown.

/// A code span around one line of text. Only a run of backticks as long as its fence could end it,
/// and some renderers know no long fences, so runs in the text are broken up.
pub fn code_span(text: &str) -> String {
    if !text.is_empty() && !text.contains('`') {
        return format!("`{text}`");
    }
    format!("`` {} ``", text.replace("``", r"`\u{60}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::code_span;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_ends_its_code_span(text in "[`\\\\a <]{0,12}") {
            let span = code_span(&text);
            let runs: Vec<_> = span.split(|c| c != '`').map(str::len).filter(|&length| length > 0).collect();
            prop_assert!(runs.len() > 1 && span.starts_with('`') && span.ends_with('`'), "{span}");
            prop_assert_eq!(runs[1..].iter().position(|&run| run == runs[0]), Some(runs.len() - 2));
        }
    }
}
