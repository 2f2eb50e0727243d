//! An execution that a scenario drives through the contracts, with no node running.

use rowcall::store::Store;
use rowcall::store::rows::PartitionRow;
use rowcall::{ExecutionId, NodeId, StepId};

use super::*;

impl Site {
    /// Adds the row of a node that never beats, and that stays until the scenario takes it away.
    pub(crate) async fn enrol(&self, job: &Job) -> StepResult<NodeId> {
        let rowcall::Settings { unreachable_after, remove_after, .. } = steady(1);
        let (name, jobs) = ("a row".to_owned(), vec![job.manifest().key()]);
        let token = fastrand::i64(0..);
        let node = NewNode { name, token, jobs, slots: 1, unreachable_after, remove_after };
        Ok(self.store().await?.join(&node).await?)
    }
}

/// A job of one step, with an execution that a node's row leads.
pub(crate) struct Staged {
    pub(crate) job: Job,
    pub(crate) node: NodeId,
    pub(crate) master: Master,
    pub(crate) execution: ExecutionId,
    pub(crate) step: StepId,
}

impl Staged {
    pub(crate) async fn launch(site: &Site, job: Job) -> StepResult<Self> {
        let node = site.enrol(&job).await?;
        let mut store = site.store().await?;
        let (execution, _) = Self::submit(&mut store, &job, LaunchMode::Once, Some(node)).await?;
        let row = store.execution(execution).await?;
        let step = store.steps(&row).await?[0].id;
        let master = Master { execution, epoch: row.epoch, node: Some(node) };
        Ok(Self { job, node, master, execution, step })
    }

    /// A new instance, which is STARTING.
    pub(crate) async fn starting(site: &Site) -> StepResult<Self> {
        Self::launch(site, idle(&crate::fresh_name("job "))?).await
    }

    /// A new instance whose step has so many transferable partitions, placed on nobody.
    pub(crate) async fn running(site: &Site, partitions: usize) -> StepResult<Self> {
        let staged = Self::starting(site).await?;
        staged.split(site, &Self::plan(partitions, true, None)).await.map(|()| staged)
    }

    pub(crate) async fn split(&self, site: &Site, split: &Split) -> Checked {
        let mut store = site.store().await?;
        check!(store.start(&self.master, &[]).await?);
        check!(store.split(&self.master, self.step, split).await?);
        Ok(())
    }

    pub(crate) fn plan(partitions: usize, transferable: bool, node: Option<NodeId>) -> Split {
        let partition = NewPartition { name: None, input: None, transferable, node };
        Split { partitions: vec![partition; partitions], confined_to: None }
    }

    pub(crate) async fn submit(
        store: &mut Store<'_>,
        job: &Job,
        mode: LaunchMode,
        master: Option<NodeId>,
    ) -> rowcall::Result<(ExecutionId, Launched)> {
        let (manifest, params) = (job.manifest(), &serde_json::json!({}));
        store.launch(&Launch { manifest, params, mode, master, actor: "a scenario" }).await
    }

    pub(crate) fn claim(&self, node: NodeId, source: Source, limit: u32) -> Claim {
        let Self { execution, step, .. } = *self;
        Claim { node, execution, step, source, first: 0, limit, ahead: false, cap: None }
    }

    /// Claims the next partition that is placed on nobody.
    pub(crate) async fn take(&self, site: &Site, node: NodeId) -> StepResult<Fence> {
        let rows = site.store().await?.claim(&self.claim(node, Source::Unplaced, 1)).await?;
        rows.first().map(Fence::from).ok_or_else(|| rowcall::anyhow!("the claim found nothing"))
    }

    pub(crate) async fn partitions(&self, site: &Site) -> StepResult<Vec<PartitionRow>> {
        Ok(site.store().await?.partitions(self.step, 0, u32::MAX).await?)
    }

    pub(crate) fn intent() -> Intent {
        Intent { reaches: Checkpoint::default(), items: 1, keys: Vec::new(), output_type: None }
    }

    pub(crate) fn chunk(completes: bool) -> ChunkCommit {
        ChunkCommit { read: 1, written: 1, completes, ..ChunkCommit::default() }
    }
}
