//! The endings of partitions, on their way to the database. They are fenced, so after a lost
//! connection they are simply written again.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::life::Life;
use super::slot::StepKey;
use crate::Result;
use crate::signal::Signal;
use crate::store::contract::{Claims, Ending, Fence};
use crate::store::{Store, within};

/// From this many on, they are written on a second connection while the first claims more.
const LARGE: usize = 200;
/// Up to this many wait for the second connection while it is busy.
const MOST_WAITING: usize = 8_000;

#[derive(Default)]
struct Batch {
    steps: Vec<StepKey>,
    endings: Vec<(Fence, Ending)>,
}

/// A batch that was sent on the second connection, and that connection if all went well.
pub(super) struct Sent(Arc<Batch>, Result<Store<'static>>);

#[derive(Default)]
pub(super) struct Outbox {
    waiting: Batch,
    pub(super) sending: JoinSet<Sent>,
    second: Option<Store<'static>>,
    /// The second connection failed, so the next batch goes on the first.
    is_wary: bool,
    /// Partitions that are no longer this node's to write.
    pub(super) settled: Vec<(StepKey, Fence)>,
}

impl Outbox {
    pub(super) fn push(&mut self, step: StepKey, fence: Fence, ending: Ending) {
        self.waiting.steps.push(step);
        self.waiting.endings.push((fence, ending));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.steps.is_empty() && self.sending.is_empty()
    }

    /// An idle node keeps no second connection.
    pub(super) fn rest(&mut self) {
        self.second = None;
    }

    pub(super) async fn flush(&mut self, life: &Arc<Life>, store: &mut Store<'_>) -> Result<()> {
        let count = self.waiting.steps.len();
        let can_overlap = !life.node.database.dialect().features().single_writer && !self.is_wary;
        // One that is released could be claimed here again before it was settled.
        let completes = |(_, ending): &(Fence, Ending)| matches!(ending, Ending::Completed(_));
        let overlaps = can_overlap && self.waiting.endings.iter().all(completes);
        if overlaps && !self.sending.is_empty() && count < MOST_WAITING {
            return Ok(());
        }
        if overlaps && self.sending.is_empty() && count >= LARGE {
            let (life, second) = (life.clone(), self.second.take());
            let batch = Arc::new(std::mem::take(&mut self.waiting));
            self.sending.spawn(async move {
                let send = async {
                    let mut store = match second {
                        Some(store) => store,
                        None => Store::dedicated(&life.node.database, &life.owner()).await?,
                    };
                    store.end_partitions(&batch.endings).await.map(|_| store)
                };
                Sent(batch.clone(), within(life.node.patience, send).await)
            });
        } else if count > 0 {
            let result = write(life, store, &self.waiting).await;
            // What the database refuses for its values it would refuse again: that is left to R14.
            if !result.as_ref().is_err_and(|e| e.db_kind().is_some_and(|kind| !kind.is_bad_row())) {
                let batch = std::mem::take(&mut self.waiting);
                self.settle(&batch);
            }
            self.is_wary = false;
            return result;
        }
        Ok(())
    }

    pub(super) fn absorb(&mut self, Sent(batch, result): Sent) {
        match result {
            Ok(second) => {
                self.second = Some(second);
                self.settle(&batch);
            }
            Err(_) => {
                self.is_wary = true;
                self.waiting.steps.extend(&batch.steps);
                self.waiting.endings.extend_from_slice(&batch.endings);
            }
        }
    }

    fn settle(&mut self, batch: &Batch) {
        let fences = batch.endings.iter().map(|(fence, _)| *fence);
        self.settled.extend(batch.steps.iter().copied().zip(fences));
    }
}

async fn write(life: &Life, store: &mut Store<'_>, batch: &Batch) -> Result<()> {
    store.end_partitions(&batch.endings).await?;
    if batch.endings.iter().any(|(_, ending)| *ending == Ending::Released) {
        life.signal(store, Signal::Changed).await?;
    }
    Ok(())
}
