//! The master's part in one step: decide, split or resume, watch, aggregate, end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::Instant;

use super::leader::Leader;
use super::placement;
use crate::error::{contained, describe};
use crate::job::definition::Splitter;
use crate::job::scope::Scope;
use crate::job::{Doubt, EventKind, Placement, Transferability};
use crate::signal::Signal;
use crate::sql::{Access, DbErrorKind};
use crate::state::{ExecutionStatus, NodeId, NodeStatus, StepStatus};
use crate::store::Store;
use crate::store::contract::{Aggregate, Executions, Mastership, Membership, NewPartition};
use crate::store::contract::{Revision, Split};
use crate::store::rows::{StepRow, parse_node_list};
use crate::{Context, Error, Result, StepResult, limits};

/// The rows read at a time, when all of a step's are needed.
const PAGE: u32 = 20_000;

/// The outer error is the master's to try again. The inner one fails the step.
type Hooked<T> = Result<Result<T, String>>;

pub(super) struct LeadingStep {
    pub(super) leader: Leader,
    pub(super) scope: Arc<Scope>,
    pub(super) row: StepRow,
}

impl LeadingStep {
    pub(super) async fn run(mut self, is_stopping: bool) -> Result<()> {
        let mut members = None;
        if self.row.status != StepStatus::Started {
            let verdict = match is_stopping {
                true => Ok(Some(StepStatus::Stopped)),
                false => self.begin(&mut members).await?,
            };
            match verdict {
                Ok(None) => {}
                Ok(Some(status)) => return self.end_unstarted(status, None).await,
                Err(error) => return self.end_unstarted(StepStatus::Failed, Some(&error)).await,
            }
        }
        self.watch(&mut members).await?;
        let aggregate = self.aggregate().await?;
        let mut store = self.leader.store().await?;
        let status = store.end_step(&self.leader.master, self.row.id, &aggregate).await?;
        let status = status.ok_or_else(|| Error::Refused("the step changed as it ended".into()))?;
        self.scope.emit(None, EventKind::StepEnded { status });
        Ok(())
    }

    fn context(&self) -> Context {
        Context::base(self.scope.clone(), self.leader.owner.clone(), None)
    }

    /// Runs user code. An outage is not its failure, unless it keeps meeting one.
    async fn hook<T>(&self, what: &str, code: impl Future<Output = StepResult<T>>) -> Hooked<T> {
        let failure = match contained(code).await {
            Ok(value) => return Ok(Ok(value)),
            Err(failure) => failure,
        };
        let kind = self.scope.venue.database.classify(&failure);
        let may_pass = kind.is_some_and(|kind| kind.is_outage() || kind == DbErrorKind::Transient);
        if may_pass && self.leader.hook_outages.fetch_add(1, Ordering::Relaxed) < limits::DROPS {
            return Err(Error::Refused(format!("{what}{}", describe(&failure))));
        }
        Ok(Err(limits::message(&format!("{what}{}", describe(&failure)))))
    }

    async fn end_unstarted(&self, status: StepStatus, error: Option<&str>) -> Result<()> {
        let mut store = self.leader.store().await?;
        if store.mark_step(&self.leader.master, self.row.id, status, error).await? {
            self.scope.emit(None, EventKind::StepEnded { status });
        }
        Ok(())
    }

    /// Brings the step to STARTED, or returns the status that it ends with instead.
    async fn begin(
        &mut self,
        members: &mut Option<BTreeSet<NodeId>>,
    ) -> Hooked<Option<StepStatus>> {
        let scope = self.scope.clone();
        let (step, master) = (scope.step(), self.leader.master);
        if let Some(condition) =
            step.settings.condition.as_ref().filter(|_| self.row.started_at.is_none())
        {
            match self
                .hook("its condition: ", self.context().reading(|cx| condition(cx, ())))
                .await?
            {
                Ok(true) => {}
                Ok(false) => return Ok(Ok(Some(StepStatus::Skipped))),
                Err(error) => return Ok(Err(error)),
            }
        }
        if step.splitter.is_some() {
            // This stores the condition's answer before the partitioner has a chance to fail.
            self.leader
                .store()
                .await?
                .mark_step(&master, self.row.id, StepStatus::Splitting, None)
                .await?;
        }
        let started = match (self.row.partition_count, &step.splitter) {
            (Some(count), _) => self.resume().await?.map(|()| count),
            (None, Some(splitter)) => self.split(splitter.as_ref(), members).await?,
            (None, None) => Ok(self.split_plain().await.map(|()| 1)?),
        };
        Ok(started.map(|partitions| {
            self.row.partition_count = Some(partitions);
            scope.emit(None, EventKind::StepStarted { partitions });
            None
        }))
    }

    /// A plain step is one partition, placed on nobody. Only a node with a free slot is woken.
    async fn split_plain(&self) -> Result<()> {
        let Leader { life, job, master, .. } = &self.leader;
        let transferable =
            self.scope.step().settings.transferability == Transferability::Transferable;
        let partitions = vec![NewPartition { name: None, input: None, transferable, node: None }];
        let mut store = self.leader.store().await?;
        let mut woken = vec![life.id];
        if life.running.load(Ordering::Relaxed) as usize >= life.node.settings.concurrency {
            let others = placement::candidates(store.nodes().await?, &job.key);
            woken.extend(others.iter().map(|node| node.id).filter(|id| *id != life.id).take(2));
        }
        store.split(master, self.row.id, &Split { partitions, confined_to: None }).await?;
        life.signal(&mut store, Signal::Work(woken)).await
    }

    async fn split(
        &mut self,
        splitter: &dyn Splitter,
        members: &mut Option<BTreeSet<NodeId>>,
    ) -> Hooked<u32> {
        let Leader { life, job, master, .. } = &self.leader;
        let settings = &self.scope.step().settings;
        let mut nodes = self.leader.store().await?.nodes().await?;
        *members = Some(present(&nodes));
        nodes = placement::candidates(nodes, &job.key);
        let slots = nodes.iter().map(|node| node.slots as usize).sum();
        let base = self.context().in_cluster(nodes.len(), slots);
        let split = base.reading(|cx| splitter.split(cx, settings.transferability));
        let split = match self.hook("", split).await? {
            Ok(partitions) => placement::place(partitions, settings.placement, &nodes),
            Err(error) => return Ok(Err(error)),
        };
        let mut store = self.leader.store().await?;
        match store.split(master, self.row.id, &split).await {
            Ok(true) => {}
            Ok(false) => return Err(Error::Refused("the step had been split already".into())),
            // The database would refuse the same values again.
            Err(error) if error.db_kind().is_some_and(DbErrorKind::is_bad_row) => {
                return Ok(Err(limits::message(&format!(
                    "its partitions cannot be stored: {error}"
                ))));
            }
            Err(error) => return Err(error),
        }
        let mut woken = BTreeSet::from([life.id]);
        woken.extend(split.partitions.iter().filter_map(|partition| partition.node));
        life.signal(&mut store, Signal::Work(woken.into_iter().collect())).await?;
        self.row.confined_to = split.confined_to.as_deref().map(crate::store::rows::node_list);
        Ok(Ok(split.partitions.len() as u32))
    }

    /// Goes on with the split of an earlier execution.
    async fn resume(&self) -> Hooked<()> {
        if let Err(error) = self.reconcile().await? {
            return Ok(Err(error));
        }
        let revised = match self.revise().await? {
            Ok(revised) => revised,
            Err(error) => return Ok(Err(error)),
        };
        let mut store = self.leader.store().await?;
        store.resume(&self.leader.master, self.row.id, &revised).await?;
        self.leader.life.signal(&mut store, Signal::Changed).await.map(Ok)
    }

    async fn revise(&self) -> Hooked<Vec<Revision>> {
        let splitter = self.scope.step().splitter.as_ref();
        let Some(splitter) = splitter.filter(|splitter| splitter.checks_restart()) else {
            return Ok(Ok(Vec::new()));
        };
        let stored = self.leader.store().await?.partitions(self.row.id, 0, u32::MAX).await?;
        self.hook("", self.context().reading(|cx| splitter.resume(cx, stored))).await
    }

    /// Asks the step's hook about each doubt (R13).
    async fn reconcile(&self) -> Hooked<()> {
        let Some(settle) = &self.scope.step().settings.reconcile else { return Ok(Ok(())) };
        let Leader { master, owner, .. } = &self.leader;
        let doubts = self.leader.store().await?.doubts(self.row.id).await?;
        let mut unsettled = None;
        for row in doubts {
            let partition = Some((row.seq, row.attempt, row.transferable));
            let phase =
                Context::base(self.scope.clone(), owner.clone(), partition).phase(Access::Write);
            let settled = async {
                let Some(answer) = settle(phase.cx.clone(), Doubt::from(&row)).await? else {
                    return Err(phase.fail(anyhow::anyhow!("it could not tell")).await);
                };
                if let crate::Resolution::Done(output) = &answer
                    && let Err(error) = self.scope.step().work.check_output(output)
                {
                    return Err(phase
                        .fail(anyhow::anyhow!("its output does not fit the step: {error}"))
                        .await);
                }
                let (store, after_commit) = phase.finish()?;
                let mut store = match store {
                    Some(store) => store,
                    None => Store::begun(&self.scope.venue.database, owner, Access::Write).await?,
                };
                store.confirm(master).await?;
                if store
                    .resolve(master.execution, self.row.id, &row, &answer, "the reconcile hook")
                    .await?
                {
                    after_commit.into_iter().for_each(|action| action());
                }
                Ok(())
            };
            let what = format!("partition {}: in doubt: the reconcile hook: ", row.key());
            unsettled = unsettled.or(self.hook(&what, settled).await?.err());
        }
        Ok(unsettled.map_or(Ok(()), Err))
    }

    /// Returns when no partition is live. Meanwhile it passes a stop on, and looks for orphans.
    async fn watch(&mut self, members: &mut Option<BTreeSet<NodeId>>) -> Result<()> {
        let (node, master) = (self.leader.life.node.clone(), self.leader.master);
        let mut news = node.hub.watch(master.execution);
        // A step that this master did not start may have orphans already.
        let mut tend_at =
            Instant::now() + node.poll * u32::from(self.row.status != StepStatus::Started);
        loop {
            let mut store = self.leader.store().await?;
            let mut glance = store.glance(&master, self.row.id).await?;
            let tends = glance.has_live_partitions && Instant::now() >= tend_at;
            if tends {
                self.tend(&mut store, members).await?;
                tend_at = Instant::now() + node.poll;
            }
            let stops = glance.has_live_partitions && glance.status == ExecutionStatus::Stopping;
            if stops {
                store.stop_pending(&master, self.row.id).await?;
            }
            if tends || stops {
                glance = store.glance(&master, self.row.id).await?;
            }
            if !glance.has_live_partitions {
                return Ok(());
            }
            drop(store);
            if news.wait(node.poll).await {
                tend_at = Instant::now();
            }
        }
    }

    /// R8.
    async fn tend(
        &mut self,
        store: &mut Store<'_>,
        members: &mut Option<BTreeSet<NodeId>>,
    ) -> Result<()> {
        let Leader { life, job, master, .. } = &self.leader;
        let mut moved = store.recover_orphans(master, self.row.id).await?;
        if moved > 0 {
            tracing::warn!(partitions = moved, "recovered the partitions of a node that is gone");
        }
        if self.scope.step().splitter.is_some() {
            let nodes = store.nodes().await?;
            let present = present(&nodes);
            // This reads every PENDING partition, so it waits until someone has left.
            if members.as_ref().is_none_or(|before| !before.is_subset(&present)) {
                moved += store.clear_placements(master, self.row.id).await?;
                // Rows that were locked have been passed over, and need another look.
                let is_clear = !store.any("partitions", store.stranded(self.row.id)).await?;
                *members = is_clear.then_some(present);
            } else {
                *members = Some(present);
            }
            if let Some(before) = self.row.confined_to.as_deref().map(parse_node_list) {
                let count = match self.scope.step().settings.placement {
                    Placement::FixedNodes(count) => count,
                    _ => u32::MAX,
                };
                let after = placement::top_up(&before, count, nodes, &job.key);
                if after.iter().any(|node| !before.contains(node)) {
                    store.confine(master, self.row.id, &after).await?;
                    self.row.confined_to = Some(crate::store::rows::node_list(&after));
                    moved += 1;
                }
            }
        }
        if moved > 0 {
            life.signal(store, Signal::Changed).await?;
        }
        Ok(())
    }

    /// Runs the aggregator if every partition has completed.
    async fn aggregate(&self) -> Result<Aggregate> {
        let Some(aggregator) = &self.scope.step().aggregator else { return Ok(Ok(None)) };
        let expected = self.row.partition_count.unwrap_or(0) as usize;
        let (mut outputs, mut first) = (Vec::new(), 0);
        let mut store = self.leader.store().await?;
        while outputs.len() < expected {
            let page = store.outputs(self.row.id, first, PAGE.into()).await?;
            let Some(last) = page.last() else {
                return Ok(Err("a partition did not complete".into()));
            };
            first = last.seq + 1;
            outputs.extend(page.into_iter().map(|partition| partition.output));
        }
        drop(store);
        self.hook("its aggregator: ", self.context().reading(|cx| aggregator(cx, outputs))).await
    }
}

fn present(nodes: &[crate::store::rows::NodeRow]) -> BTreeSet<NodeId> {
    nodes.iter().filter(|node| node.status != NodeStatus::Draining).map(|node| node.id).collect()
}
