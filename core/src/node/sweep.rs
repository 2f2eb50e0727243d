//! Finding silent nodes (R7), and ending the sessions that nobody will finish (R15).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::life::Life;
use crate::Result;
use crate::signal::Signal;
use crate::state::{NodeId, NodeStatus};
use crate::store::Store;
use crate::store::contract::Membership;
use crate::store::rows::NodeRow;

/// Listing the server's sessions is costly, so in a large cluster the nodes take turns: about this
/// many look at each heartbeat, beside those that have a reason to.
const LOOKOUTS: usize = 8;

#[derive(Default)]
pub(super) struct Sweeper {
    /// Each node's count of heartbeats, and since when this sweeper has seen it stand still.
    watched: BTreeMap<NodeId, (i64, Instant)>,
    last_look: Option<Instant>,
}

fn millis(count: i64) -> Duration {
    Duration::from_millis(count.max(0) as u64)
}

fn grace(node: &NodeRow) -> Duration {
    millis(node.remove_after_ms - node.unreachable_after_ms)
}

/// How much longer a node must stay silent to be removed. The database's clock may jump, so it can
/// neither shorten the grace window nor put the removal off for ever.
fn time_left(node: &NodeRow, watched: Duration) -> Duration {
    let silent = millis(node.silent_ms()).max(watched);
    grace(node).saturating_sub(watched).max(millis(node.remove_after_ms).saturating_sub(silent))
}

impl Sweeper {
    /// Returns when to look again, if that may be before the next heartbeat.
    pub(super) async fn sweep(
        &mut self,
        life: &Life,
        store: &mut Store<'_>,
    ) -> Result<Option<Instant>> {
        let asked = Instant::now();
        let nodes = store.nodes().await?;
        let now = Instant::now();
        let gap = self.last_look.replace(now).map_or(Duration::MAX, |last| now - last);
        let before = std::mem::take(&mut self.watched);
        let (mut next_due, mut removed) = (None::<Instant>, false);
        for node in &nodes {
            // Whatever held this sweeper up may have held that node up too, so the watch restarts.
            let pace = life.node.settings.heartbeat.min(grace(node) / 2);
            let was_on_time = gap <= pace + grace(node) / 2;
            let same =
                before.get(&node.id).filter(|(beats, _)| was_on_time && *beats == node.beats);
            let since = same.map_or(now, |(_, since)| *since);
            self.watched.insert(node.id, (node.beats, since));
            if node.id == life.id {
                continue;
            }
            let left = time_left(node, asked.saturating_duration_since(since));
            if left.is_zero() {
                if store.remove(node, life.id).await? {
                    tracing::warn!(removed = node.id.0, name = node.name, "removed a silent node");
                    metrics::counter!("rowcall_nodes_removed_total").increment(1);
                    self.watched.remove(&node.id);
                    removed = true;
                }
                continue;
            }
            next_due = next_due.into_iter().chain([now + left.min(pace)]).min();
            let is_newly_late = node.status == NodeStatus::Active && !node.is_live();
            if is_newly_late && same.is_some() && store.mark_unreachable(node).await? {
                tracing::warn!(unreachable = node.id.0, name = node.name, "a node is unreachable");
            }
        }
        let someone_left = before.keys().any(|id| !self.watched.contains_key(id));
        let turns = nodes.len().div_ceil(LOOKOUTS) as i64;
        let is_turn = |node: &NodeRow| node.id == life.id && (node.id.0 + node.beats) % turns == 0;
        let is_lookout = life.cluster_is_busy.load(Ordering::Relaxed) && nodes.iter().any(is_turn);
        let ended = self.end_sessions(life, store, removed || someone_left || is_lookout).await;
        if removed {
            life.signal(store, Signal::Changed).await?;
        }
        ended.map(|()| next_due)
    }

    async fn end_sessions(
        &self,
        life: &Life,
        store: &mut Store<'_>,
        looks_for_others: bool,
    ) -> Result<()> {
        let dialect = life.node.database.dialect();
        let own = life.marks.snapshot();
        if !dialect.features().ends_sessions {
            life.marks.reconcile(own, None);
            return Ok(());
        }
        if own.is_empty() && !looks_for_others {
            return Ok(());
        }
        let sessions = dialect.marked_sessions(store.session(), life.marks.installation).await?;
        let mut members: BTreeSet<NodeId> = self.watched.keys().copied().collect();
        if sessions.iter().any(|session| !members.contains(&session.mark.node)) {
            // A node is gone only if it is missing after its session was listed: it may be new.
            members = store.nodes().await?.iter().map(|node| node.id).collect();
        }
        let mut listed = BTreeSet::new();
        for session in sessions {
            let is_own = session.mark.node == life.id;
            if is_own {
                listed.insert(session.mark.serial);
            }
            if !members.contains(&session.mark.node)
                || (is_own && own.has_abandoned(session.mark.serial))
            {
                match dialect.end_session(store.session(), session).await {
                    Ok(()) => {
                        tracing::info!(of_node = session.mark.node.0, "ended an abandoned session")
                    }
                    Err(error) if error.kind().is_outage() => return Err(error.into()),
                    Err(error) => tracing::warn!(%error, "an abandoned session could not be ended"),
                }
            }
        }
        life.marks.reconcile(own, Some(&listed));
        Ok(())
    }
}
