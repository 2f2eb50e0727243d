//! Fitting an instance's stored steps to the definition that is about to run them.

use sea_query::{Expr, ExprTrait};

use super::Store;
use super::build::{among, col, is, is_in_doubt, literal, number, partitions_of, raise};
use super::contract::Executions;
use super::rows::{ExecutionRow, StepRow};
use crate::job::Manifest;
use crate::state::{InstanceId, PartitionStatus, StepId, StepStatus};
use crate::{Error, Result};

impl Store<'_> {
    /// Adds the steps of the manifest that are not among `kept`, and renumbers those that are.
    pub(super) async fn add_steps(
        &mut self,
        instance: InstanceId,
        generation: u32,
        manifest: &Manifest,
        kept: &[&StepRow],
    ) -> Result<()> {
        for (seq, step) in (0u32..).zip(&manifest.steps) {
            if let Some(row) = kept.iter().find(|row| row.name == step.name) {
                if row.seq != seq {
                    let mut renumber = self.updating("steps", col("id").eq(row.id));
                    self.update(renumber.value("seq", seq).take()).await?;
                }
                continue;
            }
            let values = vec![
                ("instance_id", instance.into()),
                ("generation", generation.into()),
                ("name", step.name.as_str().into()),
                ("seq", seq.into()),
                ("signature", step.signature.as_str().into()),
                ("status", literal(StepStatus::Pending)),
            ];
            self.insert("steps", values).await?;
        }
        Ok(())
    }

    /// Fails if one of the steps that `applies` to is in doubt (P4).
    pub(super) async fn refuse_doubts(
        &mut self,
        last: &ExecutionRow,
        applies: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for step in self.steps(last).await? {
            if step.status.is_done() || !applies(&step.name) {
                continue;
            }
            let partitions = self.count("partitions", in_doubt(step.id)).await?;
            if partitions > 0 {
                let (job, execution) = (last.job.clone(), last.id);
                return Err(Error::InDoubt { job, execution, step: step.name, partitions });
            }
        }
        Ok(())
    }

    /// Refuses a restart that is not safe, and otherwise returns unfinished work to PENDING.
    pub(super) async fn prepare_restart(
        &mut self,
        last: &ExecutionRow,
        manifest: &Manifest,
    ) -> Result<()> {
        self.refuse_doubts(last, |name| manifest.step(name).is_none_or(|step| !step.reconciles))
            .await?;
        self.check_restart_limit(last, manifest).await?;
        let steps = self.steps(last).await?;
        let mut kept = Vec::new();
        for row in &steps {
            let has_progress = row.status == StepStatus::Completed
                || self.any("partitions", with_progress(row.id)).await?;
            if has_progress && let Some(why) = obstacle(row, &steps, manifest) {
                return Err(Error::Refused(format!(
                    "job {}, execution {}: step {} has committed work, but {why}. Restart it with \
                     the earlier definition, or use `--again` to run the job afresh",
                    last.job, last.id, row.name
                )));
            }
            let is_same = manifest.step(&row.name).is_some_and(|s| s.signature == row.signature);
            if is_same || row.status == StepStatus::Completed {
                self.reopen(row).await?;
                kept.push(row);
            } else {
                self.delete("partitions", partitions_of(row.id)).await?;
                self.delete("steps", col("id").eq(row.id)).await?;
            }
        }
        self.add_steps(last.instance_id, last.generation, manifest, &kept).await
    }

    async fn check_restart_limit(&mut self, last: &ExecutionRow, job: &Manifest) -> Result<()> {
        let Some(limit) = job.restart_limit else { return Ok(()) };
        let tries = self.count("executions", generation_of(last)).await?;
        if tries <= limit.into() {
            return Ok(());
        }
        let why = match limit {
            0 => "it is not restartable".to_owned(),
            _ => format!("it has used up its {limit} restart(s)"),
        };
        Err(Error::Refused(format!(
            "job {}, execution {}: {why}; use `--again` to run it afresh",
            last.job, last.id
        )))
    }

    async fn reopen(&mut self, step: &StepRow) -> Result<()> {
        if step.status.is_done() {
            return Ok(());
        }
        let mut update = self.moving("steps", col("id").eq(step.id), StepStatus::Pending);
        self.update(update.value("error", Expr::null()).value("ended_at", Expr::null()).take())
            .await?;
        self.reopen_partitions(step.id).await
    }

    /// Returns failed and stopped partitions to PENDING, unless they are in doubt.
    pub(super) async fn reopen_partitions(&mut self, step: StepId) -> Result<()> {
        let unfinished = partitions_of(step)
            .and(among([PartitionStatus::Failed, PartitionStatus::Stopped]))
            .and(col("intent").is_null());
        let mut update = self.moving("partitions", unfinished, PartitionStatus::Pending);
        update.values(["node_id", "error", "ended_at"].map(|column| (column, Expr::null())));
        update.values([("drops", number(0)), raise("version")]);
        self.update(update).await.map(drop)
    }
}

/// Why a step that has committed work cannot go on under the new definition, if it cannot.
fn obstacle(row: &StepRow, stored: &[StepRow], manifest: &Manifest) -> Option<String> {
    let unfinished = row.status != StepStatus::Completed;
    let Some(step) = manifest.step(&row.name) else {
        return unfinished.then(|| "the new definition leaves it out, half done".to_owned());
    };
    if unfinished && step.signature != row.signature {
        return Some("the way that it is split, read or declared has changed".to_owned());
    }
    let is_done = |name: &&String| stored.iter().any(|s| s.name == **name && s.status.is_done());
    let missed = step.after.iter().find(|name| !is_done(name))?;
    Some(format!("it would now come after step {missed}, which has not run"))
}

/// The executions or steps of the same generation of an instance.
pub(crate) fn generation_of(execution: &ExecutionRow) -> Expr {
    col("instance_id").eq(execution.instance_id).and(col("generation").eq(execution.generation))
}

pub(crate) fn in_doubt(step: StepId) -> Expr {
    partitions_of(step).and(is_in_doubt())
}

fn with_progress(step: StepId) -> Expr {
    let stored = col("checkpoint").is_not_null().or(col("intent").is_not_null());
    partitions_of(step).and(is(PartitionStatus::Completed).or(stored))
}
