//! Turns a path as a person wrote it into the form that requests carry.

use std::path::{Component, Path, PathBuf};

/// The kernel's limit on links in one path.
const MOST_LINKS: u32 = 40;

/// Resolves `path` from the resolved directory `base`, through only those links that `follows` accepts.
pub fn resolve_where(base: &Path, path: &Path, follows: &dyn Fn(&Path) -> bool) -> PathBuf {
    let mut resolved = base.to_owned();
    walk(&mut resolved, path, follows, &mut 0);
    resolved
}

fn walk(resolved: &mut PathBuf, path: &Path, follows: &dyn Fn(&Path) -> bool, links: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                if *links < MOST_LINKS
                    && let Ok(target) = resolved.read_link()
                    && follows(resolved)
                {
                    *links += 1;
                    resolved.pop();
                    walk(resolved, &target, follows, links);
                }
            }
        }
    }
}
