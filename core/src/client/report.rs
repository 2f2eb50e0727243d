//! The state of one execution.

use sea_query::{ExprTrait, Order, Query};
use serde::Serialize;

use super::Client;
use crate::inspect::{Problem, Stretches, Timing, Waiting};
use crate::job::Doubt;
use crate::state::{ExecutionId, ExecutionStatus, StepStatus};
use crate::store::build::col;
use crate::store::contract::Executions;
use crate::store::rows::{ExecutionRow, PartitionRow, StepRow, Totals};
use crate::store::{Store, generation_of, in_doubt};
use crate::{Error, Result};

const DOUBTS: u64 = 1_000;

/// An execution with its steps. The steps belong to the instance, so an execution that has been
/// restarted shows them as they are now.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The execution.
    #[serde(flatten)]
    pub execution: ExecutionRow,
    /// Its steps, in order.
    pub steps: Vec<StepReport>,
    /// What holds a live execution up. Empty if nothing does.
    pub waiting: Vec<Waiting>,
    /// Why it is stuck or has not completed, in words, and the commands that mend it.
    pub problems: Vec<Problem>,
    /// The last execution of its instance, if this one has not completed and is not the last.
    pub followed_by: Option<ExecutionId>,
    /// The database's clock when the report was made.
    pub now: i64,
}

/// A step with the totals of its partitions.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The step.
    #[serde(flatten)]
    pub row: StepRow,
    /// Its partitions and items, counted.
    #[serde(flatten)]
    pub totals: Totals,
    /// How far it has come, from 0 to 1.
    pub progress: f64,
    /// Where its time went, its rate, and the time left.
    #[serde(flatten)]
    pub timing: Timing,
    /// What is in doubt: the first 1,000, if there are more.
    pub doubts: Vec<Doubt>,
}

impl Report {
    /// The step with this name.
    pub fn step(&self, name: &str) -> Option<&StepReport> {
        self.steps.iter().find(|step| step.row.name == name)
    }
}

impl Client {
    /// The state of an execution, with the diagnosis of whatever holds it up.
    pub async fn report(&self, execution: ExecutionId) -> Result<Report> {
        let mut store = self.database.store().await?;
        let execution = store.execution(execution).await?;
        let rows = store.steps(&execution).await?;
        let now = store.clock_unless_purged(execution.id).await?;
        let tries = match execution.ordinal == 1 && execution.status == ExecutionStatus::Completed {
            true => vec![execution.clone()],
            false => store.find("executions", generation_of(&execution)).await?,
        };
        let stretches = store.stretches(&tries).await?;
        let mut steps = Vec::new();
        for row in rows {
            steps.push(store.step_report(row, &stretches, now).await?);
        }
        let waiting = store.waiting(&execution, &steps).await?;
        let followed_by = match execution.status {
            ExecutionStatus::Failed | ExecutionStatus::Stopped | ExecutionStatus::Abandoned => {
                store.successor(&execution).await?
            }
            _ => None,
        };
        let mut report =
            Report { execution, steps, waiting, problems: Vec::new(), followed_by, now };
        report.problems = store.problems(&report, tries.len()).await?;
        Ok(report)
    }
}

impl Store<'_> {
    /// The database's clock, in milliseconds since 1970.
    pub async fn clock(&mut self) -> Result<i64> {
        // Not every database can select from nothing.
        let select = Query::select().expr(self.now()).from(self.table("migrations")).take();
        Ok(self.rows(select).await?.scalar()?)
    }

    /// A purge deletes an execution before its steps, so if it is still there, they all were.
    async fn clock_unless_purged(&mut self, execution: ExecutionId) -> Result<i64> {
        let mut select = Query::select();
        select.expr(self.now()).from(self.table("executions")).and_where(col("id").eq(execution));
        self.rows(select).await?.scalars()?.pop().ok_or(Error::UnknownExecution(execution))
    }

    async fn step_report(
        &mut self,
        row: StepRow,
        stretches: &Stretches<'_>,
        now: i64,
    ) -> Result<StepReport> {
        let totals = match (row.status, row.partition_count) {
            (_, None) => Totals::default(),
            (StepStatus::Completed, _) => Totals {
                completed: row.completed_count,
                read: row.read_count,
                written: row.write_count,
                filtered: row.filter_count,
                skipped: row.skip_count,
                ..Totals::default()
            },
            _ => self.totals(row.id).await?,
        };
        let whole = f64::from(Ord::max(row.partition_count.unwrap_or(0), 1))
            * f64::from(PartitionRow::WHOLE);
        let progress = if row.status.is_done() { 1.0 } else { totals.progress as f64 / whole };
        let mut doubts = Vec::new();
        if totals.in_doubt > 0 {
            let mut select = self.select::<PartitionRow>("partitions");
            select.and_where(in_doubt(row.id)).order_by("id", Order::Asc).limit(DOUBTS);
            doubts.extend(self.fetch::<PartitionRow>(select).await?.iter().map(Doubt::from));
        }
        let timing = stretches.timing(&row, &totals, progress, now);
        Ok(StepReport { row, totals, progress, timing, doubts })
    }
}
