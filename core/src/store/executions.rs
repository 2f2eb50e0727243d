//! The statements of [`Executions`].

use async_trait::async_trait;
use sea_query::{Expr, ExprTrait, Func, Order, Query};

use super::build::{among, col, flag, is_in_doubt, literal, nullable, partitions_of, raise};
use super::claims::fenced;
use super::contract::{Checkpoint, Executions, Intent, Launch, Launched, Master, Resolution};
use super::restart::{generation_of, in_doubt};
use super::rows::{ExecutionRow, PartitionRow, Sighting, StepRow, Totals, row};
use super::{NewEvent, Store};
use crate::sql::{Access, Pick};
use crate::state::{ExecutionId, ExecutionStatus, NodeId, PartitionStatus, StepId, StepStatus};
use crate::{Error, Result, limits};

row! {
    struct StatusTotals {
        status: PartitionStatus,
        partitions: u32,
        intents: u32,
        read: u64,
        written: u64,
        filtered: u64,
        skipped: u64,
        progress: u64,
    }
}

#[async_trait]
impl Executions for Store<'_> {
    async fn launch(&mut self, launch: &Launch<'_>) -> Result<(ExecutionId, Launched)> {
        self.begin(Access::Write).await?;
        let result = self.launch_within(launch).await;
        self.conclude(result).await
    }

    async fn request_stop(&mut self, execution: ExecutionId, actor: &str) -> Result<bool> {
        self.begin(Access::Write).await?;
        let stop = self.moving("executions", col("id").eq(execution), ExecutionStatus::Stopping);
        let requested = self.update(stop).await?;
        if requested {
            self.record(NewEvent::by("stop_requested", execution, actor)).await?;
        }
        self.conclude(Ok(requested)).await
    }

    async fn abandon(&mut self, execution: ExecutionId, actor: &str) -> Result<()> {
        let instance = self.execution(execution).await?.instance_id;
        self.begin(Access::Write).await?;
        let result = async {
            let instance = self.lock_instance(col("id").eq(instance)).await?;
            let row = self.execution(execution).await?;
            let refuse =
                |why| Err(Error::Refused(format!("job {}, execution {execution}: {why}", row.job)));
            if instance.is_none_or(|instance| instance.last_ordinal != row.ordinal) {
                return refuse("a later execution has followed it; abandon that one".to_owned());
            }
            self.refuse_doubts(&row, |_| true).await?;
            let this = col("id").eq(execution);
            if !self.update(self.moving("executions", this, ExecutionStatus::Abandoned)).await? {
                return refuse(match row.status.is_live() {
                    true => format!(
                        "it is {}, and must have stopped first; see `rowcall status {execution}`",
                        row.status
                    ),
                    false => format!("it is {}, so there is nothing to give up", row.status),
                });
            }
            self.record(NewEvent::by("abandoned", execution, actor)).await
        };
        let result = result.await;
        self.conclude(result).await
    }

    async fn resolve(
        &mut self,
        execution: ExecutionId,
        step: StepId,
        seen: &PartitionRow,
        resolution: &Resolution,
        actor: &str,
    ) -> Result<bool> {
        let mut update = self.updating("partitions", fenced(seen.into()).and(in_doubt(step)));
        update.values([("intent", Expr::null()), raise("version")]);
        let stored = seen.checkpoint.as_deref().and_then(|json| serde_json::from_str(json).ok());
        if *resolution == Resolution::Retry
            && stored.is_some_and(|it: Checkpoint| it.supplied.is_some())
        {
            return Err(Error::Refused(format!(
                "execution {execution}, partition {}: it was resolved as done, and lacks only an \
                 output that fits; give it with `--done --output`",
                seen.key()
            )));
        }
        if let Resolution::Done(output) = resolution {
            let intent = seen.intent.as_deref().unwrap_or("null");
            let intent: Intent = serde_json::from_str(intent).map_err(|error| {
                Error::Refused(format!("partition {} has no readable intent: {error}", seen.key()))
            })?;
            if let Some(wanted) = intent.output_type.filter(|_| output.is_null()) {
                return Err(Error::Refused(format!(
                    "execution {execution}, partition {}: the step counts on the output of this \
                     work, of type {wanted}; give it as JSON with `--done --output`",
                    seen.key()
                )));
            }
            let checkpoint = Checkpoint { supplied: Some((output.clone(),)), ..intent.reaches };
            update.value("read_count", col("read_count").add(intent.items));
            update.value("write_count", col("write_count").add(intent.items));
            update.value(
                "checkpoint",
                limits::encode("the output", &checkpoint, limits::STATE_BYTES)?,
            );
        }
        self.ensure_transaction().await?;
        if !self.update(update).await? {
            return self.rollback().await.map(|()| false);
        }
        let answer = if *resolution == Resolution::Retry { "retry" } else { "done" };
        let event = NewEvent::by("resolved", execution, actor).step(step).partition(seen.seq);
        self.record(event.detail(answer)).await?;
        self.conclude(Ok(true)).await
    }

    async fn take_over(
        &mut self,
        execution: ExecutionId,
        epoch: i64,
        node: Option<NodeId>,
    ) -> Result<Option<Master>> {
        let vacant = col("id")
            .eq(execution)
            .and(col("epoch").eq(epoch))
            .and(among(ExecutionStatus::LIVE))
            .and(self.node_exists("executions", "master_id").not());
        let pick = Pick {
            table: self.table("executions"),
            filter: vacant,
            order: &[],
            limit: 1,
            set: vec![raise("epoch"), ("master_id", nullable(node))],
            returning: &["id"],
        };
        if self.pick(pick).await?.is_empty() {
            return Ok(None);
        }
        let master = Master { execution, epoch: epoch + 1, node };
        self.record(NewEvent::of_master("takeover", &master)).await?;
        Ok(Some(master))
    }

    async fn release_masterships(&mut self, node: NodeId) -> Result<()> {
        let led = among(ExecutionStatus::LIVE).and(col("master_id").eq(node));
        let mut update = self.updating("executions", led);
        self.update(update.values([raise("epoch"), ("master_id", Expr::null())]).take()).await?;
        Ok(())
    }

    async fn survey(&mut self) -> Result<Vec<Sighting>> {
        let (executions, steps) = (self.table("executions"), self.table("steps"));
        let execution = |column: &'static str| Expr::col((executions.clone(), column));
        let step = |column: &'static str| Expr::col((steps.clone(), column));
        let master = self.column_of("nodes", "id");
        let pending = self
            .column_of("partitions", "step_id")
            .eq(step("id"))
            .and(self.column_of("partitions", "status").eq(literal(PartitionStatus::Pending)));
        let runs = step("instance_id")
            .eq(execution("instance_id"))
            .and(step("execution_id").eq(execution("id")))
            .and(step("status").eq(literal(StepStatus::Started)));
        let select = Query::select()
            .exprs(["id", "job_key", "status", "epoch"].map(execution))
            .expr(master.clone())
            .exprs(["id", "name", "partition_count", "confined_to"].map(step))
            .expr(flag(self.has_live(pending)))
            .from(self.table("executions"))
            .left_join(self.table("nodes"), master.eq(execution("master_id")))
            .left_join(self.table("steps"), runs)
            .and_where(execution("status").is_in(ExecutionStatus::LIVE.map(literal)))
            .take();
        let mut sightings: Vec<Sighting> = self.fetch(select).await?;
        sightings.sort_by_key(|sighting| (sighting.execution, sighting.step));
        Ok(sightings)
    }

    async fn execution(&mut self, execution: ExecutionId) -> Result<ExecutionRow> {
        let found = self.find("executions", col("id").eq(execution)).await?.pop();
        found.ok_or(Error::UnknownExecution(execution))
    }

    async fn steps(&mut self, execution: &ExecutionRow) -> Result<Vec<StepRow>> {
        let mut steps: Vec<StepRow> = self.find("steps", generation_of(execution)).await?;
        steps.sort_by_key(|step| (step.seq, step.id));
        Ok(steps)
    }

    async fn partitions(
        &mut self,
        step: StepId,
        first: u32,
        limit: u32,
    ) -> Result<Vec<PartitionRow>> {
        let mut select = self.select::<PartitionRow>("partitions");
        select.and_where(col("id").between(step.partition(first), step.partition_bounds().1));
        self.fetch(select.order_by("id", Order::Asc).limit(limit.into()).take()).await
    }

    async fn doubts(&mut self, step: StepId) -> Result<Vec<PartitionRow>> {
        let mut select = self.select::<PartitionRow>("partitions");
        self.fetch(select.and_where(in_doubt(step)).order_by("id", Order::Asc).take()).await
    }

    async fn totals(&mut self, step: StepId) -> Result<Totals> {
        let sum = |term: Expr| self.database.dialect().as_integer(Func::sum(term).into());
        let counters = ["read_count", "write_count", "filter_count", "skip_count", "progress"];
        let select = Query::select()
            .column("status")
            .expr(Expr::cust("COUNT(*)"))
            .expr(sum(flag(is_in_doubt())))
            .exprs(counters.map(col).map(sum))
            .from(self.table("partitions"))
            .and_where(partitions_of(step))
            .group_by_col("status")
            .take();
        let mut totals = Totals::default();
        for group in self.fetch::<StatusTotals>(select).await? {
            *match group.status {
                PartitionStatus::Pending => &mut totals.pending,
                PartitionStatus::Claimed => &mut totals.claimed,
                PartitionStatus::Completed => &mut totals.completed,
                PartitionStatus::Failed => &mut totals.failed,
                PartitionStatus::Stopped => &mut totals.stopped,
            } = group.partitions;
            totals.in_doubt += group.intents;
            totals.read += group.read;
            totals.written += group.written;
            totals.filtered += group.filtered;
            totals.skipped += group.skipped;
            totals.progress += group.progress;
        }
        Ok(totals)
    }
}
