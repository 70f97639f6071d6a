//! Whether `npx` has a package already, and so downloads nothing to run it.

use std::path::Path;

use crate::workspace::read_regular;

/// The cache has a directory for each set of packages that was ever asked for.
const MOST_CACHED: usize = 256;
const LARGEST_MANIFEST: u64 = 1 << 20;

/// `package` is a name, perhaps with `@VERSION`. A tag such as `latest` is no version.
pub fn has_package(package: &str, directory: &Path, home: Option<&Path>) -> bool {
    let versioned = package
        .rsplit_once('@')
        .filter(|(name, _)| !name.is_empty());
    let (name, version) = versioned.map_or((package, None), |(name, it)| (name, Some(it)));
    if name.is_empty() || name.starts_with(['.', '/']) || name.contains("..") {
        return false;
    }
    let lies_in = |top: &Path| {
        let manifest = read_regular(
            &top.join(format!("node_modules/{name}/package.json")),
            LARGEST_MANIFEST,
        )
        .ok();
        let manifest =
            manifest.and_then(|it| serde_json::from_slice::<serde_json::Value>(&it).ok());
        manifest.is_some_and(|it| version.is_none_or(|wanted| it["version"] == wanted))
    };
    let is_a_command = |top: &Path| top.join("node_modules/.bin").join(package).is_file();
    let cache = home.and_then(|home| home.join(".npm/_npx").read_dir().ok());
    let mut cached = cache.into_iter().flatten().flatten().take(MOST_CACHED);
    directory
        .ancestors()
        .any(|top| is_a_command(top) || lies_in(top))
        || cached.any(|entry| lies_in(&entry.path()))
}
