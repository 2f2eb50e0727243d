//! The compare-and-set contracts: everything that a node or a client may do to the tables.
//!
//! Each operation is one transaction. After a connection error it may have landed, or may yet land
//! (R3), and repeating it is always safe.

mod types;

use async_trait::async_trait;

pub use types::*;

use super::rows::{ClaimedRow, ExecutionRow, NodeRow, PartitionRow, Sighting, StepRow, Totals};
use crate::Result;
use crate::job::Manifest;
use crate::state::{ExecutionId, ExecutionStatus, NodeId, PartitionId, StepId, StepStatus};

/// Joining, heartbeats and removal (R6, R7).
#[async_trait]
pub trait Membership {
    /// Adds an ACTIVE node under a new id, unless one with its token is there.
    async fn join(&mut self, node: &NewNode) -> Result<NodeId>;

    /// Stamps a heartbeat with the database's clock. `false` means that the node was removed.
    async fn heartbeat(&mut self, node: NodeId, running: u32, draining: bool) -> Result<bool>;

    /// Every node, oldest first.
    async fn nodes(&mut self) -> Result<Vec<NodeRow>>;

    /// Marks a node UNREACHABLE, unless it has beaten since it was `seen`.
    async fn mark_unreachable(&mut self, seen: &NodeRow) -> Result<bool>;

    /// Removes a node, unless it has beaten since it was `seen`.
    async fn remove(&mut self, seen: &NodeRow, by: NodeId) -> Result<bool>;

    /// Deletes the row of a node that has drained.
    async fn leave(&mut self, node: NodeId) -> Result<()>;

    /// Publishes a job, so that a client with no definition can launch it.
    async fn publish(&mut self, manifest: &Manifest) -> Result<()>;

    /// The version of a job to launch: the last published among those that a live node has, or
    /// else the last published.
    async fn manifest(&mut self, job: &str) -> Result<Option<Manifest>>;
}

/// What any client may do to executions (R11, R13), and how a node comes to lead one (R9).
#[async_trait]
pub trait Executions {
    /// Starts, resumes or finds the execution of an instance. At most one is ever live (P6).
    async fn launch(&mut self, launch: &Launch<'_>) -> Result<(ExecutionId, Launched)>;

    /// Asks a live execution to stop. `false` if it is stopping already, or has ended.
    async fn request_stop(&mut self, execution: ExecutionId, actor: &str) -> Result<bool>;

    /// Gives up the latest execution of an instance, if it failed or stopped with nothing in doubt.
    async fn abandon(&mut self, execution: ExecutionId, actor: &str) -> Result<()>;

    /// Settles a partition that is in doubt, unless it has been written since it was `seen`. It
    /// joins the open transaction, if there is one.
    async fn resolve(
        &mut self,
        execution: ExecutionId,
        step: StepId,
        seen: &PartitionRow,
        resolution: &Resolution,
        actor: &str,
    ) -> Result<bool>;

    /// Becomes master of a live execution whose master is gone, if its epoch is still `epoch`. A
    /// client that finishes a stop passes no node.
    async fn take_over(
        &mut self,
        execution: ExecutionId,
        epoch: i64,
        node: Option<NodeId>,
    ) -> Result<Option<Master>>;

    /// Leaves the executions that a node leads to others.
    async fn release_masterships(&mut self, node: NodeId) -> Result<()>;

    /// Every live execution, with the steps that it runs.
    async fn survey(&mut self) -> Result<Vec<Sighting>>;

    /// One execution.
    async fn execution(&mut self, execution: ExecutionId) -> Result<ExecutionRow>;

    /// The steps of an execution's generation, in order.
    async fn steps(&mut self, execution: &ExecutionRow) -> Result<Vec<StepRow>>;

    /// Up to `limit` partitions of a step, in order, from the one numbered `first`.
    async fn partitions(
        &mut self,
        step: StepId,
        first: u32,
        limit: u32,
    ) -> Result<Vec<PartitionRow>>;

    /// The partitions of a step that are in doubt.
    async fn doubts(&mut self, step: StepId) -> Result<Vec<PartitionRow>>;

    /// Counts and sums the partitions of a step.
    async fn totals(&mut self, step: StepId) -> Result<Totals>;
}

/// What the master does to its execution. Every operation starts with an update that is guarded by
/// the epoch, and fails with [`Deposed`](crate::Error::Deposed) if that matches nothing (R9).
#[async_trait]
pub trait Mastership {
    /// Only the guarded update. After it, nothing that an earlier try sent can still land (R3).
    async fn confirm(&mut self, master: &Master) -> Result<()>;

    /// Takes all the locks and moves STARTING to STARTED, or queues for them and returns `false`.
    async fn start(&mut self, master: &Master, locks: &[String]) -> Result<bool>;

    /// Moves a step that has no running partitions to SPLITTING, SKIPPED, FAILED or STOPPED.
    async fn mark_step(
        &mut self,
        master: &Master,
        step: StepId,
        status: StepStatus,
        error: Option<&str>,
    ) -> Result<bool>;

    /// Writes a step's partitions, their number and STARTED, unless it has been split (R4).
    async fn split(&mut self, master: &Master, step: StepId, split: &Split) -> Result<bool>;

    /// Moves a step that an earlier execution split to STARTED, with any revised partitions.
    async fn resume(&mut self, master: &Master, step: StepId, revised: &[Revision])
    -> Result<bool>;

    /// Changes the nodes that a step is confined to.
    async fn confine(&mut self, master: &Master, step: StepId, nodes: &[NodeId]) -> Result<()>;

    /// Drops the claims of nodes that are gone (R8), and returns how many.
    async fn recover_orphans(&mut self, master: &Master, step: StepId) -> Result<u64>;

    /// Takes PENDING partitions off nodes that are gone or draining, and returns how many.
    async fn clear_placements(&mut self, master: &Master, step: StepId) -> Result<u64>;

    /// Turns a step's PENDING partitions to STOPPED.
    async fn stop_pending(&mut self, master: &Master, step: StepId) -> Result<()>;

    /// Ends a STARTED step, or returns `None` while a partition is live. It completes only if its
    /// COMPLETED partitions number what the split recorded, and it has its aggregate (R10).
    async fn end_step(
        &mut self,
        master: &Master,
        step: StepId,
        aggregate: &Aggregate,
    ) -> Result<Option<StepStatus>>;

    /// Ends the execution and frees its locks, or returns `false` while a step is live.
    async fn end(
        &mut self,
        master: &Master,
        status: ExecutionStatus,
        error: Option<&str>,
    ) -> Result<bool>;
}

/// What a node does to partitions. Every write raises the version, and an owner's write is guarded
/// by it (R1).
#[async_trait]
pub trait Claims {
    /// Claims PENDING partitions of a step that the execution runs, passing over locked rows (R5).
    async fn claim(&mut self, claim: &Claim) -> Result<Vec<ClaimedRow>>;

    /// Commits the intent of a non-transferable chunk (R13), or fails with
    /// [`Fenced`](crate::Error::Fenced).
    async fn intend(&mut self, fence: &mut Fence, intent: &Intent) -> Result<()>;

    /// Adds the skips and the checkpoint to the open transaction, if any, and commits (R2). It
    /// clears the intent. On [`Fenced`](crate::Error::Fenced) everything is rolled back.
    async fn commit_chunk(&mut self, fence: &mut Fence, chunk: &ChunkCommit) -> Result<()>;

    /// Ends or releases partitions, and returns how many were still their owner's.
    async fn end_partitions(&mut self, endings: &[(Fence, Ending)]) -> Result<u64>;

    /// Drops the claims in a node's name that it does not hold (R14), and returns how many.
    async fn disown(
        &mut self,
        node: NodeId,
        execution: ExecutionId,
        step: StepId,
        held: &(dyn Fn(PartitionId) -> bool + Sync),
        reason: &str,
    ) -> Result<u64>;
}
