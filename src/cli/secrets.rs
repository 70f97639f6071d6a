//! `guard secrets`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anstyle::Style;
use anyhow::Context as _;
use serde::Serialize;

use super::output::{Output, short};
use super::policy::Layers;
use crate::gateway::{By, Decision, Verdict};
use crate::inspect::content::LARGEST;
use crate::inspect::{Context, secret_files};
use crate::policy::Entry;
use crate::request::{Edit, File, Program};
use crate::secrets::Secret;
use crate::text;
use crate::workspace::{read_regular, resolve};

/// List the secrets that a run here would get stand-ins for, and where each may go
#[derive(clap::Args)]
#[command(after_help = "No value is ever shown.

Examples:
  guard secrets
  guard secrets --policy ci --json
  guard secrets --restore .env")]
pub struct Args {
    /// Print one JSON object for each secret
    #[arg(long)]
    json: bool,
    /// Put the secrets back into a file that has their stand-ins, as one from a run's backup or stash
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    restore: Option<PathBuf>,
    #[command(flatten)]
    layers: Layers,
}

#[derive(Serialize)]
struct Row {
    /// `None` for a secret in free text, such as a shell's history.
    name: Option<String>,
    /// `None` for a variable.
    file: Option<String>,
    /// Where guard puts it in requests.
    hosts: Vec<String>,
    /// The rules that give programs the real value, and those that keep it from them.
    allow: Vec<String>,
    deny: Vec<String>,
    /// How many secrets the row stands for.
    count: u64,
}

pub fn main(args: Args) -> anyhow::Result<()> {
    let (workspace, policy) = args.layers.load()?;
    let context = Context::new(workspace, policy);
    context.read_variables();
    secret_files::register_usual(&context);
    if let Some(path) = &args.restore {
        return restore(&context, path);
    }
    let rows = rows(&context);
    let mut out = Output::open(false);
    if args.json {
        for row in &rows {
            out.write_all(text::json_line(row).as_bytes())?;
        }
    } else if rows.is_empty() {
        text::tell("no variable and none of the usual files here holds a secret");
    } else {
        print_table(&mut out, &rows, &context)?;
    }
    Ok(out.flush()?)
}

fn restore(context: &Context, path: &Path) -> anyhow::Result<()> {
    let file = File::at(resolve(&context.workspace.cwd.join(path)));
    let name = text::show(path.display());
    let written =
        read_regular(&file.path, LARGEST).with_context(|| format!("cannot read {name}"))?;
    anyhow::ensure!(
        secret_files::keeps_secrets(context, &file.path),
        "guard puts no secret into {name}; first give it the name that it had, such as .env"
    );
    let saved = secret_files::save(
        context,
        &Edit::writing(file.clone()),
        written.clone(),
        false,
    );
    if saved.bytes != written {
        std::fs::write(&file.path, &saved.bytes).with_context(|| format!("cannot write {name}"))?;
        secret_files::finish(context);
        text::tell(format_args!("{name} has its secrets back"));
    } else if saved.strays.is_none() {
        text::tell(format_args!("{name} has no stand-in that guard knows"));
    }
    match saved.strays {
        Some(names) => anyhow::bail!(
            "the stand-in for {} stays, since it is under another name or host",
            text::show(names)
        ),
        None => Ok(()),
    }
}

/// Variables first, then file by file.
fn rows(context: &Context) -> Vec<Row> {
    let mut places = BTreeMap::<_, Vec<&Secret>>::new();
    for variable in context.secrets.variables() {
        let name = variable.name.to_string_lossy().into_owned();
        let secrets = variable.secrets.iter().map(|secret| &**secret);
        places.entry((None, name)).or_default().extend(secrets);
    }
    let secrets = context.secrets.select(|_| true);
    for secret in &secrets {
        for (name, file) in secret.places.iter().filter(|(_, file)| file.is_some()) {
            let place = (file.as_deref(), name.clone());
            places.entry(place).or_default().push(secret);
        }
    }
    let rows = places.into_iter();
    rows.map(|((file, name), secrets)| Row::new(name, file, &secrets, context))
        .collect()
}

impl Row {
    fn new(name: String, file: Option<&Path>, secrets: &[&Secret], context: &Context) -> Self {
        let mut hosts = Vec::new();
        for host in secrets.iter().flat_map(|secret| &secret.hosts) {
            hosts.extend(Some(host.to_string()).filter(|host| !hosts.contains(host)));
        }
        let written = |entry: &Entry| entry.rule.to_string();
        Self {
            allow: context.policy.rules_giving(&name).map(written).collect(),
            deny: context
                .policy
                .rules_withholding(&name)
                .map(written)
                .collect(),
            name: (!name.is_empty()).then(|| text::show(&name)),
            file: file.map(|file| text::escape_non_utf8(file.as_os_str()).into_owned()),
            count: secrets.len() as u64,
            hosts,
        }
    }

    fn cells(&self, context: &Context) -> [String; 3] {
        let allowed = self.allow.iter().map(|rule| format!("allow {rule}"));
        let denied = self.deny.iter().map(|rule| format!("deny {rule}"));
        let hosts = (!self.hosts.is_empty()).then(|| self.hosts.join(", "));
        let ways: Vec<_> = hosts.into_iter().chain(allowed).chain(denied).collect();
        let file = self.file.as_ref();
        [
            self.name
                .clone()
                .unwrap_or_else(|| format!("({})", text::counted(self.count, "secret"))),
            file.map_or("environment".into(), |file| {
                short(file.as_ref(), &context.workspace)
            }),
            match ways.is_empty() {
                true => "only what you approve".into(),
                false => text::escape(&ways.join("; ")).into_owned(),
            },
        ]
    }
}

fn print_table(out: &mut Output, rows: &[Row], context: &Context) -> std::io::Result<()> {
    let head = ["NAME", "IN", "GOES TO"].map(String::from);
    let rows = rows.iter().map(|row| row.cells(context));
    let lines: Vec<_> = [head].into_iter().chain(rows).collect();
    let [first, second] = [0, 1].map(|column| {
        let widths = lines.iter().map(|cells| cells[column].chars().count());
        widths.max().unwrap_or(0)
    });
    let mut style = out.colours.paint(Style::new().bold());
    for [name, place, ways] in lines {
        writeln!(
            out,
            "{style}{name:first$}  {place:second$}  {ways}{style:#}"
        )?;
        style = Style::new();
    }
    Ok(())
}

/// For `guard check --secret`: whether `program` gets the real value of the secret `name`.
pub fn verdict(context: &Context, name: &str, program: &Program) -> Verdict {
    let policy = &context.policy;
    let said =
        |entry: &Entry, verb| format!("the rule {} {verb} it ({})", entry.rule, entry.origin());
    let hosts = context.secrets.hosts_of(name);
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let rules = (
        policy.rule_withholding(name, program),
        policy.rule_giving(name, program),
    );
    let (decision, by, reason) = match rules {
        (Some(entry), _) => (Decision::Deny, By::Rule, said(entry, "forbids")),
        (_, Some(entry)) => (Decision::Allow, By::Rule, said(entry, "allows")),
        _ if hosts.is_empty() => {
            let reason =
                "it gets a stand-in, unless it is an approved command that needs the value";
            (Decision::Deny, By::Guard, reason.into())
        }
        _ => {
            let reason = format!("it gets a stand-in, which works for {}", hosts.join(", "));
            (Decision::Deny, By::Guard, reason)
        }
    };
    Verdict {
        decision,
        by,
        reason,
        ..Verdict::default()
    }
}
