//! What a master writes to a step, inside its guarded transaction.

use std::ops::Range;

use sea_query::{Expr, ExprTrait, Func, Order, UpdateStatement};

use super::build::{among, col, flag, is, live_partitions, nullable, partitions_of, raise};
use super::claims::{fenced, released};
use super::contract::{Aggregate, Executions, Master, Revision, Split};
use super::launch::vanished;
use super::restart::generation_of;
use super::rows::{ExecutionRow, PartitionRow, StepRow, Totals, node_list, row};
use super::{NewEvent, Store};
use crate::sql::{Cell, ColumnKind};
use crate::state::{ExecutionStatus, PartitionStatus, Status, StepId, StepStatus};
use crate::{Error, Result, limits};

/// Partitions are written this many at a time, to bound the memory of a large split.
const LOAD_ROWS: usize = 20_000;

row! {
    /// What a master needs to know while a step runs.
    pub(crate) struct Glance {
        status: ExecutionStatus,
        epoch: i64,
        has_live_partitions: bool,
    }
}

impl Store<'_> {
    /// Whether the step has a live partition, as a column.
    fn live_flag(&self, step: StepId) -> Expr {
        flag(self.has_live(live_partitions(step, among(PartitionStatus::LIVE))))
    }

    pub(crate) async fn glance(&mut self, master: &Master, step: StepId) -> Result<Glance> {
        let mut select = sea_query::Query::select();
        select
            .columns(["status", "epoch"])
            .expr(self.live_flag(step))
            .from(self.table("executions"));
        let found = self.fetch::<Glance>(select.and_where(col("id").eq(master.execution)).take());
        let leads = |glance: &Glance| glance.epoch == master.epoch && glance.status.is_live();
        found.await?.pop().filter(leads).ok_or(Error::Deposed(master.execution))
    }

    pub(crate) async fn has_live_partitions(&mut self, step: StepId) -> Result<bool> {
        let mut select = sea_query::Query::select();
        select.expr(self.live_flag(step)).from(self.table("steps")).and_where(col("id").eq(step));
        Ok(self.rows(select).await?.rows.first().map_or(Ok(false), |row| row.get(0))?)
    }

    pub(crate) async fn step(&mut self, step: StepId) -> Result<StepRow> {
        self.find("steps", col("id").eq(step)).await?.pop().ok_or_else(vanished)
    }

    /// The steps at these places in the execution's job.
    pub(crate) async fn steps_among(
        &mut self,
        execution: &ExecutionRow,
        places: Range<usize>,
    ) -> Result<Vec<StepRow>> {
        let among = col("seq").gte(places.start as u64).and(col("seq").lt(places.end as u64));
        self.find("steps", generation_of(execution).and(among)).await
    }

    /// The outputs of the completed partitions from the one numbered `first`, with their numbers.
    pub(crate) async fn outputs(
        &mut self,
        step: StepId,
        first: u32,
        limit: u64,
    ) -> Result<Vec<PartitionOutput>> {
        let mut select = self.select::<PartitionOutput>("partitions");
        select.and_where(col("id").between(step.partition(first), step.partition_bounds().1));
        select.and_where(is(PartitionStatus::Completed)).order_by("id", Order::Asc).limit(limit);
        self.fetch(select).await
    }

    /// Moves a step that has not been started in this execution.
    fn moving_unstarted(&self, master: &Master, step: StepId, to: StepStatus) -> UpdateStatement {
        let unstarted = col("id").eq(step).and(among([StepStatus::Pending, StepStatus::Splitting]));
        let mut update = self.moving("steps", unstarted, to);
        match to.is_live() {
            true => update.value("started_at", Func::coalesce([col("started_at"), self.now()])),
            false => update.value("ended_at", self.now()),
        };
        update.value("execution_id", master.execution).take()
    }

    pub(super) async fn write_mark(
        &mut self,
        master: &Master,
        step: StepId,
        status: StepStatus,
        error: Option<&str>,
    ) -> Result<bool> {
        let mut update = self.moving_unstarted(master, step, status);
        update.value("error", nullable(error));
        let marked = status != StepStatus::Started && self.update(update).await?;
        if marked && !status.is_live() {
            self.record_step_end(master, step, status).await?;
        }
        Ok(marked)
    }

    pub(super) async fn write_split(
        &mut self,
        master: &Master,
        step: StepId,
        split: &Split,
    ) -> Result<bool> {
        let mut start = self.moving_unstarted(master, step, StepStatus::Started);
        start.and_where(col("partition_count").is_null()).values([
            ("partition_count", (split.partitions.len() as u64).into()),
            ("split_at", self.now()),
            ("confined_to", nullable(split.confined_to.as_deref().map(node_list))),
        ]);
        if !self.update(start).await? {
            return Ok(false);
        }
        let columns = [
            ("id", ColumnKind::BIGINT),
            ("step_id", ColumnKind::BIGINT),
            ("seq", ColumnKind::BIGINT),
            ("node_id", ColumnKind::BIGINT),
            ("transferable", ColumnKind::BIGINT),
            ("status", ColumnKind::TEXT),
            ("name", ColumnKind::TEXT),
            ("input", ColumnKind::TEXT),
        ];
        let mut numbered = (0u32..).zip(&split.partitions).peekable();
        while numbered.peek().is_some() {
            let mut cells = Vec::new();
            for (seq, partition) in numbered.by_ref().take(LOAD_ROWS) {
                cells.extend([
                    Cell::Int(step.partition(seq).0),
                    Cell::Int(step.0),
                    Cell::Int(seq.into()),
                    partition.node.map_or(Cell::Null, |node| Cell::Int(node.0)),
                    Cell::Int(partition.transferable.into()),
                    Cell::Text(PartitionStatus::Pending.as_str()),
                    partition.name.as_deref().map_or(Cell::Null, Cell::Text),
                    partition.input.as_deref().map_or(Cell::Null, Cell::Text),
                ]);
            }
            self.load("partitions", &columns, &cells).await?;
        }
        Ok(true)
    }

    pub(super) async fn write_resumption(
        &mut self,
        master: &Master,
        step: StepId,
        revised: &[Revision],
    ) -> Result<bool> {
        let mut start = self.moving_unstarted(master, step, StepStatus::Started);
        if !self.update(start.and_where(col("partition_count").is_not_null()).take()).await? {
            return Ok(false);
        }
        for revision in revised {
            let mut update = self.updating("partitions", fenced(revision.fence));
            update.value("input", revision.input.as_str()).values([raise("version")]);
            update.value("checkpoint", nullable(revision.checkpoint.as_deref()));
            if revision.reopens {
                update.values(released()).value("ended_at", Expr::null());
            }
            if !self.update(update).await? {
                return Err(Error::Fenced);
            }
        }
        // These are the partitions that a reconcile hook has resolved since the restart.
        self.reopen_partitions(step).await?;
        Ok(true)
    }

    pub(super) async fn write_step_end(
        &mut self,
        master: &Master,
        step: StepId,
        aggregate: Option<&Aggregate>,
    ) -> Result<Option<StepStatus>> {
        let row = self.step(step).await?;
        let totals = self.totals(step).await?;
        if row.status != StepStatus::Started || totals.pending + totals.claimed > 0 {
            return Ok(None);
        }
        let expected = row.partition_count.unwrap_or(0);
        let (status, output, error) = if totals.failed > 0 {
            (StepStatus::Failed, None, Some(self.first_failure(step, expected, &totals).await?))
        } else if totals.stopped > 0 {
            (StepStatus::Stopped, None, None)
        } else if totals.completed != expected {
            let found = totals.completed;
            let error = format!("it was split in {expected} partitions, and {found} are there");
            (StepStatus::Failed, None, Some(error))
        } else {
            match aggregate {
                Some(Ok(output)) => (StepStatus::Completed, output.as_deref(), None),
                Some(Err(error)) => (StepStatus::Failed, None, Some(error.clone())),
                None => (StepStatus::Stopped, None, None),
            }
        };
        let mut end = self.moving("steps", col("id").eq(step), status);
        end.values([
            ("ended_at", self.now()),
            ("completed_count", totals.completed.into()),
            ("read_count", totals.read.into()),
            ("write_count", totals.written.into()),
            ("filter_count", totals.filtered.into()),
            ("error", nullable(error.as_deref().map(limits::message))),
            ("output", nullable(output)),
        ]);
        self.update(end).await?;
        self.record_step_end(master, step, status).await?;
        Ok(Some(status))
    }

    async fn first_failure(&mut self, step: StepId, of: u32, totals: &Totals) -> Result<String> {
        let mut failed: Expr = partitions_of(step).and(is(PartitionStatus::Failed));
        if totals.in_doubt > 0 {
            failed = failed.and(col("intent").is_not_null());
        }
        let mut select = self.select::<PartitionRow>("partitions");
        select.and_where(failed).order_by("id", Order::Asc).limit(1);
        let first: PartitionRow = self.fetch(select).await?.pop().ok_or_else(vanished)?;
        let doubt = if first.is_in_doubt() { "in doubt: " } else { "" };
        let error = format!("{doubt}{}", first.error.as_deref().unwrap_or("it failed"));
        Ok(match (of, totals.failed) {
            (1, _) => error,
            (_, 1) => format!("partition {}: {error}", first.key()),
            (_, failed) => {
                format!("{failed} partitions failed; partition {}: {error}", first.key())
            }
        })
    }

    async fn record_step_end(
        &mut self,
        master: &Master,
        step: StepId,
        to: StepStatus,
    ) -> Result<()> {
        self.record(NewEvent::of_master("step_ended", master).step(step).detail(to.as_str())).await
    }
}

row! {
    pub(crate) struct PartitionOutput {
        seq: u32,
        output: Option<String>,
    }
}
