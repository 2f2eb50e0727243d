//! The master of one execution. It holds nothing that the rows do not, so after any error it simply
//! starts again from them (R9).

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use tokio::task::JoinSet;
use tracing::Instrument;

use super::leading_step::LeadingStep;
use super::life::Life;
use crate::error::{contained, describe};
use crate::job::EventKind;
use crate::job::definition::Definition;
use crate::job::scope::{Scope, Venue};
use crate::signal::Signal;
use crate::state::{ExecutionId, ExecutionStatus, StepStatus};
use crate::store::Store;
use crate::store::contract::{Executions, Master, Mastership, Membership};
use crate::store::marks::Owner;
use crate::store::rows::StepRow;
use crate::{Error, Result, limits};

#[derive(Clone)]
pub(super) struct Leader {
    pub(super) life: Arc<Life>,
    pub(super) job: Arc<Definition>,
    pub(super) master: Master,
    pub(super) owner: Owner,
    /// How often user code that runs on the master has met an outage.
    pub(super) hook_outages: Arc<AtomicU32>,
}

pub(super) async fn lead(life: Arc<Life>, job: Arc<Definition>, master: Master, took_over: bool) {
    let span =
        tracing::info_span!("execution", job = job.manifest.name, execution = master.execution.0);
    if took_over {
        tracing::info!(parent: &span, epoch = master.epoch, "took the execution over");
        metrics::counter!("rowcall_takeovers_total").increment(1);
    }
    let mut leader =
        Leader { owner: life.owner(), life, job, master, hook_outages: Arc::default() };
    loop {
        let run = leader.run().instrument(span.clone());
        match leader.owner.lost.run_until_cancelled(run).await {
            Some(Ok(()) | Err(Error::Deposed(_) | Error::UnknownExecution(_))) => return,
            Some(Err(error)) => {
                tracing::warn!(parent: &span, %error, "leading failed, and is tried again")
            }
            None => leader.owner = leader.life.owner(),
        }
        tokio::time::sleep(leader.life.node.poll).await;
        leader.life.health.restored().await;
    }
}

impl Leader {
    pub(super) async fn store(&self) -> Result<Store<'static>> {
        Store::pooled(&self.life.node.database, &self.owner).await
    }

    async fn run(&self) -> Result<()> {
        let mut store = self.store().await?;
        store.confirm(&self.master).await?;
        let venue = self.life.venue(&self.job, store.execution(self.master.execution).await?);
        let steps = store.steps(&venue.execution).await?;
        drop(store);
        if venue.execution.status == ExecutionStatus::Starting {
            let admit = async {
                // An instance that has begun keeps its identity, whatever a new version adds.
                if steps.iter().all(|step| step.started_at.is_none()) {
                    self.job.check_spelling(&venue.execution.params)?;
                }
                self.job.params.admit(&venue.execution.params)
            };
            match contained(admit).await {
                Ok(locks) => self.start(&venue, &locks).await?,
                Err(failure) => {
                    return self
                        .end(&venue, ExecutionStatus::Failed, Some(describe(&failure)))
                        .await;
                }
            }
        }
        let (status, error) = ending(&self.run_steps(&venue, steps).await?);
        self.end(&venue, status, error).await
    }

    /// Waits for the locks, or for a stop.
    async fn start(&self, venue: &Venue, locks: &[String]) -> Result<()> {
        let mut news = self.life.node.hub.watch(self.master.execution);
        loop {
            let mut store = self.store().await?;
            if store.start(&self.master, locks).await? {
                venue.emit(None, None, EventKind::JobStarted);
                return Ok(());
            }
            if store.execution(self.master.execution).await?.status != ExecutionStatus::Starting {
                return Ok(());
            }
            drop(store);
            news.wait(self.life.node.poll).await;
        }
    }

    /// Runs each step whose turn has come, until none runs, and returns the steps.
    async fn run_steps(&self, venue: &Arc<Venue>, mut rows: Vec<StepRow>) -> Result<Vec<StepRow>> {
        rows.iter().for_each(|row| venue.remember(row));
        let mut unled: Vec<(usize, usize)> = (rows.iter().enumerate())
            .filter(|(_, row)| !row.status.is_done())
            .filter_map(|(at, row)| Some((at, self.job.step_index(&row.name)?)))
            .collect();
        let mut tasks = JoinSet::new();
        loop {
            let execution = self.store().await?.execution(self.master.execution).await?;
            let is_stopping = execution.status == ExecutionStatus::Stopping;
            let may_begin = !is_stopping && rows.iter().all(|row| row.status != StepStatus::Failed);
            let has_turn = |&mut (at, index): &mut (usize, usize)| match rows[at].status {
                StepStatus::Pending => may_begin && venue.awaited(index).next_back().is_none(),
                status => status.is_live(),
            };
            for (at, index) in unled.extract_if(.., has_turn) {
                let (row, stopping) = (rows[at].clone(), self.life.node.draining.child_token());
                let span = tracing::info_span!("step", step = row.name);
                let scope = Scope::new(venue.clone(), index, row.id, stopping);
                let run = LeadingStep { leader: self.clone(), scope, row }.run(is_stopping);
                tasks.spawn(async move { run.await.map(|()| at) }.instrument(span));
            }
            let Some(first) = tasks.join_next().await else { return Ok(rows) };
            let mut store = self.store().await?;
            let mut ended = Some(first);
            while let Some(step) = ended {
                let at = step.map_err(|error| Error::Refused(error.to_string()))??;
                rows[at] = store.step(rows[at].id).await?;
                venue.remember(&rows[at]);
                ended = tasks.try_join_next();
            }
        }
    }

    async fn end(
        &self,
        venue: &Venue,
        status: ExecutionStatus,
        error: Option<String>,
    ) -> Result<()> {
        let mut store = self.store().await?;
        let had_locks = store.holds_locks(self.master.execution).await?;
        if !store.end(&self.master, status, error.as_deref()).await? {
            return Err(Error::Refused(format!("the execution could not yet become {status}")));
        }
        venue.emit(None, None, EventKind::JobEnded { status, error: error.as_deref() });
        let news =
            if had_locks { Signal::Changed } else { Signal::Progress(self.master.execution) };
        self.life.signal(&mut store, news).await
    }
}

/// How an execution ends when none of its steps runs or can begin.
fn ending(steps: &[StepRow]) -> (ExecutionStatus, Option<String>) {
    match steps.iter().find(|step| step.status == StepStatus::Failed) {
        Some(StepRow { name, error, .. }) => {
            let error = format!("step {name}: {}", error.as_deref().unwrap_or("it failed"));
            (ExecutionStatus::Failed, Some(limits::message(&error)))
        }
        None if steps.iter().all(|step| step.status.is_done()) => {
            (ExecutionStatus::Completed, None)
        }
        None => (ExecutionStatus::Stopped, None),
    }
}

/// Finishes the stop of an execution that has no master and no live owner, without its definition,
/// so that a job whose version has left the cluster can be restarted on the new one (R11).
pub(crate) async fn finish_stop(store: &mut Store<'_>, id: ExecutionId) -> Result<()> {
    let execution = store.execution(id).await?;
    let has_job = |node: &crate::store::rows::NodeRow| node.has_job(&execution.job_key);
    if execution.status != ExecutionStatus::Stopping || store.nodes().await?.iter().any(has_job) {
        return Ok(());
    }
    let Some(master) = store.take_over(id, execution.epoch, None).await? else { return Ok(()) };
    for step in store.steps(&execution).await?.iter().filter(|step| step.status.is_live()) {
        store.recover_orphans(&master, step.id).await?;
        store.stop_pending(&master, step.id).await?;
        store.halt_step(&master, step.id).await?;
    }
    let (status, error) = ending(&store.steps(&execution).await?);
    store.end(&master, status, error.as_deref()).await?;
    store.signal(&Signal::Changed).await
}

pub(super) async fn finish_foreign_stop(life: Arc<Life>, execution: ExecutionId) {
    let owner = life.owner();
    let finish = async {
        finish_stop(&mut Store::pooled(&life.node.database, &owner).await?, execution).await
    };
    if let Some(Err(error)) = owner.lost.run_until_cancelled(finish).await {
        tracing::debug!(%error, execution = execution.0, "a stop could not be finished yet");
    }
}
