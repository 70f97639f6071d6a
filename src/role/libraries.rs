//! Which library a file of code belongs to. To guard, an interpreter that has loaded a library also
//! acts as that library.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem::rfind;

use crate::request::Program;

/// A program's further libraries are not noted, which can only cause a question.
const MOST_LIBRARIES: usize = 4096;
/// The directories whose entries are installed packages.
const STORES: [&[u8]; 4] = [b"site-packages", b"dist-packages", b"node_modules", b"gems"];
/// A file with one of these names stands for its directory.
const ENTRY_POINTS: [&str; 3] = ["__init__", "__main__", "index"];

/// `program` opens the code at `path`. Of the project's files and of those that the run has written,
/// only installed packages are libraries.
pub fn note(program: &Program, path: &Path, is_projects: bool, is_written: bool) {
    let module = || module_of(path).filter(|_| !is_projects && !is_written);
    let Some(name) = package_of(path).or_else(module) else {
        return;
    };
    let mut libraries = program.libraries.lock();
    if let Some(is_old) = libraries.get_mut(name) {
        *is_old |= !is_written;
    } else if libraries.len() < MOST_LIBRARIES {
        libraries.insert(name.into(), !is_written);
    }
}

/// The name of the installed package that `path` lies in. A scoped package goes by its scope.
pub fn package_of(path: &Path) -> Option<&[u8]> {
    let path = path.as_os_str().as_bytes();
    let names = path.rsplit(|byte| *byte == b'/');
    let mut pairs = names.clone().zip(names.skip(1));
    pairs.find_map(|(name, above)| STORES.contains(&above).then_some(name))
}

/// The name of the module at `path`, which lies in no package. Python's own modules have everyday
/// words for names, and count as none.
fn module_of(path: &Path) -> Option<&[u8]> {
    let path = path.as_os_str().as_bytes();
    if rfind(path, b"/python3").is_some() {
        return None;
    }
    let mut names = path
        .rsplit(|byte| *byte == b'/')
        .filter(|name| *name != b"__pycache__");
    let file = names.next()?;
    let is_entry_point = ENTRY_POINTS
        .iter()
        .any(|start| file.starts_with(start.as_bytes()));
    if is_entry_point {
        names.next()
    } else {
        Some(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_by_its_package_or_module() {
        for (path, name) in [
            ("/v/lib/python3.9/site-packages/IPython/a/b.py", "IPython"),
            ("/p/node_modules/.pnpm/nx@1/node_modules/nx/a.js", "nx"),
            ("/p/node_modules/@angular/cli/a.js", "@angular"),
            ("/var/lib/gems/3.1.0/gems/pry-0.1/lib/a.rb", "pry-0.1"),
            ("/opt/frob/__pycache__/__init__.cpython-39.pyc", "frob"),
            ("/opt/lib/gradle-cli-8.jar", "gradle-cli-8.jar"),
            ("/usr/lib/python3.9/signal.py", ""),
        ] {
            let found = package_of(path.as_ref()).or(module_of(path.as_ref()));
            assert_eq!(found.unwrap_or_default(), name.as_bytes(), "{path}");
        }
    }
}
