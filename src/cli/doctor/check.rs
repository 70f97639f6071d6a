//! One line of the result of `guard doctor`.

use std::io::Write;

use anstyle::AnsiColor;
use serde::Serialize;

use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Guard works, at a cost.
    Limited,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    name: &'static str,
    pub status: Status,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<&'static str>,
}

impl Check {
    pub fn ok(name: &'static str, detail: impl ToString) -> Self {
        Self {
            name,
            status: Status::Ok,
            detail: detail.to_string(),
            cost: None,
            fix: None,
        }
    }

    pub fn limited(
        name: &'static str,
        detail: impl ToString,
        cost: &'static str,
        fix: &'static str,
    ) -> Self {
        Self {
            status: Status::Limited,
            cost: Some(cost),
            fix: Some(fix),
            ..Self::ok(name, detail)
        }
    }

    pub fn failed(
        name: &'static str,
        detail: impl ToString,
        cost: &'static str,
        fix: &'static str,
    ) -> Self {
        Self {
            status: Status::Failed,
            ..Self::limited(name, detail, cost, fix)
        }
    }

    pub fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        let (word, colour) = match self.status {
            Status::Ok => ("ok", AnsiColor::Green),
            Status::Limited => ("limited", AnsiColor::Yellow),
            Status::Failed => ("failed", AnsiColor::Red),
        };
        let style = colour.on_default();
        writeln!(
            out,
            "{style}{word:8}{style:#}{:13}{}",
            self.name,
            text::show(&self.detail)
        )?;
        for (label, advice) in [("cost", self.cost), ("fix", self.fix)] {
            advice.map_or(Ok(()), |advice| writeln!(out, "{:21}{label}: {advice}", ""))?;
        }
        Ok(())
    }
}
