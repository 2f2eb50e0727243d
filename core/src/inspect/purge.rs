//! Retention. Only executions that can never change again are deleted, each generation in one
//! statement. Whatever then belongs to no execution is swept up. So a purge takes no lock that a
//! launch or a job waits for, and the next one finishes a purge that was killed.

use std::collections::BTreeSet;
use std::time::Duration;

use sea_query::{Expr, ExprTrait, Order, Query};
use serde::Serialize;
use tokio::time::Instant;

use super::ago;
use crate::state::{ExecutionId, ExecutionStatus, InstanceId, NodeId, StepId};
use crate::store::build::{among, col, partitions_of};
use crate::store::contract::Membership;
use crate::store::rows::row;
use crate::store::{Store, within};
use crate::{Client, Result};

/// The most rows that one statement deletes.
const ROWS: u64 = 1_000;
/// The most executions or steps that one statement names.
const OWNERS: u64 = 100;
/// A node publishes its jobs a moment before it joins, and may be out of the cluster for a while.
const JOB_GRACE: Duration = HOUR;
const HOUR: Duration = Duration::from_secs(3600);
const FINAL: [ExecutionStatus; 2] = [ExecutionStatus::Completed, ExecutionStatus::Abandoned];

/// The rows that a purge deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Purged {
    pub executions: u64,
    pub steps: u64,
    pub partitions: u64,
    pub skips: u64,
    pub events: u64,
    pub job_versions: u64,
}

row! {
    struct Ended {
        id: ExecutionId,
        instance_id: InstanceId,
        generation: u32,
        status: ExecutionStatus,
    }
}

impl Ended {
    /// A final execution takes with it those that it restarted.
    fn doomed(&self) -> Expr {
        match FINAL.contains(&self.status) {
            true => {
                col("instance_id").eq(self.instance_id).and(col("generation").eq(self.generation))
            }
            false => col("id").eq(self.id),
        }
    }
}

impl Client {
    /// Deletes the history of executions that ended more than `older_than` ago, in small batches.
    ///
    /// An instance that is live, restartable or in doubt keeps all that it needs. One that
    /// completed keeps a single row, so that it still does not run again.
    pub async fn purge(&self, older_than: Duration) -> Result<Purged> {
        let now = self.database().store().await?.clock().await?;
        let cutoff = ago(now, older_than);
        let mut purged = Purged::default();
        purged.executions += self.purge_executions(cutoff).await?;
        self.purge_steps(&mut purged).await?;
        purged.events = self.purge_events().await? + self.purge_node_events(cutoff).await?;
        purged.job_versions = self.purge_jobs(ago(now, older_than.max(JOB_GRACE))).await?;
        Ok(purged)
    }

    /// Purges now and then, for ever. Any number of nodes may do so at once.
    pub async fn keep_purging(&self, older_than: Duration) {
        let pause = (older_than / 10).clamp(Duration::from_secs(1), HOUR);
        loop {
            // One that is cut off loses nothing, and one on a silent connection would never end.
            match within(Some(HOUR), self.purge(older_than)).await {
                Ok(purged) if purged == Purged::default() => {}
                Ok(purged) => tracing::info!(?purged, "purged old history"),
                Err(error) => tracing::warn!(%error, "a purge failed, and is tried again later"),
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn purge_executions(&self, cutoff: i64) -> Result<u64> {
        let (mut deleted, mut after) = (0, ExecutionId(0));
        loop {
            let mut store = self.database().store().await?;
            let [newest, own] =
                ["instances", "executions"].map(|it| store.column_of(it, "generation"));
            let later = store.own_instance().and(newest.gt(own));
            let select = store
                .select::<Ended>("executions")
                .and_where(col("id").gt(after).and(col("ended_at").lte(cutoff)))
                .and_where(among(FINAL).or(store.exists("instances", later)))
                .order_by("id", Order::Asc)
                .limit(OWNERS)
                .take();
            let batch: Vec<Ended> = store.fetch(select).await?;
            let doomed = batch.iter().map(Ended::doomed).reduce(ExprTrait::or);
            let Some((last, doomed)) = batch.last().zip(doomed) else { return Ok(deleted) };
            after = last.id;
            deleted += delete_gently(store, "executions", doomed).await?;
        }
    }

    /// A launch inserts its steps and its execution in one transaction, so a step that has no
    /// execution never gets one. Its own row goes last.
    async fn purge_steps(&self, purged: &mut Purged) -> Result<()> {
        let mut after = StepId(0);
        loop {
            let mut store = self.database().store().await?;
            let [instance, generation] = ["instance_id", "generation"]
                .map(|name| store.column_of("executions", name).eq(store.column_of("steps", name)));
            let is_kept = store.exists("executions", instance.and(generation));
            let orphans = col("id").gt(after).and(is_kept.not());
            let steps = store.first_ids("steps", orphans, OWNERS).await?;
            drop(store);
            let Some(last) = steps.last() else { return Ok(()) };
            after = StepId(*last);
            for step in steps.iter().copied().map(StepId) {
                purged.partitions += self.delete_all("partitions", partitions_of(step)).await?;
            }
            purged.skips += self.delete_all("skips", col("step_id").is_in(steps.clone())).await?;
            purged.steps += self.delete_all("steps", col("id").is_in(steps)).await?;
        }
    }

    async fn purge_events(&self) -> Result<u64> {
        let mut store = self.database().store().await?;
        let owner =
            store.column_of("executions", "id").eq(store.column_of("events", "execution_id"));
        let orphans =
            col("execution_id").is_not_null().and(store.exists("executions", owner).not());
        let executions = store.distinct_in_events("execution_id", orphans).await?;
        drop(store);
        let mut deleted = 0;
        for some in executions.chunks(OWNERS as usize) {
            deleted += self.delete_all("events", col("execution_id").is_in(some.to_vec())).await?;
        }
        Ok(deleted)
    }

    /// A node's events stay for as long as it does, or the history of an execution names it.
    async fn purge_node_events(&self, cutoff: i64) -> Result<u64> {
        let old = col("execution_id").is_null().and(col("created_at").lte(cutoff));
        let mut store = self.database().store().await?;
        let of_gone =
            col("node_id").is_not_null().and(store.node_exists("events", "node_id").not());
        let mut gone = store.distinct_in_events("node_id", old.clone().and(of_gone)).await?;
        if !gone.is_empty() {
            let named = col("execution_id").is_not_null().and(col("node_id").is_not_null());
            let named = BTreeSet::from_iter(store.distinct_in_events("node_id", named).await?);
            gone.retain(|node| !named.contains(node));
        }
        drop(store);
        let mut deleted =
            self.delete_all("events", old.clone().and(col("node_id").is_null())).await?;
        for some in gone.chunks(OWNERS as usize) {
            let theirs = col("node_id").is_in(some.iter().copied().map(NodeId));
            deleted += self.delete_all("events", old.clone().and(theirs)).await?;
        }
        Ok(deleted)
    }

    /// The newest version of a job stays, so that it can be launched while no node is up.
    async fn purge_jobs(&self, cutoff: i64) -> Result<u64> {
        let mut store = self.database().store().await?;
        let (versions, nodes) = (store.job_versions().await?, store.nodes().await?);
        let mut deleted = 0;
        for older in versions.chunk_by(|a, b| a.name == b.name).flat_map(|job| job.iter().skip(1)) {
            let this = col("job_key").eq(&older.job_key);
            let is_used = older.published_at > cutoff
                || nodes.iter().any(|node| node.has_job(&older.job_key))
                || store.any("executions", this.clone()).await?;
            if !is_used {
                deleted += store.delete("jobs", this.and(col("published_at").lte(cutoff))).await?;
            }
        }
        Ok(deleted)
    }

    async fn delete_all(&self, table: &str, filter: Expr) -> Result<u64> {
        let mut deleted = 0;
        loop {
            let mut store = self.database().store().await?;
            let mut select = Query::select();
            select.column("id").from(store.table(table)).and_where(filter.clone()).limit(ROWS);
            let ids: Vec<i64> = store.rows(select).await?.scalars()?;
            if !ids.is_empty() {
                deleted +=
                    delete_gently(store, table, self.database().dialect().id_in(&ids)).await?;
            }
            if (ids.len() as u64) < ROWS {
                return Ok(deleted);
            }
        }
    }
}

/// Gives the connection back, and rests for as long as the delete took, so that jobs get their turn.
async fn delete_gently(mut store: Store<'_>, table: &str, filter: Expr) -> Result<u64> {
    let began = Instant::now();
    let deleted = store.delete(table, filter).await?;
    drop(store);
    tokio::time::sleep(began.elapsed()).await;
    Ok(deleted)
}

impl Store<'_> {
    async fn first_ids(&mut self, table: &str, filter: Expr, limit: u64) -> Result<Vec<i64>> {
        let mut select = Query::select();
        select.column("id").from(self.table(table)).and_where(filter);
        Ok(self.rows(select.order_by("id", Order::Asc).limit(limit).take()).await?.scalars()?)
    }

    async fn distinct_in_events(&mut self, column: &'static str, filter: Expr) -> Result<Vec<i64>> {
        let mut select = Query::select();
        select.distinct().column(column).from(self.table("events")).and_where(filter);
        Ok(self.rows(select).await?.scalars()?)
    }
}
