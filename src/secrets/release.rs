//! Real values in a new program's arguments and environment: putting them in place, and taking them
//! back from what that program starts.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use memchr::memmem;

use super::secret::{Secret, replace_all};
use super::table::Table;

/// The strings that a program starts with.
#[derive(Clone, PartialEq)]
pub struct Strings {
    pub arguments: Vec<Vec<u8>>,
    /// Each is `NAME=value`.
    pub environment: Vec<Vec<u8>>,
}

/// The secrets that one program has been given.
#[derive(Clone, Default)]
pub struct Release {
    pub secrets: Vec<Arc<Secret>>,
    /// The variables that an approval of it covers.
    pub variables: Vec<OsString>,
    /// Whether those are for all that it starts, and not just for its helpers.
    pub is_shared: bool,
}

impl fmt::Debug for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} secrets", self.secrets.len())
    }
}

impl Release {
    /// Puts `secret` wherever its stand-in is.
    pub fn give_secret<'a>(
        &mut self,
        secret: &Arc<Secret>,
        texts: impl Iterator<Item = &'a mut Vec<u8>>,
    ) {
        let (stand_in, mut is_given) = (memmem::Finder::new(&secret.stand_in), false);
        for text in texts.filter(|text| stand_in.find(text).is_some()) {
            // A URL has its password encoded.
            let is_url = memmem::find(text, b"://").is_some();
            let real = if is_url {
                &secret.value
            } else {
                &secret.meaning
            };
            is_given |= replace_all(text, secret.stand_in.as_bytes(), real);
        }
        self.secrets.extend(is_given.then(|| secret.clone()));
    }

    /// Gives each of its `variables` the real value, unless the run has changed it.
    pub fn give_variables(&mut self, table: &Table, environment: &mut [Vec<u8>]) {
        for entry in environment {
            let (name, value) = split(entry);
            let is_covered = self.variables.iter().any(|covered| covered == name);
            if is_covered && let Some(variable) = table.unbound_variable(name, value) {
                *entry = [name.as_bytes(), b"=", variable.real.as_bytes()].concat();
                self.secrets.extend(variable.secrets);
            }
        }
    }

    /// Puts the stand-ins back, under whatever name the secrets are. No string changes its length.
    pub fn take_back(&self, strings: &mut Strings) {
        for secret in &self.secrets {
            let mut stand_in = secret.stand_in.clone().into_bytes();
            for real in [&secret.value, &secret.meaning] {
                stand_in.resize(real.len(), b'x');
                let texts = strings.arguments.iter_mut().chain(&mut strings.environment);
                for text in texts {
                    if secret.is_distinctive() || secret.names().any(|own| split(text).0 == own) {
                        replace_all(text, real, &stand_in);
                    }
                }
            }
        }
    }
}

fn split(entry: &[u8]) -> (&OsStr, &OsStr) {
    let end = memchr::memchr(b'=', entry).unwrap_or(entry.len());
    let value = entry.get(end + 1..).unwrap_or_default();
    (OsStr::from_bytes(&entry[..end]), OsStr::from_bytes(value))
}
