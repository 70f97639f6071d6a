//! What a policy says about secrets: `[[secret]]` tables, and `secret(NAME)` rules.

use std::fmt::{self, Display, Formatter};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::secrets::{Binding, Host};
use crate::text::{self, toml_string};

/// A secret that never enters the run: guard puts it in requests to its hosts
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretTable {
    /// The name of its variable, in the environment or in an environment file
    #[schemars(with = "String")]
    pub name: Spanned<String>,
    /// Such as "api.example", "*.example.com:8443" or "http://localhost:4000"
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<Spanned<String>>,
}

/// A `[[secret]]`, and where it was written.
#[derive(Debug)]
pub struct Declared {
    pub binding: Binding,
    pub origin: String,
}

impl SecretTable {
    /// An error comes with the place of its cause.
    pub fn binding(&self) -> Result<Binding, Spanned<String>> {
        let name = self.name.get_ref().trim();
        let is_plain = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
        if name.is_empty() || !name.chars().all(is_plain) {
            let why = "`name` is the name of one variable, such as \"SHOP_TOKEN\", without `$`, \
                       wildcards or a value";
            return Err(Spanned::new(self.name.span(), why.into()));
        }
        let hosts = self.hosts.iter().map(|host| {
            let parsed = host.get_ref().parse::<Host>();
            parsed.map_err(|why| Spanned::new(host.span(), why.to_string()))
        });
        Ok(Binding {
            name: name.to_owned(),
            hosts: hosts.collect::<Result<_, _>>()?,
        })
    }
}

impl Display for Declared {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let hosts = self.binding.hosts.iter();
        let hosts: Vec<_> = hosts.map(|host| toml_string(&host.to_string())).collect();
        writeln!(out, "\n[[secret]]  # {}", text::escape(&self.origin))?;
        writeln!(out, "name = {}", toml_string(&self.binding.name))?;
        writeln!(out, "hosts = [{}]", hosts.join(", "))
    }
}
