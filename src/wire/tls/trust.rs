//! Whom a run trusts: the user's roots and the run's authority, by way of the usual variables.
//!
//! The files that those name start out empty, and are filled when the run first opens them.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::authority::Authority;
use super::roots::{self, Roots};
use super::verify::Connector;
use crate::debug::OrLog;
use crate::request::FileId;
use crate::text;

/// These replace a program's roots, so they get the whole bundle.
const REPLACING: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
/// These would override the ones above, so they are changed only where the user has set them.
const OVERRIDING: [&str; 10] = [
    "AWS_CA_BUNDLE",
    "BUNDLE_SSL_CA_CERT",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE",
    "CONDA_SSL_VERIFY",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    NPM,
];
/// These add to a program's roots.
const ADDING: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];
/// Settings that name roots, which the variables would hide. Paths are from the home directory.
const SETTINGS: [&str; 7] = [
    "/etc/gitconfig",
    "/etc/pip.conf",
    ".gitconfig",
    ".config/git/config",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".cargo/config.toml",
];
/// A `cafile` in npm's settings hides the variables, but for this one.
const NPM: &str = "npm_config_cafile";
const KEYS: [&str; 4] = ["sslcainfo", "cainfo", "cert", "cafile"];
/// Of one file of settings, which may be a stranger's.
const MOST_NAMED: usize = 64;

pub struct Trust {
    bundle: LazyFile,
    additions: LazyFile,
    named: Vec<Named>,
    home: PathBuf,
    /// The settings of the workspace's repository. They count for the run, and not for guard.
    repository_settings: PathBuf,
    /// The roots that the project's `.npmrc` names, of which the same holds.
    projects_roots: Option<PathBuf>,
    authority: OnceLock<io::Result<Authority>>,
    connector: OnceLock<io::Result<Connector>>,
}

struct LazyFile {
    path: PathBuf,
    file: File,
    /// Its device and inode.
    id: (u64, u64),
    filled: Once,
}

/// A file of roots that one of the user's variables names.
struct Named {
    variable: &'static str,
    path: PathBuf,
    /// What it held at the start, if the run might be able to change it.
    content: Option<Vec<u8>>,
}

impl Trust {
    /// Makes the two empty files, whose paths start with `stem`.
    pub fn create(stem: &Path, home: Option<&Path>, workspace: &Path) -> io::Result<Self> {
        let mut named = Vec::<Named>::new();
        let home = home.unwrap_or("/".as_ref());
        let variables = ADDING.into_iter().chain(REPLACING).chain(OVERRIDING);
        let by_variables = variables.filter_map(|name| Some((name, roots::path_in(name)?)));
        let by_npm = npm_settings(home).flat_map(|settings| named_in(&settings, home));
        for (variable, path) in by_variables.chain(by_npm.map(|path| (NPM, path))) {
            // Conda's variable can also be `true` or `false`.
            if OVERRIDING.contains(&variable) && !path.is_absolute() && !path.exists() {
                continue;
            }
            let is_system = path.starts_with("/etc") || path.starts_with("/usr");
            let is_read = named.iter().any(|earlier| earlier.path == path);
            let content = match (is_read, is_system) {
                (true, _) => Some(Vec::new()),
                (false, true) => None,
                (false, false) => Some(roots::read(&path).or_log().unwrap_or_default()),
            };
            named.push(Named {
                variable,
                path,
                content,
            });
        }
        Ok(Self {
            bundle: LazyFile::create(stem.with_added_extension("bundle.crt"))?,
            additions: LazyFile::create(stem.with_added_extension("extra.crt"))?,
            named,
            home: home.to_owned(),
            projects_roots: named_in(&workspace.join(".npmrc"), workspace).pop(),
            repository_settings: workspace.join(".git/config"),
            authority: OnceLock::new(),
            connector: OnceLock::new(),
        })
    }

    pub fn paths(&self) -> [&Path; 2] {
        [&self.bundle.path, &self.additions.path]
    }

    /// The variables that the run gets in place of the user's.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let set = self.named.iter().map(|named| named.variable);
        let set = set.chain(self.projects_roots.as_ref().map(|_| NPM));
        let overriding = set.filter(|name| OVERRIDING.contains(name));
        let replacing = REPLACING.into_iter().chain(overriding);
        let replacing = replacing.map(|name| (name, &*self.bundle.path));
        replacing.chain(ADDING.map(|name| (name, &*self.additions.path)))
    }

    /// The run is about to read `file`. Returns whether it is one of the two.
    pub fn fill_if_own(&self, file: FileId) -> bool {
        match (file.device, file.inode) {
            id if id == self.bundle.id => self.fill_bundle(),
            id if id == self.additions.id => self.fill_additions(),
            _ => return false,
        }
        true
    }

    /// For a run whose reads guard does not see.
    pub fn fill(&self) {
        self.fill_bundle();
        self.fill_additions();
    }

    pub fn remove_files(&self) {
        for path in self.paths() {
            std::fs::remove_file(path).or_log();
        }
    }

    pub(in crate::wire) fn authority(&self) -> io::Result<&Authority> {
        shared(self.authority.get_or_init(Authority::new))
    }

    /// The first call reads files.
    pub(in crate::wire) fn connector(&self) -> io::Result<&Connector> {
        shared(self.connector.get_or_init(|| {
            let mut roots = self.users_roots();
            roots.add_directories();
            Connector::new(&roots)
        }))
    }

    fn fill_bundle(&self) {
        self.bundle.filled.call_once(|| {
            let mut roots = self.users_roots();
            let by_git = named_in(&self.repository_settings, &self.home);
            add_files(&mut roots, by_git.iter().chain(&self.projects_roots));
            self.write(&self.bundle.file, roots).or_log();
        });
    }

    fn fill_additions(&self) {
        self.additions.filled.call_once(|| {
            let roots = self.named_roots(|variable| ADDING.contains(&variable));
            self.write(&self.additions.file, roots).or_log();
        });
    }

    /// All that any of the user's programs trusts.
    fn users_roots(&self) -> Roots {
        let mut roots = self.named_roots(|_| true);
        roots.add_system();
        for settings in SETTINGS {
            add_files(&mut roots, &named_in(&self.home.join(settings), &self.home));
        }
        roots
    }

    fn named_roots(&self, is_wanted: impl Fn(&str) -> bool) -> Roots {
        let mut roots = Roots::default();
        for named in self.named.iter().filter(|named| is_wanted(named.variable)) {
            match &named.content {
                Some(content) => roots.add_pem(content),
                None => roots.add_pem(&roots::read(&named.path).or_log().unwrap_or_default()),
            }
        }
        roots
    }

    fn write(&self, mut file: &File, mut roots: Roots) -> io::Result<()> {
        roots.extend(self.authority().or_log().map(|it| it.certificate.clone()));
        let mut pem = String::new();
        for certificate in roots.list() {
            pem += "-----BEGIN CERTIFICATE-----\n";
            for line in certificate.chunks(48) {
                BASE64_STANDARD.encode_string(line, &mut pem);
                pem.push('\n');
            }
            pem += "-----END CERTIFICATE-----\n";
        }
        file.write_all(pem.as_bytes())
    }
}

impl LazyFile {
    fn create(path: PathBuf) -> io::Result<Self> {
        let file = File::create_new(&path)?;
        file.set_permissions(Permissions::from_mode(0o444))?;
        let metadata = file.metadata()?;
        Ok(Self {
            path,
            file,
            id: (metadata.dev(), metadata.ino()),
            filled: Once::new(),
        })
    }
}

impl Drop for LazyFile {
    /// For a run that has failed to start.
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.path));
    }
}

/// The user's file, then the machine's: Debian's, and the one beside the `node` on the `PATH`.
fn npm_settings(home: &Path) -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let node = std::env::split_paths(&path).map(|directory| directory.join("node"));
    let node = node.filter(|it| it.is_absolute()).find(|it| it.exists());
    let prefix = node.and_then(|it| Some(it.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let usual = [home.join(".npmrc"), "/etc/npmrc".into()];
    usual
        .into_iter()
        .chain(prefix.map(|it| it.join("etc/npmrc")))
}

/// The files of roots that `settings` names. In all these formats, that is a line `KEY = PATH`.
fn named_in(settings: &Path, base: &Path) -> Vec<PathBuf> {
    let content = roots::read(settings).and_then(|bytes| text::decode(&bytes));
    let content = content.unwrap_or_default();
    let pairs = content.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(|(key, _)| KEYS.iter().any(|own| own.eq_ignore_ascii_case(key.trim())))
        .map(|(_, value)| value.trim().trim_matches(['"', '\'']))
        .map(|value| base.join(value.strip_prefix("~/").unwrap_or(value)))
        .take(MOST_NAMED)
        .collect()
}

fn add_files<'a>(roots: &mut Roots, files: impl IntoIterator<Item = &'a PathBuf>) {
    for file in files {
        roots.add_pem(&roots::read(file).or_log().unwrap_or_default());
    }
}

fn shared<T>(result: &io::Result<T>) -> io::Result<&T> {
    (result.as_ref()).map_err(|error| io::Error::new(error.kind(), error.to_string()))
}
