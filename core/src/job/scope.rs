//! What all the code of one step of one execution shares on a node.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::definition::{Definition, Params, Step};
use super::{Event, EventKind, Listener};
use crate::state::{NodeId, StepId};
use crate::store::Store;
use crate::store::rows::{ExecutionRow, StepRow};
use crate::{Database, Result, StepResult};

/// An execution, as one node takes part in it.
pub(crate) struct Venue {
    pub(crate) database: Database,
    pub(crate) node: NodeId,
    pub(crate) node_listeners: Arc<[Listener]>,
    pub(crate) job: Arc<Definition>,
    pub(crate) execution: ExecutionRow,
    /// By their place in the job, the steps that are known to be done. Those never change.
    pub(crate) done: Vec<OnceLock<StepRow>>,
}

impl Venue {
    pub(crate) fn remember(&self, row: &StepRow) {
        if let Some(index) = self.job.step_index(&row.name).filter(|_| row.status.is_done()) {
            self.done[index].get_or_init(|| row.clone());
        }
    }

    /// The steps that this one waits for and that are not known to be done.
    pub(crate) fn awaited(&self, step_index: usize) -> impl DoubleEndedIterator<Item = usize> {
        let follows = &self.job.steps[step_index].follows;
        (0..follows.len()).filter(|&earlier| follows[earlier] && self.done[earlier].get().is_none())
    }

    /// Reads the steps whose outputs this one may ask for, but for those that are known.
    pub(crate) async fn catch_up(&self, store: &mut Store<'_>, step_index: usize) -> Result<()> {
        if let Some(first) = self.awaited(step_index).next() {
            let rows = store.steps_among(&self.execution, first..step_index).await?;
            rows.iter().for_each(|row| self.remember(row));
        }
        Ok(())
    }

    pub(crate) fn emit(&self, step: Option<&str>, partition: Option<u32>, kind: EventKind<'_>) {
        let (job, execution) = (&self.execution.job, self.execution.id);
        let event = Event { job, execution, node: self.node, step, partition, kind };
        event.emit(self.job.listeners.iter().chain(self.node_listeners.iter()));
    }
}

pub(crate) struct Scope {
    pub(crate) venue: Arc<Venue>,
    pub(crate) step_index: usize,
    pub(crate) step_id: StepId,

    /// Cancelled when the execution is stopping or the node is draining.
    pub(crate) stopping: CancellationToken,
    params: OnceLock<Params>,
}

impl Scope {
    pub(crate) fn new(
        venue: Arc<Venue>,
        step_index: usize,
        step_id: StepId,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self { venue, step_index, step_id, stopping, params: Default::default() })
    }

    pub(crate) fn step(&self) -> &Step {
        &self.venue.job.steps[self.step_index]
    }

    /// Decoded on first use, so that a failure is that of the user code that needed them.
    pub(crate) fn params(&self) -> StepResult<Params> {
        if let Some(params) = self.params.get() {
            return Ok(params.clone());
        }
        let params = self.venue.job.params.decode(&self.venue.execution.params)?;
        Ok(self.params.get_or_init(|| params).clone())
    }

    pub(crate) fn emit(&self, partition: Option<u32>, kind: EventKind<'_>) {
        self.venue.emit(Some(&self.step().settings.name), partition, kind);
    }
}
