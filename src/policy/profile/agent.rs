//! The format of a profile's file. docs/agents.md explains the keys.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Deserializer};

use super::sandbox::Sandbox;

/// A text of a profile. Profiles are read once, and kept until guard exits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Word(pub &'static str);

/// A list of such texts.
#[derive(Clone, Debug, Default)]
pub struct Words(Vec<&'static str>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// These two are for the user's own files.
    pub version: Option<u32>,
    pub extends: Option<Word>,
    pub name: Word,
    pub programs: Words,
    pub packages: Words,
    pub helpers: Words,
    pub state: Words,
    pub shared_state: Words,
    pub credentials: Words,
    pub runs_later: Words,
    pub hosts: Words,
    pub base_urls: Words,
    pub ports: Words,
    pub providers: BTreeMap<String, Words>,
    pub provider_credentials: BTreeMap<String, Words>,
    pub secrets: BTreeMap<String, Words>,
    pub any_provider: bool,
    pub allow: Words,
    pub probes: Probes,
    pub arguments: Vec<Addition>,
    pub sandbox: Option<Sandbox>,
    pub acp: Acp,
}

/// What an agent tries by itself, and does as well without.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Probes {
    /// Files that it reads or changes as it starts.
    pub at_start: Words,
    /// Files that it changes at any time, as when it updates itself.
    pub chores: Words,
    pub(super) hosts: Words,
}

/// Arguments or variables without which an agent would not work under guard, or would get out of it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Addition {
    #[serde(default)]
    pub words: Words,
    /// Each as `NAME=VALUE`.
    #[serde(default)]
    pub variables: Words,
    pub why: Word,
    #[serde(default)]
    pub unless: Words,
    /// The last version that is known to lack the option.
    pub absent_in: Option<Word>,
}

/// How an editor runs it, over the Agent Client Protocol.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Acp {
    pub arguments: Words,
    /// Those of its programs and packages that only translate the protocol for it.
    pub adapters: Words,
    pub extensions: Words,
}

impl Agent {
    /// Adds what `more` lists.
    pub fn extend(&mut self, mut more: Self) {
        for (own, added) in self.lists().into_iter().zip(more.lists()) {
            own.0.append(&mut added.0);
        }
        for (own, added) in [
            (&mut self.providers, more.providers),
            (&mut self.provider_credentials, more.provider_credentials),
            (&mut self.secrets, more.secrets),
        ] {
            for (variable, words) in added {
                own.entry(variable).or_default().0.extend(words.0);
            }
        }
        self.arguments.append(&mut more.arguments);
        self.any_provider |= more.any_provider;
        self.sandbox = more.sandbox.or(self.sandbox);
    }

    fn lists(&mut self) -> [&mut Words; 17] {
        [
            &mut self.programs,
            &mut self.packages,
            &mut self.helpers,
            &mut self.state,
            &mut self.shared_state,
            &mut self.credentials,
            &mut self.runs_later,
            &mut self.hosts,
            &mut self.base_urls,
            &mut self.ports,
            &mut self.allow,
            &mut self.probes.at_start,
            &mut self.probes.chores,
            &mut self.probes.hosts,
            &mut self.acp.arguments,
            &mut self.acp.adapters,
            &mut self.acp.extensions,
        ]
    }
}

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        String::deserialize(source).map(|text| Self(text.leak()))
    }
}

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let words = Vec::<Word>::deserialize(source)?;
        Ok(Self(words.into_iter().map(|word| word.0).collect()))
    }
}

impl Deref for Words {
    type Target = [&'static str];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
