//! A run's summary for other readers: `--report` files and a CI's own outputs.

use std::path::Path;
use std::process::ExitStatus;

use crate::audit::{Run, Summary};
use crate::scene::Scene;

// SKELETON: the whole file.

pub struct Reports;

impl Reports {
    /// Before the agent starts: refuses a `--report` path that could not be written, and protects it.
    pub fn prepare(_path: Option<&Path>, _scene: &Scene) -> anyhow::Result<Self> {
        Ok(Self)
    }

    /// After everything has ended.
    pub fn write(
        &self,
        _run: &Run,
        _summary: &Summary,
        _status: ExitStatus,
        _files_changed: usize,
    ) -> anyhow::Result<()> {
        Ok(())
    }
}
