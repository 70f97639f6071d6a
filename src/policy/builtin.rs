//! The policies that come with guard.

macro_rules! embed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../policies/builtin/", $name, ".toml")))),*] };
}

/// Each policy's name and text. The first line of the text says what it is for.
pub const BUILT_IN: [(&str, &str); 6] = embed!("ci", "go", "node", "python", "read-only", "rust");
