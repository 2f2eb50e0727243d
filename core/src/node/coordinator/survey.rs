//! Looking at every live execution: which steps to serve, and which executions to lead.

use std::sync::atomic::Ordering;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Coordinator;
use crate::Result;
use crate::node::claiming::Serving;
use crate::node::leader;
use crate::signal::Signal;
use crate::state::ExecutionStatus;
use crate::store::Store;
use crate::store::contract::{Executions, Master};
use crate::store::rows::Sighting;

impl Coordinator {
    pub(super) async fn survey(&mut self, store: &mut Store<'_>) -> Result<()> {
        let (life, node) = (self.life.clone(), self.life.node.clone());
        let sightings = store.survey().await?;
        life.cluster_is_busy.store(!sightings.is_empty(), Ordering::Relaxed);
        self.survey_at = Instant::now() + node.poll * if sightings.is_empty() { 3 } else { 1 };
        self.leading.retain(|_, task| !task.is_finished());
        self.steps.values_mut().for_each(|serving| serving.is_live = false);
        for sighting in &sightings {
            if let (Some(job), Some(step)) = (node.job(&sighting.job_key), sighting.step)
                && let Some(index) =
                    sighting.step_name.as_deref().and_then(|name| job.step_index(name))
            {
                let new = || Serving::new(job.clone(), index, node.draining.child_token());
                self.steps
                    .entry((sighting.execution, step))
                    .or_insert_with(new)
                    .observe(sighting, life.id);
            }
        }
        self.steps.retain(|_, serving| serving.is_live || !serving.held.is_empty());
        self.venues.retain(|id, _| sightings.iter().any(|sighting| sighting.execution == *id));
        if self.steps.is_empty() {
            self.outbox.rest();
        }
        for sighting in sightings.chunk_by(|a, b| a.execution == b.execution).map(|same| &same[0]) {
            self.see_to_master(store, sighting).await?;
        }
        Ok(())
    }

    /// Resumes a mastership in this node's name (R14), or takes over one that is vacant (R9).
    async fn see_to_master(&mut self, store: &mut Store<'_>, sighting: &Sighting) -> Result<()> {
        let life = self.life.clone();
        let &Sighting { execution, epoch, master, .. } = sighting;
        let is_mine = master == Some(life.id);
        if self.draining_since.is_some() {
            if is_mine {
                store.release_masterships(life.id).await?;
                life.signal(store, Signal::Changed).await?;
            }
            return Ok(());
        }
        if self.leading.contains_key(&execution)
            || !(is_mine || master.is_none())
            || !life.health.is_good()
        {
            return Ok(());
        }
        let task = match life.node.job(&sighting.job_key) {
            Some(job) => {
                let master = match is_mine {
                    true => Some(Master { execution, epoch, node: master }),
                    false => store.take_over(execution, epoch, Some(life.id)).await?,
                };
                let Some(master) = master else { return Ok(()) };
                // What a client has just launched has had no master to take over from.
                let took_over = !is_mine && sighting.status != ExecutionStatus::Starting;
                tokio::spawn(
                    leader::lead(life.clone(), job.clone(), master, took_over).in_current_span(),
                )
            }
            None if sighting.status == ExecutionStatus::Stopping => {
                tokio::spawn(leader::finish_foreign_stop(life, execution).in_current_span())
            }
            None => return Ok(()),
        };
        self.leading.insert(execution, AbortOnDropHandle::new(task));
        Ok(())
    }
}
