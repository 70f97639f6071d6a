//! The files of `policies/`, as they were when guard was built.

// `FILES` holds each file's name, such as `commands/git`, and its text, whose first line says what
// it is for.
include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The policies that `--policy` and `extends` can name.
pub fn built_in() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES
        .into_iter()
        .filter_map(|(name, text)| Some((name.strip_prefix("builtin/")?, text)))
}

/// What guard knows about programs, paths, hosts and agents.
pub fn data() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES
        .into_iter()
        .filter(|(name, _)| !name.starts_with("builtin/"))
}
