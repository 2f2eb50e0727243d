//! The rows of the tables, as they are read. Times are milliseconds since 1970 on the database's
//! clock, and stored state is JSON text.

use serde::Serialize;

use crate::sql::{DbResult, Row};
use crate::state::{ExecutionId, InstanceId, NodeId, PartitionId, StepId};
use crate::state::{ExecutionStatus, NodeStatus, PartitionStatus, StepStatus};

pub(crate) trait FromRow: Sized {
    const COLUMNS: &'static [&'static str];

    fn from_row(row: &Row) -> DbResult<Self>;
}

/// Declares a struct whose fields are columns of the same names, in order.
macro_rules! row {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        #[allow(missing_docs)]
        $vis struct $name { $($(#[$doc])* $vis $field: $type,)* }

        impl $crate::store::rows::FromRow for $name {
            const COLUMNS: &'static [&'static str] = &[$(stringify!($field)),*];

            fn from_row(row: &$crate::sql::Row) -> $crate::sql::DbResult<Self> {
                let mut next = 0..;
                Ok(Self { $($field: row.get(next.next().unwrap_or(usize::MAX))?,)* })
            }
        }
    };
}

pub(crate) use row;

row! {
    /// A node.
    #[derive(Serialize)]
    pub struct NodeRow {
        id: NodeId,
        name: String,
        status: NodeStatus,
        /// The keys of the jobs that it has, with spaces between them.
        #[serde(skip)]
        jobs: Option<String>,
        slots: u32,
        running: u32,
        /// The number of its heartbeats: the value that a sweeper watches.
        beats: i64,
        started_at: i64,
        heartbeat_at: i64,
        unreachable_after_ms: i64,
        remove_after_ms: i64,
        /// The database's clock when the row was read. Not a column.
        #[serde(skip)]
        read_at: i64,
    }
}

impl NodeRow {
    /// The age of its last heartbeat.
    pub fn silent_ms(&self) -> i64 {
        self.read_at.saturating_sub(self.heartbeat_at).max(0)
    }

    /// Whether it can run the job with this key.
    pub(crate) fn has_job(&self, job_key: &str) -> bool {
        self.jobs.as_deref().is_some_and(|jobs| jobs.split(' ').any(|key| key == job_key))
    }

    /// Whether its heartbeat is overdue.
    pub fn is_silent(&self) -> bool {
        self.silent_ms() >= self.unreachable_after_ms
    }

    /// Its status by its heartbeat. With no other node to mark it, a dead node's row stays ACTIVE.
    pub fn apparent_status(&self) -> NodeStatus {
        if self.is_silent() { NodeStatus::Unreachable } else { self.status }
    }

    /// Whether it should be given new work.
    pub fn is_live(&self) -> bool {
        self.apparent_status() == NodeStatus::Active
    }
}

row! {
    /// An execution.
    #[derive(Serialize)]
    pub struct ExecutionRow {
        id: ExecutionId,
        job: String,
        job_version: String,
        /// The fingerprint of the job's definition. Only nodes that have it take part.
        #[serde(skip)]
        job_key: String,
        instance_id: InstanceId,
        /// Counts the times that the instance was run afresh, from 1.
        generation: u32,
        /// Counts the executions of the instance, from 1.
        ordinal: u32,
        #[serde(serialize_with = "as_json")]
        params: String,
        status: ExecutionStatus,
        master_id: Option<NodeId>,
        epoch: i64,
        error: Option<String>,
        created_at: i64,
        started_at: Option<i64>,
        ended_at: Option<i64>,
    }
}

row! {
    /// A step. It belongs to a generation of an instance, so a restart goes on with it.
    #[derive(Serialize)]
    pub struct StepRow {
        #[serde(skip)]
        id: StepId,
        name: String,
        #[serde(skip)]
        seq: u32,
        /// What a changed definition must keep in order to go on with the stored split.
        #[serde(skip)]
        signature: String,
        status: StepStatus,
        /// The execution that last ran it.
        execution_id: Option<ExecutionId>,
        /// Set by the split.
        partition_count: Option<u32>,
        /// The nodes that it is confined to, with spaces between them.
        #[serde(skip)]
        confined_to: Option<String>,
        /// These are the totals when it last ended, except that skips are always current.
        #[serde(skip)]
        completed_count: u32,
        #[serde(skip)]
        read_count: u64,
        #[serde(skip)]
        write_count: u64,
        #[serde(skip)]
        filter_count: u64,
        #[serde(skip)]
        skip_count: u64,
        #[serde(serialize_with = "as_optional_json")]
        output: Option<String>,
        error: Option<String>,
        /// Set once its condition has said yes.
        started_at: Option<i64>,
        split_at: Option<i64>,
        ended_at: Option<i64>,
    }
}

row! {
    /// A partition.
    #[derive(Serialize)]
    pub struct PartitionRow {
        #[serde(skip)]
        id: PartitionId,
        /// Its number in the step, from 0.
        seq: u32,
        /// The name that the partitioner gave it, if any.
        name: Option<String>,
        status: PartitionStatus,
        /// The node that it is placed on, runs on, or last ran on.
        node_id: Option<NodeId>,
        transferable: bool,
        /// Raised by every write (R1).
        version: i64,
        /// The number of times that it was claimed.
        attempt: u32,
        /// The number of times that it was dropped since its last checkpoint.
        drops: u32,
        #[serde(serialize_with = "as_optional_json")]
        input: Option<String>,
        #[serde(serialize_with = "as_optional_json")]
        checkpoint: Option<String>,
        #[serde(serialize_with = "as_optional_json")]
        intent: Option<String>,
        #[serde(serialize_with = "as_optional_json")]
        output: Option<String>,
        read_count: u64,
        write_count: u64,
        filter_count: u64,
        skip_count: u64,
        /// How far its reader has come, from 0 to [`PartitionRow::WHOLE`].
        progress: u32,
        error: Option<String>,
        started_at: Option<i64>,
        ended_at: Option<i64>,
    }
}

impl PartitionRow {
    /// The `progress` of a completed partition.
    pub const WHOLE: u32 = 10_000;

    /// What operators know it by: its name, or else its number.
    pub fn key(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.seq.to_string())
    }

    /// Whether its work may or may not have happened (R13).
    pub fn is_in_doubt(&self) -> bool {
        self.status == PartitionStatus::Failed && self.intent.is_some()
    }
}

row! {
    /// What a claim reads of a [`PartitionRow`]. Each column costs every claim.
    pub struct ClaimedRow {
        id: PartitionId,
        seq: u32,
        transferable: bool,
        version: i64,
        attempt: u32,
        drops: u32,
        input: Option<String>,
        checkpoint: Option<String>,
        output: Option<String>,
        read_count: u64,
        started_at: Option<i64>,
    }
}

row! {
    /// A live execution, once for each step that it runs, or once if it runs none.
    pub struct Sighting {
        execution: ExecutionId,
        job_key: String,
        status: ExecutionStatus,
        epoch: i64,
        /// Its master, unless that node is gone.
        master: Option<NodeId>,
        step: Option<StepId>,
        step_name: Option<String>,
        partition_count: Option<u32>,
        confined_to: Option<String>,
        has_pending: bool,
    }
}

/// The partitions of a step, counted and summed by one statement.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Totals {
    pub pending: u32,
    pub claimed: u32,
    pub completed: u32,
    pub failed: u32,
    pub stopped: u32,
    /// Those of the failed that are in doubt.
    pub in_doubt: u32,
    pub read: u64,
    pub written: u64,
    pub filtered: u64,
    pub skipped: u64,
    /// The sum of the partitions' progress.
    #[serde(skip)]
    pub progress: u64,
}

pub(crate) fn node_list(nodes: &[NodeId]) -> String {
    nodes.iter().map(NodeId::to_string).collect::<Vec<_>>().join(" ")
}

pub(crate) fn parse_node_list(list: &str) -> Vec<NodeId> {
    list.split(' ').filter_map(|id| id.parse().ok()).collect()
}

/// Shows stored JSON as JSON, and as text if it is damaged.
fn as_json<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str(text).unwrap_or(serde_json::Value::from(text)).serialize(serializer)
}

fn as_optional_json<S: serde::Serializer>(
    text: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    as_json(text.as_deref().unwrap_or("null"), serializer)
}
