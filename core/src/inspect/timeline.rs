//! Which node ran what, and when.

use std::collections::BTreeMap;

use sea_query::{Expr, ExprTrait, Func, Query, SelectStatement};
use serde::Serialize;

use super::history::EventRow;
use crate::sql::Dialect;
use crate::state::{ExecutionId, NodeId, PartitionStatus, StepId};
use crate::store::Store;
use crate::store::build::{col, flag, is, is_in_doubt, literal, number, partitions_of};
use crate::store::contract::{Executions, Membership};
use crate::store::rows::{ExecutionRow, StepRow, row};
use crate::{Client, Result};

/// The work of an execution, node by node. Partitions that began and ended at about the same time
/// share a bar, so its size does not grow with their number, and an odd one stands alone.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// When the execution started, in milliseconds since 1970.
    pub from: i64,
    /// When it ended, or now.
    pub to: i64,
    /// The nodes that worked on it, oldest first.
    pub lanes: Vec<Lane>,
}

/// One node's part of a [`Timeline`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Lane {
    /// The node.
    pub node_id: NodeId,
    /// Its name, even if it is gone.
    pub node: Option<String>,
    /// Its last heartbeat, if it has been silent for too long since.
    pub silent_since: Option<i64>,
    /// When another node removed it.
    pub removed_at: Option<i64>,
    /// Its work, by start.
    pub bars: Vec<Bar>,
}

/// One or more partitions of a step that ran on a node at about the same time.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Bar {
    /// The step's name.
    pub step: String,
    /// How they ended.
    pub kind: BarKind,
    /// The first claim.
    pub from: i64,
    /// The last end, or now.
    pub to: i64,
    /// How many partitions it stands for.
    pub partitions: u32,
    /// The lowest of their numbers.
    pub first: u32,
    /// The time that they took, added up.
    pub total_ms: i64,
    /// Whether they had been claimed before.
    pub retried: bool,
}

/// How the partitions of a [`Bar`] ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum BarKind {
    Running,
    Completed,
    Failed,
    InDoubt,
    Stopped,
    /// The node lost them, and they were free to run again.
    Dropped,
}

/// The most bars that are fetched. Past it the grain is made coarser.
const BARS: u64 = 1_500;
/// The grains to try, as parts of the whole time.
const GRAINS: [i64; 4] = [240, 60, 15, 3];

row! {
    struct Group {
        node: NodeId,
        step: StepId,
        from: i64,
        to: i64,
        partitions: u32,
        first: u32,
        total_ms: i64,
        status: PartitionStatus,
        in_doubt: bool,
        retried: bool,
    }
}

/// The columns of a table that say when which partition ran.
struct Source {
    table: &'static str,
    filter: Expr,
    from: Expr,
    to: Expr,
    seq: &'static str,
    /// What else the partitions of one bar have in common.
    traits: [Expr; 3],
}

impl Client {
    /// Which node ran the partitions of an execution, and when. A partition that a restart has
    /// since run again is in the later execution's timeline.
    pub async fn timeline(&self, execution: ExecutionId) -> Result<Timeline> {
        let mut store = self.database().store().await?;
        let execution = store.execution(execution).await?;
        let steps = store.steps(&execution).await?;
        let from = execution.started_at.unwrap_or(execution.created_at);
        let to = Ord::max(execution.ended_at.unwrap_or(store.clock().await?), from);
        let mut bars = BTreeMap::<NodeId, Vec<Bar>>::new();
        for source in sources(&execution, &steps, from, to) {
            for group in store.groups(self.database().dialect().as_ref(), &source, from, to).await?
            {
                let Some(step) = steps.iter().find(|step| step.id == group.step) else { continue };
                bars.entry(group.node).or_default().push(group.bar(step));
            }
        }
        let mut names = store.node_names(bars.keys().copied().collect()).await?;
        let removed = col("execution_id").is_null().and(col("kind").eq("removed"));
        let removals: Vec<EventRow> =
            store.find("events", removed.and(col("created_at").between(from, to))).await?;
        let nodes = if execution.status.is_live() { store.nodes().await? } else { Vec::new() };
        let lanes = bars.into_iter().map(|(node_id, mut bars)| {
            bars.sort_by_key(|bar| (bar.from, bar.first));
            let removal = removals.iter().find(|event| event.node_id == Some(node_id));
            let late = (nodes.iter()).find(|node| node.id == node_id && node.is_silent());
            Lane {
                node_id,
                node: names.remove(&node_id),
                silent_since: removal.and_then(|it| it.since_at).or(late.map(|it| it.heartbeat_at)),
                removed_at: removal.map(|event| event.created_at),
                bars,
            }
        });
        Ok(Timeline { from, to, lanes: lanes.collect() })
    }
}

/// A partition's row holds its last claim, and the history holds those that were lost.
fn sources(execution: &ExecutionRow, steps: &[StepRow], from: i64, to: i64) -> Vec<Source> {
    let dropped = Source {
        table: "events",
        filter: col("execution_id").eq(execution.id).and(col("kind").eq("dropped")),
        from: Func::coalesce([col("since_at"), col("created_at")]).into(),
        to: col("created_at"),
        seq: "partition_seq",
        traits: [literal(PartitionStatus::Pending), number(0), number(0)],
    };
    // A tree, since databases limit the depth of an expression.
    let mut ranges: Vec<Expr> =
        steps.iter().filter(|it| it.split_at.is_some()).map(|it| partitions_of(it.id)).collect();
    while ranges.len() > 1 {
        let pairs = ranges.chunks(2).map(|pair| pair.iter().cloned().reduce(ExprTrait::or));
        ranges = pairs.flatten().collect();
    }
    let has_run = is(PartitionStatus::Claimed).or(col("ended_at").is_not_null());

    let last_claims = ranges.pop().map(|of_steps| Source {
        table: "partitions",
        filter: of_steps.and(col("started_at").between(from, to)).and(has_run),
        from: col("started_at"),
        to: Func::coalesce([col("ended_at"), number(to)]).into(),
        seq: "seq",
        traits: [col("status"), flag(is_in_doubt()), flag(col("attempt").gt(number(1)))],
    });
    last_claims.into_iter().chain([dropped]).collect()
}

impl Group {
    fn bar(self, step: &StepRow) -> Bar {
        let kind = match self.status {
            PartitionStatus::Pending => BarKind::Dropped,
            PartitionStatus::Claimed => BarKind::Running,
            PartitionStatus::Completed => BarKind::Completed,
            PartitionStatus::Failed if self.in_doubt => BarKind::InDoubt,
            PartitionStatus::Failed => BarKind::Failed,
            PartitionStatus::Stopped => BarKind::Stopped,
        };
        let Self { from, to, partitions, first, total_ms, retried, .. } = self;
        Bar { step: step.name.clone(), kind, from, to, partitions, first, total_ms, retried }
    }
}

impl Store<'_> {
    async fn groups(
        &mut self,
        dialect: &dyn Dialect,
        source: &Source,
        from: i64,
        to: i64,
    ) -> Result<Vec<Group>> {
        let mut groups = Vec::new();
        for parts in GRAINS {
            let select = self.grouping(dialect, source, from, (to - from) / parts + 1);
            groups = self.fetch(select).await?;
            if (groups.len() as u64) < BARS {
                break;
            }
        }
        Ok(groups)
    }

    fn grouping(
        &self,
        dialect: &dyn Dialect,
        source: &Source,
        origin: i64,
        grain_ms: i64,
    ) -> SelectStatement {
        let Source { from, to, traits, .. } = source;
        // Databases differ in how they divide and round, which only shifts the edges.
        let tick = |time: &Expr| {
            Func::round(time.clone().sub(number(origin)).div(number(grain_ms))).into()
        };
        let total = Func::sum(to.clone().sub(from.clone())).into();
        let varying = traits.iter().filter(|it| !matches!(it, Expr::Constant(_))).cloned();
        Query::select()
            .columns(["node_id", "step_id"])
            .exprs([Func::min(from.clone()), Func::max(to.clone())])
            .expr(Expr::cust("COUNT(*)"))
            .expr(Func::min(col(source.seq)))
            .expr(dialect.as_integer(total))
            .exprs(traits.clone())
            .from(self.table(source.table))
            .and_where(source.filter.clone().and(col("node_id").is_not_null()))
            .group_by_columns(["node_id", "step_id"])
            .add_group_by(varying.chain([tick(from), tick(to)]))
            .limit(BARS)
            .take()
    }
}
