//! One claim of one partition, and the writes that its owner makes.

use std::sync::Arc;

use anyhow::bail;

use super::judge::{Judge, Retries};
use crate::job::output::{decode, encode};
use crate::job::scope::Scope;
use crate::job::{EventKind, Phase, State};
use crate::node::Health;
use crate::store::Store;
use crate::store::contract::{Checkpoint, ChunkCommit, Claims, Fence, Intent};
use crate::store::marks::Owner;
use crate::store::rows::ClaimedRow;
use crate::{Context, Failure, StepResult};

/// What the partition's row holds, as of this owner's last write.
pub(crate) struct Attempt {
    pub(super) scope: Arc<Scope>,
    pub(super) owner: Owner,
    health: Arc<Health>,
    pub(super) base: Context,
    pub(super) row: ClaimedRow,
    pub(crate) fence: Fence,
    holds_intent: bool,
    retries: Retries,
    seed: u64,
}

impl Attempt {
    pub(crate) fn new(
        scope: Arc<Scope>,
        owner: Owner,
        health: Arc<Health>,
        row: ClaimedRow,
        seed: u64,
    ) -> Self {
        let partition = Some((row.seq, row.attempt, row.transferable));
        let base = Context::base(scope.clone(), owner.clone(), partition);
        let (fence, retries) = (Fence::from(&row), Retries::default());
        Self { scope, owner, health, base, row, fence, holds_intent: false, retries, seed }
    }

    pub(super) fn judge(&self) -> Judge {
        let (scope, replayable) = (self.scope.clone(), self.row.transferable);
        Judge { scope, replayable, retries: self.retries, seed: self.seed }
    }

    pub(super) fn count_retry(&mut self, failure: &Failure) -> u32 {
        match self.judge().is_transient(failure) {
            true => self.retries.transient += 1,
            false => self.retries.declared += 1,
        }
        self.retries.transient + self.retries.declared
    }

    pub(super) fn emit(&self, kind: EventKind<'_>) {
        self.scope.emit(Some(self.row.seq), kind);
    }

    pub(super) fn checkpoint(&self) -> StepResult<Checkpoint> {
        Ok(decode::<Option<Checkpoint>>(self.row.checkpoint.as_deref())?.unwrap_or_default())
    }

    /// Whether an interruption can end the attempt with nothing lost or left in doubt.
    pub(super) fn may_give_way(&self) -> bool {
        self.scope.stopping.is_cancelled() && !self.holds_intent
    }

    /// Waits while the node's heartbeats fail (R6). `false` means that no chunk is to start.
    pub(super) async fn may_start_chunk(&self) -> bool {
        tokio::select! {
            biased;
            () = self.scope.stopping.cancelled() => false,
            () = self.health.restored() => true,
        }
    }

    /// Tells the listeners, and refuses the commit of a node that has been removed or dropped.
    pub(super) fn about_to_commit(&self) -> StepResult<()> {
        self.emit(EventKind::ChunkCommitting);
        if self.owner.lost.is_cancelled() { Err(crate::Error::Fenced.into()) } else { Ok(()) }
    }

    /// Commits the intent of a chunk whose output is a `T`.
    pub(super) async fn intend<T: State>(
        &mut self,
        reaches: Checkpoint,
        items: u64,
        keys: Vec<String>,
    ) -> StepResult<()> {
        let output_type = decode::<T>(None).is_err().then(|| std::any::type_name::<T>().to_owned());
        let intent = Intent { reaches, items, keys, output_type };
        let mut store = Store::pooled(&self.scope.venue.database, &self.owner).await?;
        store.intend(&mut self.fence, &intent).await?;
        self.holds_intent = true;
        Ok(())
    }

    /// Takes from the checkpoint the output that a resolver gave for a chunk that was in doubt.
    pub(super) async fn take_supplied<T: State>(
        &mut self,
        checkpoint: &mut Checkpoint,
    ) -> StepResult<Option<T>> {
        let Some((supplied,)) = checkpoint.supplied.take() else { return Ok(None) };
        match T::deserialize(&supplied) {
            Ok(output) => Ok(Some(output)),
            Err(error) => {
                // Back in doubt is the one state in which it can be given again.
                self.intend::<T>(checkpoint.clone(), 0, Vec::new()).await?;
                bail!(
                    "the output that it was resolved with does not fit ({error}); resolve it again"
                )
            }
        }
    }

    /// Commits a chunk with the transaction that its code began, if it did.
    pub(super) async fn commit(
        &mut self,
        phase: Option<Phase>,
        checkpoint: Option<&Checkpoint>,
        output: &impl State,
        chunk: &mut ChunkCommit,
    ) -> StepResult<()> {
        chunk.checkpoint = encode("the checkpoint", &checkpoint.cloned())?;
        chunk.output = encode("the partition's output", output)?;
        let (store, after_commit) = phase.map(Phase::finish).transpose()?.unwrap_or_default();
        let mut store = match store {
            Some(store) => store,
            None => Store::pooled(&self.scope.venue.database, &self.owner).await?,
        };
        store.commit_chunk(&mut self.fence, chunk).await?;
        drop(store);
        (self.row.checkpoint, self.row.output) = (chunk.checkpoint.take(), chunk.output.take());
        self.row.read_count += chunk.read;
        (self.holds_intent, self.retries) = (false, Retries::default());
        for action in after_commit {
            // The chunk stands, so a panic here must not make it run again.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(action)).is_err() {
                tracing::error!("an action that ran after a commit panicked");
            }
        }
        Ok(())
    }
}
