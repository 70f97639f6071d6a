//! `guard check`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use serde::{Deserialize, Serialize};

use super::check_notes;
use super::check_requests;
use super::policy::Layers;
use crate::gateway::{By, Decision, Gateway, Verdict};
use crate::inspect::{AdversaryInspector, Context, Finding, Inspector, Level};
use crate::request::{Command, Destination, Edit, File, Program, Request, Stage, Supposed};
use crate::{model, policy, role, text, workspace};

/// The longest line of a batch, in bytes. The kernel lets a shell take a script of 128 KB.
const LONGEST_LINE: u64 = 16 << 20;

const EXAMPLES: &str = "Exit status: 0 allow, 3 ask, 4 deny, 125 guard failed.

Examples:
  guard check 'git push --force'
  guard check --mode manual --edit src/new.rs
  guard check --allow 'egress(*.github.com:443)' --egress api.github.com:443
  guard check --allow 'read(./.env) by pytest' --by pytest --read .env
  guard check --container 'mount ~/data'
  echo '{\"command\": \"rm -rf src\"}' | guard check --batch";

/// Say what guard would do with a command, a file or a destination, and why; nothing runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Who makes the request: agent, command, or a program that a rule names after `by`
    #[arg(long, value_name = "PROGRAM", default_value = "agent")]
    by: String,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    layers: Layers,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Subject {
    /// A command line in quotes, or a command's words after `--`
    line: Vec<OsString>,
    /// Judge writing this file
    #[arg(long, value_name = "PATH")]
    edit: Option<PathBuf>,
    /// Judge reading this file
    #[arg(long, value_name = "PATH")]
    read: Option<PathBuf>,
    /// Judge connecting to HOST:PORT or unix:PATH, or a request such as 'POST https://HOST/PATH'
    #[arg(long, value_name = "HOST:PORT")]
    egress: Option<String>,
    /// Say whether the program of --by gets the real value of this secret
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// Judge an action of a container request, such as 'run postgres:16' or 'mount ~/data'
    #[arg(long, value_name = "ACTION")]
    container: Option<String>,
    /// Judge one {"command": ...} for each line of stdin, and print one verdict for each
    #[arg(long)]
    batch: bool,
}

struct Checker {
    context: Context,
    gateway: Gateway,
    caller: Supposed,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let (workspace, policy) = args.layers.load()?;
    let context = Context::new(workspace, policy);
    let failures = model::Failures::default();
    let classifier = context
        .policy
        .model
        .as_ref()
        .map(|settings| model::Classifier::new(settings, &context.workspace, &failures));
    // Hooks are left out, since they are programs and a check runs nothing.
    let adversary = AdversaryInspector::load(&context, None, &failures)?;
    let extra = adversary
        .into_iter()
        .map(|adversary| Arc::new(adversary) as Arc<dyn Inspector>)
        .collect();
    let caller = Supposed {
        cwd: context.workspace.cwd.clone(),
        program: Arc::new(program_named(&args.by)),
    };
    let checker = Checker {
        gateway: Gateway::new(&context, extra, classifier),
        context,
        caller,
    };
    if let Some(name) = &args.subject.secret {
        let verdict = super::secrets::verdict(&checker.context, name, &checker.caller.program);
        return checker.report(None, &verdict, args.json);
    }
    match checker.request(args.subject)? {
        Some(request) => checker.report(Some(&request), &checker.judge(&request), args.json),
        None => checker.check_batch(),
    }
}

fn program_named(name: &str) -> Program {
    let agent = Arc::new(role::supposed_agent());
    match &*name.to_ascii_lowercase() {
        "agent" => role::supposed_agent(),
        "command" => role::suppose("", &agent),
        _ => role::suppose(name, &agent),
    }
}

impl Checker {
    /// `None` for a batch.
    fn request(&self, subject: Subject) -> anyhow::Result<Option<Request>> {
        Ok(Some(if let [line] = &subject.line[..] {
            self.command(line.clone())
        } else if !subject.line.is_empty() {
            let words = subject.line.iter().map(|word| word.as_encoded_bytes());
            self.command(OsString::from_vec(shlex::bytes::try_join(words)?))
        } else if let Some(path) = subject.read {
            Request::Read(self.file(&path))
        } else if let Some(path) = subject.edit {
            Request::Edit(Edit::writing(self.file(&path)))
        } else if let Some(text) = subject.container {
            let action = policy::parse_action(&text, &self.context.workspace);
            Request::Container(
                action
                    .map_err(|why| anyhow!("--container {text}: {why}"))?
                    .into(),
            )
        } else if let Some(text) = subject.egress {
            Request::Egress(
                self.destination(&text)
                    .with_context(|| format!("--egress {text}"))?,
            )
        } else {
            return Ok(None);
        }))
    }

    fn command(&self, line: OsString) -> Request {
        let argv = vec!["bash".into(), "-c".into(), line];
        Request::Shell(Command {
            argv,
            cwd: self.caller.cwd.clone(),
            stage: Stage::Check,
            ..Command::default()
        })
    }

    fn file(&self, path: &Path) -> File {
        File::at(workspace::resolve(
            &self.context.workspace.locate(&self.caller.cwd, path),
        ))
    }

    fn destination(&self, text: &str) -> anyhow::Result<Destination> {
        Ok(match text.split_once(':') {
            Some(("unix", name)) if name.starts_with('@') => Destination::Unix(name.into()),
            Some(("unix", path)) => Destination::Unix(self.file(path.as_ref()).path),
            Some(("listen", port)) => Destination::Listen(port.parse()?),
            _ => Destination::Internet(check_requests::parse_peer(text)?),
        })
    }

    fn judge(&self, request: &Request) -> Verdict {
        check_requests::judge(
            request,
            &self.gateway,
            &self.caller,
            &self.context.workspace,
        )
    }

    fn unknowns(&self, request: &Request, verdict: &Verdict) -> Vec<String> {
        check_notes::unknowns(request, verdict, &self.caller, &self.context)
    }

    fn report(
        &self,
        request: Option<&Request>,
        verdict: &Verdict,
        json: bool,
    ) -> anyhow::Result<ExitCode> {
        let text = if json {
            let unknown = request.map(|request| self.unknowns(request, verdict));
            as_json(verdict, unknown.unwrap_or_default())
        } else {
            self.explain(request, verdict) + "\n"
        };
        // The status is the verdict, even for a reader that has gone.
        match write!(io::stdout(), "{text}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written?,
        }
        Ok(ExitCode::from(match verdict.decision {
            Decision::Allow => 0,
            Decision::Ask => 3,
            Decision::Deny => 4,
        }))
    }

    /// A line that cannot be read is denied, so that the output keeps in step with the input.
    fn check_batch(&self) -> anyhow::Result<ExitCode> {
        let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
        let mut output = BufWriter::new(io::stdout().lock());
        let mut line = Vec::new();
        for number in 1.. {
            // A program that waits for each verdict gets it.
            if !input.buffer().contains(&b'\n') {
                output.flush()?;
            }
            line.clear();
            if input
                .by_ref()
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)?
                == 0
            {
                break;
            }
            if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            let mut unknown = Vec::new();
            let verdict = match command_in(&line) {
                Ok(None) => continue,
                Ok(Some(command)) => {
                    let request = self.command(command.into());
                    let verdict = self.judge(&request);
                    unknown = self.unknowns(&request, &verdict);
                    verdict
                }
                Err(error) => {
                    let reason = format!(
                        "line {number} is no {{\"command\": \"...\"}} of up to 16 MB: {error}"
                    );
                    text::tell(&reason);
                    Verdict {
                        decision: Decision::Deny,
                        by: By::Guard,
                        reason,
                        ..Verdict::default()
                    }
                }
            };
            output.write_all(as_json(&verdict, unknown).as_bytes())?;
        }
        output.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    fn explain(&self, request: Option<&Request>, verdict: &Verdict) -> String {
        let name = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
        let is_serious = |finding: &Finding| finding.level > Level::Allow;
        let has_serious = verdict.findings.iter().any(is_serious);
        let reason = match request {
            _ if !verdict.reason.is_empty() => verdict.reason.clone(),
            Some(Request::Egress(Destination::Listen(_))) => {
                "but no rule opens the port to other machines".into()
            }
            Some(Request::Read(_)) if !self.context.policy.watch_reads => {
                "reads are not watched".into()
            }
            _ if has_serious => {
                format!("{} mode does not ask about it", self.gateway.mode())
            }
            _ => format!("nothing speaks against it in {} mode", self.gateway.mode()),
        };
        let mut lines = vec![format!("{}: {reason}", name(&verdict.decision))];
        lines.extend(
            verdict
                .subjects
                .iter()
                .map(|subject| format!("  request  {}", subject.masked())),
        );

        let is_told =
            |finding: &&Finding| is_serious(finding) || !has_serious || finding.class.is_none();
        for finding in verdict.findings.iter().filter(is_told) {
            let source = finding.source.as_ref().unwrap_or(&finding.inspector);
            let label = if verdict.decision == Decision::Allow && is_serious(finding) {
                "lifted "
            } else {
                "finding"
            };
            lines.push(format!(
                "  {label}  {} {}: {} ({source})",
                name(&finding.level),
                finding.id,
                finding.reason
            ));
            lines.extend(
                finding
                    .impact
                    .iter()
                    .map(|impact| format!("           {impact}")),
            );
        }
        let unused = check_notes::unused_rules(verdict, &self.caller, &self.context);
        lines.extend(unused.iter().map(|note| format!("  rule     {note}")));
        let unknowns = request.iter().flat_map(|it| self.unknowns(it, verdict));
        lines.extend(unknowns.map(|note| format!("  unknown  {note}")));
        let remedy = self.gateway.remedy(verdict);
        lines.extend(remedy.rules.iter().map(|rule| format!("  to allow {rule}")));
        lines.extend(remedy.step().map(|step| format!("  for good {step}")));
        let mut said = rustc_hash::FxHashSet::default();
        lines
            .iter()
            .filter(|line| said.insert(*line))
            .map(text::show)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

fn as_json(verdict: &Verdict, unknown: Vec<String>) -> String {
    #[derive(Serialize)]
    struct Output {
        decision: Decision,
        findings: Vec<Finding>,
        by: By,
        reason: String,
        subjects: Vec<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        unknown: Vec<String>,
    }
    text::json_line(&Output {
        unknown: unknown.iter().map(text::show).collect(),
        decision: verdict.decision,
        findings: verdict.findings.iter().map(Finding::shown).collect(),
        by: verdict.by,
        reason: text::show(&verdict.reason),
        subjects: verdict
            .subjects
            .iter()
            .map(|subject| text::escape(&subject.masked()).into_owned())
            .collect(),
    })
}

/// `None` for a blank line.
fn command_in(line: &[u8]) -> anyhow::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Line {
        command: String,
    }
    let line = text::decode(line)?;
    if line.trim().is_empty() {
        return Ok(None);
    }
    Ok(Some(serde_json::from_str::<Line>(&line)?.command))
}
