//! Suggestions for a mistyped name.

/// "did you mean" the closest of `known`, or all of them if none is close.
pub fn closest(typed: &str, known: &[impl AsRef<str>]) -> String {
    let typed = typed.to_lowercase();
    let known: Vec<_> = known.iter().map(AsRef::as_ref).collect();
    match known
        .iter()
        .map(|name| (strsim::damerau_levenshtein(&typed, name), name))
        .min()
    {
        Some((distance, name)) if distance <= 1 + name.len() / 4 => {
            format!("did you mean `{name}`?")
        }
        _ => format!("use one of {}", known.join(", ")),
    }
}
