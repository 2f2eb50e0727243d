//! What the contracts take and return.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::job::Manifest;
use crate::state::{ExecutionId, NodeId, PartitionId, StepId};
use crate::store::rows::{ClaimedRow, PartitionRow};

/// A node that is about to join. Sweepers judge it by its own thresholds.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct NewNode {
    pub name: String,
    /// A random number by which it finds its own row.
    pub token: i64,
    /// The keys of its jobs.
    pub jobs: Vec<String>,
    pub slots: u32,
    pub unreachable_after: Duration,
    pub remove_after: Duration,
}

/// A request to run an instance.
#[derive(Debug, Clone)]
pub struct Launch<'a> {
    /// The job.
    pub manifest: &'a Manifest,
    /// Every parameter, as a JSON object.
    pub params: &'a Json,
    /// What to do about earlier executions.
    pub mode: LaunchMode,
    /// The launching node, if it has the job.
    pub master: Option<NodeId>,
    /// Who asked, for the history.
    pub actor: &'a str,
}

/// What a launch does about earlier executions of its instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchMode {
    /// Resume one that failed or stopped, join a live one, and leave a completed one alone.
    Once,
    /// Run afresh, unless one is live or in doubt.
    Again,
    /// As `Once`, but run afresh if the last one completed or was abandoned.
    Repeat,
    /// Resume exactly this execution.
    Restart(ExecutionId),
}

/// What a launch came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Launched {
    /// A new execution, from the beginning.
    Started,
    /// A new execution, from the checkpoints of the last.
    Resumed,
    /// An execution was live already.
    Joined,
    /// The instance had completed, and nothing runs.
    AlreadyCompleted,
}

/// The right to lead an execution, until its epoch changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Master {
    pub execution: ExecutionId,
    pub epoch: i64,
    pub node: Option<NodeId>,
}

/// The partitions of a step, placed.
#[derive(Debug, Clone, Default)]
pub struct Split {
    /// The partitions, in order.
    pub partitions: Vec<NewPartition>,
    /// The only nodes that may run them, if the step has a fixed node count.
    pub confined_to: Option<Vec<NodeId>>,
}

/// A partition to write.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct NewPartition {
    pub name: Option<String>,
    /// JSON.
    pub input: Option<String>,
    pub transferable: bool,
    pub node: Option<NodeId>,
}

/// A partitioner's change to a stored partition, on a restart.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Revision {
    pub fence: Fence,
    pub input: String,
    pub checkpoint: Option<String>,
    /// It had completed, and is to go on from its checkpoint.
    pub reopens: bool,
}

/// A step's output as JSON, if it has one, or why the aggregator failed.
pub type Aggregate = Result<Option<String>, String>;

/// Where a claim looks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Partitions placed on the node.
    Own,
    /// Partitions placed on nobody.
    Unplaced,
    /// Transferable partitions placed on other nodes.
    Steal,
}

/// A request for partitions.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Claim {
    pub node: NodeId,
    pub execution: ExecutionId,
    pub step: StepId,
    pub source: Source,
    /// The number of the first partition to look at, which spares a search through those taken.
    pub first: u32,
    pub limit: u32,
    /// They will wait for a slot, so take only transferable ones that were never dropped (R8).
    pub ahead: bool,
    /// The most partitions of the step that may run in the whole cluster.
    pub cap: Option<u32>,
}

/// A partition, and the version that the writer last saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Fence {
    pub partition: PartitionId,
    pub version: i64,
}

impl From<&PartitionRow> for Fence {
    fn from(row: &PartitionRow) -> Self {
        Self { partition: row.id, version: row.version }
    }
}

impl From<&ClaimedRow> for Fence {
    fn from(row: &ClaimedRow) -> Self {
        Self { partition: row.id, version: row.version }
    }
}

/// Where a partition goes on from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    /// The reader's cursor, in a list of one, since `null` is a cursor too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<(Json,)>,
    /// There is nothing after the cursor.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub last: bool,
    /// The output that a resolver gave for the chunk before the cursor, not yet in the tally.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supplied: Option<(Json,)>,
}

/// A non-transferable chunk that is about to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The checkpoint that it will reach.
    pub reaches: Checkpoint,
    /// The number of its items.
    pub items: u64,
    /// What tells an operator which items they are.
    pub keys: Vec<String>,
    /// The Rust type of the output that *done* must supply, if the step has one.
    pub output_type: Option<String>,
}

/// The answer to a doubt.
#[derive(Debug, Clone, PartialEq)]
pub enum Resolution {
    /// The chunk did not happen: run it again. Safe only once the old process is dead.
    Retry,
    /// The chunk happened: go on after it. Its writes were rolled back, and are the resolver's to
    /// make. The value is a tasklet's output or a chunk's tally; `Null` if there is none.
    Done(Json),
}

/// What one chunk adds to its partition.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct ChunkCommit {
    pub checkpoint: Option<String>,
    /// The tally so far, or a tasklet's output.
    pub output: Option<String>,
    pub read: u64,
    pub written: u64,
    pub filtered: u64,
    pub skips: Option<Skips>,
    pub progress: Option<u32>,
    /// It is the last, and completes the partition.
    pub completes: bool,
}

/// The records that a chunk skipped.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Skips {
    pub step: StepId,
    pub partition_seq: u32,
    /// The most that the whole step may skip. Past it the commit is refused.
    pub limit: u64,
    pub records: Vec<Skip>,
}

/// A record that was skipped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skip {
    /// Where it is, such as `statement.csv line 12`.
    pub position: String,
    /// `read`, `process` or `write`.
    pub phase: &'static str,
    /// Its error.
    pub reason: String,
}

/// How an owner gives up a partition outside a chunk's commit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// It completed with this output, and never asked for a transaction.
    Completed(Option<String>),
    /// It failed with this error. An intent stays, and puts it in doubt.
    Failed(String),
    /// Its execution is stopping.
    Stopped,
    /// Another node may have it.
    Released,
}
