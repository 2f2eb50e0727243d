//! Lists of executions, partitions, skipped records and jobs.

use std::time::Duration;

use sea_query::{ExprTrait, Order};
use serde::Serialize;

use super::{Listing, Paging, ago};
use crate::state::{ExecutionId, ExecutionStatus, NodeId, PartitionStatus, StepId};
use crate::store::build::{col, is, partitions_of};
use crate::store::contract::{Executions, Membership};
use crate::store::rows::{ExecutionRow, PartitionRow, StepRow, row};
use crate::{Client, Error, Result, limits};

/// Which executions to list. The default is all.
#[derive(Debug, Clone, Default)]
pub struct ExecutionFilter {
    /// Only those of this job.
    pub job: Option<String>,
    /// Only those with one of these statuses, unless it is empty.
    pub statuses: Vec<ExecutionStatus>,
    /// Only those launched no longer ago than this.
    pub since: Option<Duration>,
    /// Leaves out those that a restart or a fresh run has followed.
    pub latest: bool,
}

/// Which partitions to list. The default is all.
#[derive(Debug, Clone, Default)]
pub struct PartitionFilter {
    /// Only those with one of these statuses, unless it is empty.
    pub statuses: Vec<PartitionStatus>,
    /// Only those that are placed on, run on or last ran on this node.
    pub node: Option<NodeId>,
    /// Only those that were claimed more than once.
    pub retried: bool,
}

/// A partition, with the name of its node.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PartitionReport {
    /// Its step's name.
    pub step: String,
    /// The partition.
    #[serde(flatten)]
    pub row: PartitionRow,
    /// The name of its node, even if that node is gone.
    pub node: Option<String>,
}

/// A record that a step skipped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SkippedRecord {
    #[serde(skip)]
    id: i64,
    /// The step's name.
    pub step: String,
    /// The partition's number.
    pub partition: u32,
    /// `read`, `process` or `write`.
    pub phase: String,
    /// Where it is, such as `statement.csv line 12`.
    pub position: String,
    /// Its error.
    pub reason: String,
}

/// A version of a job that some node has published.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PublishedJob {
    /// The job's name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// When a node last started with it.
    pub published_at: i64,
    /// The nodes that have it now.
    pub nodes: Vec<NodeId>,
}

row! {
    struct SkipRow {
        id: i64,
        step_id: StepId,
        partition_seq: u32,
        phase: String,
        // Oracle stores empty text as NULL.
        place: Option<String>,
        reason: Option<String>,
    }
}

row! {
    pub(super) struct JobRow {
        name: String,
        job_key: String,
        version: String,
        published_at: i64,
    }
}

impl Client {
    /// Executions, newest first.
    pub async fn executions(
        &self,
        filter: &ExecutionFilter,
        paging: Paging,
    ) -> Result<Listing<ExecutionRow>> {
        filter.job.iter().try_for_each(|job| limits::check_name("the job name", job))?;
        let mut store = self.database().store().await?;
        let now = store.clock().await?;
        let is_last = store.own_instance().and(
            store
                .column_of("instances", "last_ordinal")
                .eq(store.column_of("executions", "ordinal")),
        );
        let select = store
            .select::<ExecutionRow>("executions")
            .and_where_option(paging.after.map(|id| col("id").lt(id)))
            .and_where_option(filter.job.as_ref().map(|job| col("job").eq(job)))
            .and_where_option(among_any(&filter.statuses))
            .and_where_option(filter.since.map(|age| col("created_at").gte(ago(now, age))))
            .and_where_option(filter.latest.then(|| store.exists("instances", is_last)))
            .order_by("id", Order::Desc)
            .limit(paging.rows_to_fetch())
            .take();
        Ok(paging.cut(store.fetch(select).await?, now, |row: &ExecutionRow| row.id.0))
    }

    /// The partitions of an execution's steps, or of one of them, in order.
    pub async fn partitions(
        &self,
        execution: ExecutionId,
        step: Option<&str>,
        filter: &PartitionFilter,
        paging: Paging,
    ) -> Result<Listing<PartitionReport>> {
        let steps = self.steps_named(execution, step).await?;
        let mut store = self.database().store().await?;
        let mut after = paging.after;
        let is_behind = |step: &&StepRow| {
            let (first, last) = step.id.partition_bounds();
            paging.after.is_some_and(|id| !(first.0..=last.0).contains(&id))
        };
        let mut found: Vec<(&String, PartitionRow)> = Vec::new();
        for step in steps.iter().skip_while(is_behind) {
            let room = paging.rows_to_fetch() - found.len() as u64;
            if room == 0 {
                break;
            }
            let select = store
                .select::<PartitionRow>("partitions")
                .and_where(partitions_of(step.id))
                .and_where_option(after.take().map(|id| col("id").gt(id)))
                .and_where_option(among_any(&filter.statuses))
                .and_where_option(filter.node.map(|node| col("node_id").eq(node)))
                .and_where_option(filter.retried.then(|| col("attempt").gt(1)))
                .order_by("id", Order::Asc)
                .limit(room)
                .take();
            found.extend(store.fetch(select).await?.into_iter().map(|row| (&step.name, row)));
        }
        let nodes = found.iter().filter_map(|(_, row)| row.node_id).collect();
        let names = store.node_names(nodes).await?;
        let named = found.into_iter().map(|(step, row)| PartitionReport {
            step: step.clone(),
            node: row.node_id.and_then(|node| names.get(&node).cloned()),
            row,
        });
        Ok(paging.cut(named.collect(), store.clock().await?, |report| report.row.id.0))
    }

    /// The records that an execution's steps, or one of them, have skipped, in the order of the
    /// input. Those skipped before a restart are among them.
    pub async fn skips(
        &self,
        execution: ExecutionId,
        step: Option<&str>,
        paging: Paging,
    ) -> Result<Listing<SkippedRecord>> {
        let steps = self.steps_named(execution, step).await?;
        let mut store = self.database().store().await?;
        let mut last: Option<SkipRow> = None;
        if let Some(id) = paging.after {
            last = store.find("skips", col("id").eq(id)).await?.pop();
        }
        let is_behind = |step: &&StepRow| {
            paging.after.is_some() && last.as_ref().is_none_or(|last| last.step_id != step.id)
        };
        // Each range is one stretch of the index, so a late page costs no more than the first.
        let mut ranges = Vec::new();
        for step in steps.iter().skip_while(is_behind).filter(|step| step.skip_count > 0) {
            let (of_step, seq) = (col("step_id").eq(step.id), col("partition_seq"));
            match last.as_ref().filter(|last| last.step_id == step.id) {
                None => ranges.push((step, of_step)),
                Some(last) => {
                    let rest = seq.clone().eq(last.partition_seq).and(col("id").gt(last.id));
                    ranges.push((step, of_step.clone().and(rest)));
                    ranges.push((step, of_step.and(seq.gt(last.partition_seq))));
                }
            }
        }
        let mut records = Vec::new();
        for (step, range) in ranges {
            let room = paging.rows_to_fetch() - records.len() as u64;
            if room == 0 {
                break;
            }
            let mut select = store.select::<SkipRow>("skips");
            select.order_by_columns([("partition_seq", Order::Asc), ("id", Order::Asc)]);
            let rows = store.fetch::<SkipRow>(select.and_where(range).limit(room).take()).await?;
            records.extend(rows.into_iter().map(|row| SkippedRecord {
                id: row.id,
                step: step.name.clone(),
                partition: row.partition_seq,
                phase: row.phase,
                position: row.place.unwrap_or_default(),
                reason: row.reason.unwrap_or_default(),
            }));
        }
        Ok(paging.cut(records, store.clock().await?, |record| record.id))
    }

    /// The published jobs by name, each one's newest version first.
    pub async fn jobs(&self) -> Result<Vec<PublishedJob>> {
        let mut store = self.database().store().await?;
        let nodes = store.nodes().await?;
        let published = store.job_versions().await?.into_iter().map(|job| PublishedJob {
            nodes: nodes.iter().filter(|node| node.has_job(&job.job_key)).map(|n| n.id).collect(),
            name: job.name,
            version: job.version,
            published_at: job.published_at,
        });
        Ok(published.collect())
    }

    /// The step with this name, or all of them.
    async fn steps_named(
        &self,
        execution: ExecutionId,
        name: Option<&str>,
    ) -> Result<Vec<StepRow>> {
        let mut store = self.database().store().await?;
        let execution = store.execution(execution).await?;
        let mut steps = store.steps(&execution).await?;
        let Some(name) = name else { return Ok(steps) };
        if let Some(at) = steps.iter().position(|step| step.name == name) {
            return Ok(vec![steps.swap_remove(at)]);
        }
        let known: Vec<&str> = steps.iter().map(|step| step.name.as_str()).collect();
        Err(Error::Invalid(format!(
            "job {}, execution {}, has no step {name:?}; its steps are {}",
            execution.job,
            execution.id,
            known.join(", ")
        )))
    }
}

fn among_any<S: crate::Status>(statuses: &[S]) -> Option<sea_query::Expr> {
    statuses.iter().copied().map(is).reduce(ExprTrait::or)
}

impl crate::store::Store<'_> {
    /// Joins `instances` to an outer `executions`.
    pub(super) fn own_instance(&self) -> sea_query::Expr {
        self.column_of("instances", "id").eq(self.column_of("executions", "instance_id"))
    }

    /// By name, each job's newest version first.
    pub(super) async fn job_versions(&mut self) -> Result<Vec<JobRow>> {
        let mut select = self.select::<JobRow>("jobs");
        select.order_by_columns([("name", Order::Asc), ("published_at", Order::Desc)]);
        self.fetch(select).await
    }
}
