//! The loop that decides what a node does. It alone claims, so it always knows what it holds (R14).

mod survey;

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::claiming::Serving;
use super::life::Life;
use super::outbox::Outbox;
use super::slot::{self, Done, StepKey};
use crate::Result;
use crate::job::scope::{Scope, Venue};
use crate::run::Finish;
use crate::signal::Signal;
use crate::state::ExecutionId;
use crate::store::contract::{Claims, Ending, Executions, Membership};
use crate::store::{NewEvent, Store, within};

/// How long the history of claims gathers at least. It is written once a heartbeat at most.
const HISTORY_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Coordinator {
    life: Arc<Life>,
    slots: Arc<Semaphore>,
    steps: BTreeMap<StepKey, Serving>,
    venues: BTreeMap<ExecutionId, Arc<Venue>>,
    running: JoinSet<Done>,
    leading: BTreeMap<ExecutionId, AbortOnDropHandle<()>>,
    outbox: Outbox,
    history: Vec<(i64, NewEvent)>,
    survey_at: Instant,
    audit_at: Instant,
    history_at: Option<Instant>,
    next_history: Instant,
    turns: u64,
    draining_since: Option<Instant>,
}

impl Coordinator {
    pub(super) fn new(life: Arc<Life>) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(life.node.settings.concurrency)),
            life,
            steps: BTreeMap::new(),
            venues: BTreeMap::new(),
            running: JoinSet::new(),
            leading: BTreeMap::new(),
            outbox: Outbox::default(),
            history: Vec::new(),
            survey_at: Instant::now(),
            audit_at: Instant::now(),
            history_at: None,
            next_history: Instant::now(),
            turns: 0,
            draining_since: None,
        }
    }

    /// Returns when the node has drained.
    pub(super) async fn run(mut self) -> Result<()> {
        let node = self.life.node.clone();
        let mut reported = false;
        loop {
            let began = Instant::now();
            let Err(error) = self.run_on_one_connection().await else { return Ok(()) };
            let is_hopeless =
                self.draining_since.is_some_and(|t| t.elapsed() > node.settings.remove_after);
            if is_hopeless && self.running.is_empty() {
                return Err(error);
            }
            if !std::mem::replace(&mut reported, true) || began.elapsed() > node.settings.heartbeat
            {
                tracing::warn!(%error, "coordination failed, and is tried again");
            }
            // A claim may have landed although its reply was lost.
            (self.survey_at, self.audit_at) = (Instant::now(), Instant::now());
            tokio::time::sleep(node.poll.min(Duration::from_millis(500))).await;
            self.gather_ended();
            self.note_drain();
        }
    }

    async fn run_on_one_connection(&mut self) -> Result<()> {
        let (life, patience) = (self.life.clone(), self.life.node.patience);
        let mut store =
            within(patience, Store::dedicated(&life.node.database, &life.owner())).await?;
        loop {
            within(patience, self.round(&mut store)).await?;
            if self.draining_since.is_some() && self.running.is_empty() && self.outbox.is_empty() {
                return within(patience, self.leave(&mut store)).await;
            }
            self.wait().await;
        }
    }

    async fn round(&mut self, store: &mut Store<'_>) -> Result<()> {
        self.outbox.flush(&self.life, store).await?;
        for (step, fence) in self.outbox.settled.drain(..) {
            self.steps.get_mut(&step).map(|serving| serving.held.remove(&fence.partition));
        }
        if Instant::now() >= self.survey_at {
            self.survey(store).await?;
        }
        self.claim(store).await?;
        self.publish_load();
        if Instant::now() >= self.audit_at {
            self.audit(store).await?;
        }
        self.tell_masters(store).await?;
        if self.history_at.is_some_and(|at| Instant::now() >= at) {
            self.write_history(store).await?;
        }
        Ok(())
    }

    async fn wait(&mut self) {
        let node = self.life.node.clone();
        let deadline = self.history_at.map_or(self.survey_at, |at| at.min(self.survey_at));
        tokio::select! {
            biased;
            () = node.draining.cancelled(), if self.draining_since.is_none() => self.note_drain(),
            () = node.hub.coordinator.notified() => self.survey_at = Instant::now(),
            Some(sent) = self.outbox.sending.join_next() => match sent {
                Ok(sent) => self.outbox.absorb(sent),
                Err(_) => self.life.over.cancel(),
            },
            Some(done) = self.running.join_next() => {
                self.absorb(done);
                self.await_batch().await;
            }
            () = sleep_until(deadline) => {}
        }
        self.gather_ended();
    }

    /// Lets endings gather while more partitions are waiting to run.
    async fn await_batch(&mut self) {
        let horizon = self.steps.values().map(Serving::horizon).max().unwrap_or_default();
        let (deadline, enough) = (Instant::now() + horizon, self.enough());
        while self.running.len() >= enough
            && let Ok(Some(done)) = timeout_at(deadline, self.running.join_next()).await
        {
            self.absorb(done);
        }
    }

    fn note_drain(&mut self) {
        if self.life.node.draining.is_cancelled() && self.draining_since.is_none() {
            tracing::info!("node draining");
            (self.draining_since, self.survey_at) = (Some(Instant::now()), Instant::now());
            self.leading.clear();
        }
    }

    fn gather_ended(&mut self) {
        while let Some(done) = self.running.try_join_next() {
            self.absorb(done);
        }
        self.publish_load();
    }

    fn publish_load(&self) {
        let running = self.running.len().min(self.life.node.settings.concurrency) as u32;
        if self.life.running.swap(running, Ordering::Relaxed) != running {
            metrics::gauge!("rowcall_running_partitions", "node" => self.life.node.name.clone())
                .set(running);
        }
    }

    fn absorb(&mut self, done: Result<Done, tokio::task::JoinError>) {
        // If a slot itself has failed, nothing says which partition it held: start a new life.
        let Ok(Done { step, fence, finish, took }) = done else { return self.life.over.cancel() };
        let Some(serving) = self.steps.get_mut(&step) else { return };
        serving.note_end(took);
        match finish {
            Finish::End(ending) => return self.outbox.push(step, fence, ending),
            Finish::Interrupted if self.life.node.draining.is_cancelled() => {
                return self.outbox.push(step, fence, Ending::Released);
            }
            Finish::Interrupted => return self.outbox.push(step, fence, Ending::Stopped),
            Finish::Lost(reason) => (serving.lost, self.audit_at) = (Some(reason), Instant::now()),
            Finish::Committed => {}
        }
        serving.held.remove(&fence.partition);
    }

    /// With this many partitions in hand, no more are claimed. Short ones of a step that has no
    /// rival are claimed while the last are still running.
    fn enough(&self) -> usize {
        let slots = self.life.node.settings.concurrency;
        let mut hungry = self.steps.values().filter(|serving| serving.may_have_work());
        match (hungry.next(), hungry.next()) {
            (Some(only), None) => slots.max(only.ahead(slots as u32) as usize),
            _ => slots,
        }
    }

    /// Fills the free slots, first for the step that holds the fewest, so no job starves another.
    async fn claim(&mut self, store: &mut Store<'_>) -> Result<()> {
        let life = self.life.clone();
        let slots = life.node.settings.concurrency;
        while self.running.len() < self.enough() && life.health.is_good() {
            let rivals = self.steps.values().filter(|serving| serving.may_have_work()).count();
            let hungry = self.steps.iter_mut().filter(|(_, serving)| serving.may_have_work());
            let Some((&key, serving)) = hungry.min_by_key(|(_, s)| (s.held.len(), s.last_turn))
            else {
                break;
            };
            let share = slots.saturating_sub(self.running.len()).div_ceil(rivals) as u32;
            let Some(claim) = serving.next_claim(key, life.id, share, slots as u32) else { break };
            let asked = Instant::now();
            let rows = store.claim(&claim).await?;
            let took = asked.elapsed();
            self.turns += 1;
            serving.last_turn = self.turns;
            if !rows.is_empty() && serving.scope.is_none() {
                let venue = match self.venues.entry(key.0) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(life.venue(&serving.job, store.execution(key.0).await?))
                    }
                };
                venue.catch_up(store, serving.step_index).await?;
                let stopping = serving.stopping.clone();
                serving.scope =
                    Some(Scope::new(venue.clone(), serving.step_index, key.1, stopping));
            }
            if let Some(event) = serving.note_claim(&claim, &rows, took) {
                self.history.push(event);
                self.history_at
                    .get_or_insert(self.next_history.max(Instant::now() + HISTORY_DELAY));
            }
            let Some(scope) = &serving.scope else { continue };
            for row in rows {
                let seed = life.node.rng.lock().u64(..);
                let run = slot::run(life.clone(), self.slots.clone(), scope.clone(), row, seed);
                self.running.spawn(run.in_current_span());
            }
        }
        Ok(())
    }

    /// Drops the claims in this node's name that it does not hold (R14).
    async fn audit(&mut self, store: &mut Store<'_>) -> Result<()> {
        for (&(execution, step), serving) in &mut self.steps {
            let reason = serving.lost.as_deref().unwrap_or("the reply to its claim was lost");
            let held = |partition| serving.held.contains(&partition);
            if store.disown(self.life.id, execution, step, &held, reason).await? > 0 {
                serving.has_news = true;
                self.life.signal(store, Signal::Changed).await?;
            }
        }
        self.audit_at = Instant::now() + self.life.node.settings.heartbeat;
        Ok(())
    }

    /// A step can be over only when this node holds nothing of it, so only then is it worth saying.
    async fn tell_masters(&mut self, store: &mut Store<'_>) -> Result<()> {
        for (&(execution, step), serving) in &mut self.steps {
            if serving.held.is_empty() && std::mem::take(&mut serving.has_news) {
                match serving.master == Some(self.life.id) {
                    true => self.life.node.hub.deliver(&Signal::Progress(execution), None),
                    // Every node hears a signal, so only those that finish last send one.
                    false if store.has_live_partitions(step).await? => {}
                    false => store.signal(&Signal::Progress(execution)).await?,
                }
            }
        }
        Ok(())
    }

    async fn write_history(&mut self, store: &mut Store<'_>) -> Result<()> {
        (self.history_at, self.next_history) =
            (None, Instant::now() + self.life.node.settings.heartbeat);
        store.record_all(&std::mem::take(&mut self.history)).await
    }

    /// R12. Whatever is still in the node's name is an orphan at once.
    async fn leave(&mut self, store: &mut Store<'_>) -> Result<()> {
        if !self.history.is_empty() {
            self.write_history(store).await?;
        }
        self.life.is_leaving.store(true, Ordering::SeqCst);
        store.leave(self.life.id).await?;
        store.signal(&Signal::Changed).await?;
        tracing::info!("node left");
        Ok(())
    }
}
