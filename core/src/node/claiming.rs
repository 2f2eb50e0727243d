//! What a node knows of one running step, and how much of it to claim (R5).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::slot::StepKey;
use crate::job::definition::Definition;
use crate::job::scope::Scope;
use crate::state::{ExecutionStatus, NodeId, PartitionId};
use crate::store::NewEvent;
use crate::store::contract::{Claim, Source};
use crate::store::rows::{ClaimedRow, Sighting, parse_node_list};

/// Claiming may take one part in this many of a slot's time. Shorter partitions are claimed ahead.
const CLAIM_SHARE: u32 = 20;
/// The least and the most work that is claimed ahead for each slot.
const HORIZONS: (Duration, Duration) = (Duration::from_millis(25), Duration::from_millis(400));
const MOST_AHEAD: u32 = 2_000;

pub(super) struct Serving {
    pub(super) job: Arc<Definition>,
    pub(super) step_index: usize,
    /// Loaded with the first claim.
    pub(super) scope: Option<Arc<Scope>>,
    pub(super) stopping: CancellationToken,
    pub(super) master: Option<NodeId>,
    /// The latest survey saw the step running.
    pub(super) is_live: bool,
    /// Running, waiting for a slot, or ended and not yet written.
    pub(super) held: BTreeSet<PartitionId>,
    /// A partition has ended since the master was last told.
    pub(super) has_news: bool,
    /// Why work was last dropped.
    pub(super) lost: Option<String>,
    pub(super) last_turn: u64,
    /// Where partitions may be found, and of those the ones not yet found empty.
    all_sources: &'static [Source],
    sources: &'static [Source],
    /// Where in the current source to go on.
    next_seq: u32,
    /// The current source has no more that may be claimed ahead.
    ahead_is_spent: bool,
    /// How long a partition takes, over how many, and how long a claim does.
    pace: Duration,
    measured: u32,
    claim_time: Duration,
}

impl Serving {
    pub(super) fn new(
        job: Arc<Definition>,
        step_index: usize,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            job,
            step_index,
            scope: None,
            stopping,
            master: None,
            is_live: true,
            held: BTreeSet::new(),
            has_news: false,
            lost: None,
            last_turn: 0,
            all_sources: &[],
            sources: &[],
            next_seq: 0,
            ahead_is_spent: false,
            pace: Duration::ZERO,
            measured: 0,
            claim_time: Duration::ZERO,
        }
    }

    pub(super) fn observe(&mut self, sighting: &Sighting, me: NodeId) {
        (self.is_live, self.master) = (true, sighting.master);
        if sighting.status == ExecutionStatus::Stopping {
            self.stopping.cancel();
        }
        let is_shut_out =
            sighting.confined_to.as_deref().is_some_and(|to| !parse_node_list(to).contains(&me));
        self.all_sources = if !sighting.has_pending || is_shut_out {
            &[]
        } else if self.job.steps[self.step_index].splitter.is_some() {
            &[Source::Own, Source::Unplaced, Source::Steal]
        } else {
            &[Source::Unplaced]
        };
        (self.sources, self.next_seq, self.ahead_is_spent) = (self.all_sources, 0, false);
    }

    pub(super) fn may_have_work(&self) -> bool {
        self.is_live && !self.sources.is_empty() && !self.stopping.is_cancelled()
    }

    fn cap(&self) -> Option<u32> {
        self.job.steps[self.step_index].settings.max_running
    }

    pub(super) fn note_end(&mut self, took: Option<Duration>) {
        self.has_news = true;
        if let Some(took) = took {
            self.measured = self.measured.saturating_add(1);
            self.pace = (self.pace * (self.measured.min(64) - 1) + took) / self.measured.min(64);
        }
        if self.cap().is_some() {
            // A claim that found nothing may have met the cap, under which there is room now.
            (self.sources, self.next_seq) = (self.all_sources, 0);
        }
    }

    /// How much work to claim at once for each slot. It grows when the database is slow or busy.
    pub(super) fn horizon(&self) -> Duration {
        (self.claim_time * CLAIM_SHARE).clamp(HORIZONS.0, HORIZONS.1)
    }

    /// How many partitions to have waiting for a slot: none, unless they have proved short.
    pub(super) fn ahead(&self, slots: u32) -> u32 {
        if self.cap().is_some() || self.ahead_is_spent {
            return 0;
        }
        let per_slot =
            (self.horizon().as_nanos() / self.pace.as_nanos().max(1)).min(MOST_AHEAD.into());
        (per_slot as u32 * slots).min(self.measured.saturating_mul(16)).min(MOST_AHEAD)
    }

    /// The next claim: for `share` free slots, or ahead of them if partitions have proved short.
    pub(super) fn next_claim(
        &self,
        key: StepKey,
        node: NodeId,
        share: u32,
        slots: u32,
    ) -> Option<Claim> {
        let ahead = self.ahead(slots);
        let ((execution, step), source) = (key, *self.sources.first()?);
        let (limit, ahead) = (ahead.max(share), ahead > share);
        Some(Claim {
            node,
            execution,
            step,
            source,
            first: self.next_seq,
            limit,
            ahead,
            cap: self.cap(),
        })
    }

    /// Notes what a claim brought, and returns its entry in the history.
    pub(super) fn note_claim(
        &mut self,
        claim: &Claim,
        rows: &[ClaimedRow],
        took: Duration,
    ) -> Option<(i64, NewEvent)> {
        self.claim_time = (self.claim_time * 3 + took) / 4;
        self.held.extend(rows.iter().map(|row| row.id));
        // A source is empty only when a look from its start says so. Stealing has no one order.
        let goes_on = rows.len() == claim.limit as usize && claim.source != Source::Steal;
        self.next_seq = rows.last().filter(|_| goes_on).map_or(0, |last| last.seq + 1);
        if rows.len() < claim.limit as usize && (claim.ahead || claim.first == 0) {
            self.ahead_is_spent = claim.ahead;
            if !claim.ahead {
                self.sources = self.sources.get(1..).unwrap_or_default();
            }
        }
        let first = rows.first()?;
        let kind = if claim.source == Source::Steal { "stolen" } else { "claimed" };
        let mut event = NewEvent::of_node(kind, claim.node).step(claim.step).partition(first.seq);
        event.execution = Some(claim.execution);
        event.detail = (rows.len() > 1).then(|| format!("and {} more", rows.len() - 1));
        Some((first.started_at?, event))
    }
}
