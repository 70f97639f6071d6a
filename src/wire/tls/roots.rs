//! The certificates that the user trusts.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::debug::OrLog;

pub type Certificate = CertificateDer<'static>;

const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// About seventy times a usual bundle.
const LARGEST_FILE: u64 = 16 << 20;

/// Certificates, each once.
#[derive(Clone, Default)]
pub struct Roots {
    list: Vec<Certificate>,
    known: HashSet<Certificate>,
}

impl Roots {
    /// What curl would trust in guard's environment.
    pub fn of_curl() -> io::Result<Self> {
        let mut roots = Self::default();
        let bundle = path_in("CURL_CA_BUNDLE");
        let has_directories = bundle.is_none() && path_in("SSL_CERT_DIR").is_some();
        if has_directories {
            roots.add_directories();
        }
        match bundle.or_else(|| path_in("SSL_CERT_FILE")) {
            Some(path) => roots.add_pem(&read(&path).map_err(|error| {
                let reason = format!(
                    "cannot read the certificates in {}: {error}",
                    path.display()
                );
                io::Error::new(error.kind(), reason)
            })?),
            None => roots.add_system(),
        }
        Ok(roots)
    }

    /// The machine's bundle. One that has none, such as a slim container, gets Mozilla's roots.
    pub fn add_system(&mut self) {
        let mut bundles = SYSTEM_BUNDLES.iter();
        match bundles.find_map(|path| read(path.as_ref()).ok().filter(|pem| !pem.is_empty())) {
            Some(pem) => self.add_pem(&pem),
            None => self.extend(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned()),
        }
    }

    /// Those in `SSL_CERT_DIR`. OpenSSL finds them under names such as `5ad8a5d6.0`.
    pub fn add_directories(&mut self) {
        let directories = path_in("SSL_CERT_DIR").unwrap_or_default();
        let listings = std::env::split_paths(&directories).filter_map(|path| path.read_dir().ok());
        for path in listings.flatten().flatten().map(|entry| entry.path()) {
            let extension = path.extension().and_then(|text| text.to_str());
            if extension.is_some_and(|text| text.parse::<u8>().is_ok()) {
                self.add_pem(&read(&path).or_log().unwrap_or_default());
            }
        }
    }

    /// Whatever else `pem` holds, such as a key, is left out.
    pub fn add_pem(&mut self, pem: &[u8]) {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        self.extend(Certificate::pem_slice_iter(pem).filter_map(OrLog::or_log));
    }

    pub fn extend(&mut self, certificates: impl IntoIterator<Item = Certificate>) {
        for certificate in certificates {
            if self.known.insert(certificate.clone()) {
                self.list.push(certificate);
            }
        }
    }

    pub fn list(&self) -> &[Certificate] {
        &self.list
    }
}

pub fn path_in(variable: &str) -> Option<PathBuf> {
    let value = std::env::var_os(variable)?;
    (!value.is_empty()).then(|| value.into())
}

/// Reads a file, and never waits for a FIFO's writer.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let mut content = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut content)?;
    Ok(content)
}
