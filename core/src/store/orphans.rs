//! Claims that nobody holds any more: those of a node that is gone (R8), and those that a node
//! finds in its own name (R14).

use std::collections::BTreeMap;

use sea_query::{Expr, ExprTrait, Query};

use super::build::{col, flag, is, live_partitions, raise};
use super::claims::{at_version, released, still_claimed};
use super::rows::row;
use super::{NewEvent, Store};
use crate::sql::Pick;
use crate::state::{ExecutionId, NodeId, PartitionId, PartitionStatus, StepId};
use crate::{Result, limits};

row! {
    pub(super) struct Held {
        id: PartitionId,
        seq: u32,
        node_id: Option<NodeId>,
        version: i64,
        drops: u32,
        started_at: Option<i64>,
        has_intent: bool,
        read_at: i64,
    }
}

pub(super) struct Dropped<'a> {
    pub(super) execution: ExecutionId,
    pub(super) step: StepId,
    pub(super) reason: &'a str,
}

impl Held {
    /// Why the partition fails, or `None` if it can simply run again. With no intent nothing can
    /// have happened, and the raised version keeps its old owner from committing one.
    fn failure(&self, reason: &str) -> Option<String> {
        if self.has_intent {
            Some(format!("it was dropped in the middle of non-transferable work: {reason}"))
        } else if self.drops + 1 >= limits::DROPS {
            Some(format!(
                "it was dropped {} times with no progress, so it may be what brings its node or \
                 connection down; the last time: {reason}",
                limits::DROPS
            ))
        } else {
            None
        }
    }
}

impl Store<'_> {
    /// The claimed partitions of a step that match.
    pub(super) async fn claims(&mut self, step: StepId, filter: Expr) -> Result<Vec<Held>> {
        let select = Query::select()
            .columns(["id", "seq", "node_id", "version", "drops", "started_at"])
            .exprs([flag(col("intent").is_not_null()), self.now()])
            .from(self.table("partitions"))
            .and_where(live_partitions(step, is(PartitionStatus::Claimed)).and(filter))
            .take();
        self.fetch(select).await
    }

    /// Releases or fails claims in the open transaction. A locked row is left for the next time.
    pub(super) async fn drop_claims(&mut self, why: &Dropped<'_>, held: Vec<Held>) -> Result<u64> {
        let mut alike = BTreeMap::<(i64, Option<String>), BTreeMap<i64, Held>>::new();
        for claim in held {
            let group = alike.entry((claim.version, claim.failure(why.reason))).or_default();
            group.insert(claim.id.0, claim);
        }
        let mut events = Vec::new();
        for ((version, failure), claims) in alike {
            let mut set = vec![raise("drops"), raise("version")];
            match &failure {
                None => set.extend(released()),
                Some(error) => {
                    set.extend(self.ended(PartitionStatus::Failed));
                    set.push(("error", limits::message(error).into()));
                }
            }
            let ids: Vec<i64> = claims.keys().copied().collect();
            let unchanged = at_version(version).and(still_claimed());
            let filter = self.database.dialect().id_in(&ids).and(unchanged);
            let (table, limit) = (self.table("partitions"), ids.len() as u64);
            let pick = Pick { table, filter, order: &[], limit, set, returning: &["id"] };
            for row in self.pick(pick).await? {
                let Some(claim) = claims.get(&row.get::<i64>(0)?) else { continue };
                let event = NewEvent {
                    kind: "dropped",
                    execution: Some(why.execution),
                    node: claim.node_id,
                    since: claim.started_at,
                    ..NewEvent::default()
                };
                let detail = failure.as_deref().unwrap_or(why.reason);
                events.push((
                    claim.read_at,
                    event.step(why.step).partition(claim.seq).detail(detail),
                ));
            }
        }
        if !events.is_empty() {
            self.record_all(&events).await?;
        }
        Ok(events.len() as u64)
    }
}
