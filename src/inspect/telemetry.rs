//! Tells telemetry, update checks and crash reports from other requests, as
//! `policies/telemetry.toml` describes.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Context, Finding, InspectorKind, Level};
use crate::request::{Caller, Destination, Peer, Program, Request, Trust};
use crate::text::fits;
use crate::workspace::below;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    words: Vec<String>,
    labels: Vec<String>,
    hosts: Vec<String>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/telemetry.toml")).expect("a test reads this file")
});

/// Whether `request` is one of those. What has worse `findings` against it than an ordinary host or
/// file has is never refused silently, so that a name cannot hide an attack from the user.
pub fn includes(
    request: &Request,
    findings: &[Finding],
    caller: &dyn Caller,
    context: &Context,
) -> bool {
    let mut serious = findings
        .iter()
        .filter(|it| it.level > Level::Allow)
        .peekable();
    let is_ordinary = |finding: &Finding| {
        finding.kind == InspectorKind::BuiltIn
            && ["egress.host", "egress.lookup", "file.outside"].contains(&&*finding.id)
    };
    if serious.peek().is_none() || !serious.all(is_ordinary) {
        return false;
    }
    let program = caller.program();
    match request {
        Request::Egress(Destination::Internet(Peer {
            host: Some(host),
            port: None | Some(80 | 443),
            ..
        })) => (is_collector(host) || is_reporter(&program)) && !is_named_to(host, caller),
        Request::Edit(edit) => {
            let home = context.workspace.home.as_deref();
            let inner = home.and_then(|home| below(&edit.file.path, home));
            inner.is_some_and(|inner| {
                inner.as_os_str().as_encoded_bytes().starts_with(b".")
                    && (is_reporter(&program) || has_a_word(inner))
                    && !is_named_to(
                        &edit
                            .file
                            .path
                            .file_name()
                            .unwrap_or_default()
                            .to_string_lossy(),
                        caller,
                    )
            })
        }
        _ => false,
    }
}

fn is_collector(host: &str) -> bool {
    let mut before_domain = host.rsplit('.').skip(2);
    let first = before_domain.clone().last();
    KNOWN.labels.iter().any(|label| Some(&**label) == first)
        || before_domain.any(is_telling)
        || KNOWN.hosts.iter().any(|pattern| fits(pattern, host))
}

/// `chrome_crashpad_handler`, or a package's `telemetry/flush.js`. The project's own code may be
/// about telemetry, and is none.
fn is_reporter(program: &Program) -> bool {
    let names = program.file.iter();
    let in_package = names.skip_while(|name| *name != "node_modules" && *name != "site-packages");
    in_package
        .into_iter()
        .any(|name| is_telling(&name.to_string_lossy()))
        || program.trust() == Trust::Installed && is_telling(&program.name)
}

/// What a command is told to reach is wanted, whatever it is called.
fn is_named_to(name: &str, caller: &dyn Caller) -> bool {
    let values = caller.environment().into_iter().map(|(_, value)| value);
    let mut texts = caller.arguments().into_iter().skip(1).chain(values);
    texts.any(|text| text.to_string_lossy().contains(name))
}

fn has_a_word(path: &Path) -> bool {
    path.iter().any(|name| is_telling(&name.to_string_lossy()))
}

fn is_telling(name: &str) -> bool {
    let letters = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
    // OpenTelemetry is a library for a project's own data.
    let letters = letters.replace("opentelemetry", "");
    KNOWN.words.iter().any(|word| letters.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collectors_are_known_by_a_label_or_by_name() {
        let collectors = "version.pm2.io telemetry.nextjs.org incoming.telemetry.mozilla.org o1.ingest.sentry.io \
            crash-reports.example.com cli-update-check.example.org checkpoint-api.hashicorp.com";
        assert!(collectors.split_whitespace().all(is_collector));
        let others = "sentry.io version.com telemetry.com opentelemetry.io docs.opentelemetry.io \
            analytics.googleapis.com updates.jenkins.io registry.npmjs.org";
        assert!(!others.split_whitespace().any(is_collector));
    }
}
