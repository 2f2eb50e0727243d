//! The statements of [`Claims`].

use std::collections::BTreeMap;

use async_trait::async_trait;
use sea_query::{CaseStatement, Expr, ExprTrait, UpdateStatement};

use super::Store;
use super::build::{col, flag, is, literal, live_partitions, may_become, nullable, number, raise};
use super::contract::{ChunkCommit, Claim, Claims, Ending, Fence, Intent, Skips, Source};
use super::orphans::Dropped;
use super::rows::{ClaimedRow, FromRow, PartitionRow};
use crate::sql::{Access, Cell, ColumnKind, DbResult, Pick};
use crate::state::{ExecutionId, NodeId, PartitionId, PartitionStatus, StepId, StepStatus};
use crate::{Error, Result, limits};

/// What follows the step and the status in the index of live partitions.
pub(super) const INDEX_ORDER: &[&str] = &["node_id", "seq"];

/// Outputs up to this size are written many to a statement.
const SHORT_OUTPUT_BYTES: usize = 1_000;
const OUTPUTS_PER_STATEMENT: usize = 64;

/// R1.
pub(super) fn fenced(fence: Fence) -> Expr {
    col("id").eq(fence.partition).and(at_version(fence.version))
}

/// For rows that are named by their ids. It is hidden from the planner, which would otherwise read
/// all of the index of live partitions if that was empty when it last looked.
pub(super) fn still_claimed() -> Expr {
    flag(is(PartitionStatus::Claimed)).eq(number(1))
}

pub(super) fn at_version(version: i64) -> Expr {
    col("version").eq(version)
}

#[async_trait]
impl Claims for Store<'_> {
    async fn claim(&mut self, claim: &Claim) -> Result<Vec<ClaimedRow>> {
        let Some(cap) = claim.cap else { return self.take(claim, claim.limit).await };
        let running = live_partitions(claim.step, is(PartitionStatus::Claimed));
        if self.count("partitions", running.clone()).await? >= cap.into() {
            return Ok(Vec::new());
        }
        self.begin(Access::Write).await?;
        let lock_step = Pick {
            table: self.table("steps"),
            filter: col("id").eq(claim.step),
            order: &[],
            limit: 1,
            set: vec![("seq", col("seq"))],
            returning: &["id"],
        };
        let mut room = 0;
        if !self.pick(lock_step).await?.is_empty() {
            room = u64::from(cap).saturating_sub(self.count("partitions", running).await?) as u32;
        }
        let result = self.take(claim, Ord::min(claim.limit, room)).await;
        self.conclude(result).await
    }

    async fn intend(&mut self, fence: &mut Fence, intent: &Intent) -> Result<()> {
        let intent = limits::encode("the chunk's intent", intent, limits::STATE_BYTES)?;
        let update = self.owned(fenced(*fence)).value("intent", intent).take();
        if !self.update(update).await? {
            return Err(Error::Fenced);
        }
        fence.version += 1;
        Ok(())
    }

    async fn commit_chunk(&mut self, fence: &mut Fence, chunk: &ChunkCommit) -> Result<()> {
        let mut update = self.owned(fenced(*fence));
        let skipped = chunk.skips.as_ref().map_or(0, |skips| skips.records.len() as u64);
        update.values([
            ("read_count", col("read_count").add(chunk.read)),
            ("write_count", col("write_count").add(chunk.written)),
            ("filter_count", col("filter_count").add(chunk.filtered)),
            ("skip_count", col("skip_count").add(skipped)),
            ("drops", number(0)),
        ]);
        match (chunk.completes, chunk.progress) {
            (true, _) => update.values(self.ended(PartitionStatus::Completed)),
            (false, Some(progress)) => update.value("progress", progress),
            (false, None) => &mut update,
        };
        update.values([
            ("intent", Expr::null()),
            ("checkpoint", nullable(chunk.checkpoint.as_deref())),
            ("output", nullable(chunk.output.as_deref())),
        ]);
        let result = async {
            if self.in_transaction {
                self.session.check_transaction().await?;
            }
            if let Some(skips) = &chunk.skips {
                self.ensure_transaction().await?;
                self.add_skips(skips).await?;
            }
            if self.update(update).await? { Ok(()) } else { Err(Error::Fenced) }
        };
        let result = result.await;
        match self.in_transaction {
            true => self.conclude(result).await?,
            false => result?,
        }
        fence.version += 1;
        Ok(())
    }

    async fn end_partitions(&mut self, endings: &[(Fence, Ending)]) -> Result<u64> {
        let mut alike = BTreeMap::<(&Ending, i64), Vec<i64>>::new();
        let mut short_outputs = BTreeMap::<i64, Vec<(i64, &str)>>::new();
        for (Fence { partition, version }, ending) in endings {
            match ending {
                Ending::Completed(Some(output)) if output.len() <= SHORT_OUTPUT_BYTES => {
                    short_outputs.entry(*version).or_default().push((partition.0, output));
                }
                _ => alike.entry((ending, *version)).or_default().push(partition.0),
            }
        }
        let mut updates = Vec::new();
        for ((ending, version), ids) in alike {
            updates.push(self.ending(&ids, version, ending));
        }
        for (version, outputs) in short_outputs {
            updates.extend(
                outputs
                    .chunks(OUTPUTS_PER_STATEMENT)
                    .map(|outputs| self.completing(outputs, version)),
            );
        }
        let opened = updates.len() > 1 && self.ensure_transaction().await?;
        let mut ended = 0;
        for update in updates {
            ended += self.execute(sea_query::QueryStatement::Update(update)).await?;
        }
        if opened {
            self.commit().await?;
        }
        Ok(ended)
    }

    async fn disown(
        &mut self,
        node: NodeId,
        execution: ExecutionId,
        step: StepId,
        held: &(dyn Fn(PartitionId) -> bool + Sync),
        reason: &str,
    ) -> Result<u64> {
        let mut strays = self.claims(step, col("node_id").eq(node)).await?;
        strays.retain(|claim| !held(claim.id));
        if strays.is_empty() {
            return Ok(0);
        }
        self.begin(Access::Write).await?;
        let result = self.drop_claims(&Dropped { execution, step, reason }, strays).await;
        self.conclude(result).await
    }
}

pub(super) fn released() -> Vec<(&'static str, Expr)> {
    vec![("status", literal(PartitionStatus::Pending)), ("node_id", Expr::null())]
}

impl Store<'_> {
    pub(crate) async fn is_on_attempt(&mut self, id: PartitionId, attempt: u32) -> Result<bool> {
        self.any(
            "partitions",
            col("id").eq(id).and(col("attempt").eq(attempt)).and(still_claimed()),
        )
        .await
    }

    /// Starts an owner's write to claimed partitions.
    fn owned(&self, fence: Expr) -> UpdateStatement {
        let mut update = self.updating("partitions", fence.and(still_claimed()));
        update.values([raise("version")]).take()
    }

    fn all_owned(&self, ids: &[i64], version: i64) -> UpdateStatement {
        self.owned(self.database.dialect().id_in(ids).and(at_version(version)))
    }

    fn ending(&self, ids: &[i64], version: i64, ending: &Ending) -> UpdateStatement {
        let mut update = self.all_owned(ids, version);
        match ending {
            Ending::Completed(output) => update.values(self.completed(nullable(output.as_deref()))),
            Ending::Failed(error) => {
                update.values(self.ended(PartitionStatus::Failed)).value("error", error.as_str())
            }
            // Whatever holds an intent is left to R14, which puts it in doubt.
            Ending::Stopped => update
                .values(self.ended(PartitionStatus::Stopped))
                .and_where(col("intent").is_null()),
            Ending::Released => update.values(released()).and_where(col("intent").is_null()),
        }
        .take()
    }

    /// Completes partitions that each have an output of their own.
    fn completing(&self, outputs: &[(i64, &str)], version: i64) -> UpdateStatement {
        // Each length of statement is prepared anew, so there are only a few.
        let padded = outputs.iter().cycle().take(outputs.len().next_power_of_two());
        let cases = padded.fold(CaseStatement::new(), |cases, (id, output)| {
            cases.case(col("id").eq(*id), *output)
        });
        let ids: Vec<i64> = outputs.iter().map(|(id, _)| *id).collect();
        let output = cases.finally(Expr::Constant("null".into())).into();
        self.all_owned(&ids, version).values(self.completed(output)).take()
    }

    fn completed(&self, output: Expr) -> Vec<(&'static str, Expr)> {
        let mut values = self.ended(PartitionStatus::Completed);
        values.extend([("intent", Expr::null()), ("output", output)]);
        values
    }

    pub(super) fn ended(&self, status: PartitionStatus) -> Vec<(&'static str, Expr)> {
        let mut values = vec![("status", literal(status)), ("ended_at", self.now())];
        if status == PartitionStatus::Completed {
            values.push(("progress", number(PartitionRow::WHOLE.into())));
        }
        values
    }

    async fn take(&mut self, claim: &Claim, limit: u32) -> Result<Vec<ClaimedRow>> {
        if limit == 0 {
            return Ok(Vec::new());
        }
        let transferable = col("transferable").eq(number(1));
        let placed = match claim.source {
            Source::Own => col("node_id").eq(claim.node),
            Source::Unplaced => col("node_id").is_null(),
            Source::Steal => col("node_id").is_not_null().and(transferable.clone()),
        };
        // The claimer's survey may be older than a restart, which another version may be running.
        let step_runs = col("id")
            .eq(claim.step)
            .and(col("execution_id").eq(claim.execution))
            .and(is(StepStatus::Started));
        let mut filter = live_partitions(claim.step, may_become(PartitionStatus::Claimed))
            .and(placed)
            .and(self.exists("steps", step_runs));
        if claim.first > 0 {
            filter = filter.and(col("seq").gte(claim.first));
        }
        if claim.ahead {
            filter = filter.and(transferable).and(col("drops").eq(number(0)));
        }
        let set = vec![
            ("status", literal(PartitionStatus::Claimed)),
            ("node_id", claim.node.into()),
            ("started_at", self.now()),
            raise("attempt"),
            raise("version"),
        ];
        let (table, returning) = (self.table("partitions"), ClaimedRow::COLUMNS);
        let pick = Pick { table, filter, order: INDEX_ORDER, limit: limit.into(), set, returning };
        let rows = self.pick(pick).await?;
        let mut claimed = rows.iter().map(ClaimedRow::from_row).collect::<DbResult<Vec<_>>>()?;
        claimed.sort_by_key(|partition| partition.seq);
        Ok(claimed)
    }

    /// The limit holds for the whole step, so it is counted in the step's row.
    async fn add_skips(&mut self, skips: &Skips) -> Result<()> {
        let count = skips.records.len() as u64;
        let total = col("skip_count").add(count);
        let fits = col("id").eq(skips.step).and(total.clone().lte(skips.limit));
        if !self.update(self.updating("steps", fits).value("skip_count", total).take()).await? {
            let cause = skips.records.last().map(|s| format!("{}: {}", s.position, s.reason));
            return Err(Error::Refused(format!(
                "{} (the step has used up its skip limit of {})",
                cause.unwrap_or_default(),
                skips.limit
            )));
        }
        let columns = [
            ("step_id", ColumnKind::BIGINT),
            ("partition_seq", ColumnKind::BIGINT),
            ("phase", ColumnKind::TEXT),
            ("place", ColumnKind::TEXT),
            ("reason", ColumnKind::TEXT),
        ];
        let cells = skips.records.iter().flat_map(|skip| {
            let (step, seq) = (Cell::Int(skips.step.0), Cell::Int(skips.partition_seq.into()));
            [
                step,
                seq,
                Cell::Text(skip.phase),
                Cell::Text(&skip.position),
                Cell::Text(&skip.reason),
            ]
        });
        self.load("skips", &columns, &cells.collect::<Vec<_>>()).await
    }
}
