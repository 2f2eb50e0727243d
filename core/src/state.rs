//! Ids, statuses and their legal transitions. The guards in SQL derive from these tables.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::sql::{FromValue, Value};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }

        impl FromValue for $name {
            fn from_value(value: &Value) -> Option<Self> {
                i64::from_value(value).map(Self)
            }
        }

        impl From<$name> for sea_query::Value {
            fn from(id: $name) -> Self {
                id.0.into()
            }
        }
    )*};
}

ids! {
    /// A node, from joining until it leaves or is removed. Ids are never used again.
    NodeId,
    /// A job with its identifying parameters.
    InstanceId,
    /// One try at an instance.
    ExecutionId,
    /// A step of an instance. A restart keeps it.
    StepId,
    /// A partition of a step. A restart keeps it.
    PartitionId
}

impl StepId {
    /// Partition ids leave this much room for each step, so one index serves both lookups.
    const STRIDE: i64 = 100_000_000;

    /// The id of the step's partition with the given number, from 0.
    pub fn partition(self, seq: u32) -> PartitionId {
        PartitionId(self.0.saturating_mul(Self::STRIDE).saturating_add(seq.into()))
    }

    /// The lowest and highest id that a partition of the step can have.
    pub(crate) fn partition_bounds(self) -> (PartitionId, PartitionId) {
        let first = self.partition(0);
        (first, PartitionId(first.0.saturating_add(Self::STRIDE - 1)))
    }
}

/// A status with a table of legal transitions.
pub trait Status: Copy + PartialEq + fmt::Debug + 'static {
    /// Every value.
    const ALL: &'static [Self];
    /// Every legal change, as `(from, to)`.
    const TRANSITIONS: &'static [(Self, Self)];

    /// The text that is stored.
    fn as_str(self) -> &'static str;

    /// Whether the change is legal.
    fn may_become(self, next: Self) -> bool {
        Self::TRANSITIONS.contains(&(self, next))
    }

    /// The statuses from which this one may be reached.
    fn sources(self) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |from| from.may_become(self))
    }
}

macro_rules! status {
    (
        $(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }
        $($from:ident -> $to:ident,)*
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)*
        }

        impl Status for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),*];
            const TRANSITIONS: &'static [(Self, Self)] = &[$((Self::$from, Self::$to)),*];

            fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|status| status.as_str().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| format!("not one of {}", [$($text),*].join(", ")))
            }
        }

        impl FromValue for $name {
            fn from_value(value: &Value) -> Option<Self> {
                String::from_value(value)?.parse().ok()
            }
        }
    };
}

status! {
    /// The state of a node. A node in any of them may be removed.
    NodeStatus {
        /// It takes work.
        Active = "ACTIVE",
        /// Its heartbeat is late. It gets no new work, and keeps what it runs.
        Unreachable = "UNREACHABLE",
        /// It finishes the chunks in hand and leaves.
        Draining = "DRAINING",
    }
    Active -> Unreachable,
    Unreachable -> Active,
    Active -> Draining,
    Unreachable -> Draining,
}

status! {
    /// The state of an execution. A restart is a new execution.
    ExecutionStatus {
        /// It waits for a master or for its locks.
        Starting = "STARTING",
        /// Its steps run.
        Started = "STARTED",
        /// It was asked to stop, and the chunks in hand are being committed.
        Stopping = "STOPPING",
        /// Every step completed.
        Completed = "COMPLETED",
        /// A step failed. It can be restarted.
        Failed = "FAILED",
        /// It stopped. It can be restarted.
        Stopped = "STOPPED",
        /// Someone gave it up. It cannot be restarted.
        Abandoned = "ABANDONED",
    }
    Starting -> Started,
    Starting -> Failed,
    Starting -> Stopping,
    Started -> Completed,
    Started -> Failed,
    Started -> Stopping,
    Stopping -> Stopped,
    Stopping -> Failed,
    Stopping -> Completed,
    Failed -> Abandoned,
    Stopped -> Abandoned,
}

impl ExecutionStatus {
    /// The statuses of an execution that has not ended.
    pub const LIVE: [Self; 3] = [Self::Starting, Self::Started, Self::Stopping];

    /// Whether the execution has not ended.
    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }
}

status! {
    /// The state of a step.
    StepStatus {
        /// Its turn has not come in this execution.
        Pending = "PENDING",
        /// The master runs its partitioner.
        Splitting = "SPLITTING",
        /// Its partitions can be claimed.
        Started = "STARTED",
        /// Every partition completed.
        Completed = "COMPLETED",
        /// Its condition said no.
        Skipped = "SKIPPED",
        /// A partition, the partitioner or the aggregator failed.
        Failed = "FAILED",
        /// Its execution was stopped.
        Stopped = "STOPPED",
    }
    Pending -> Splitting,
    Pending -> Started,
    Pending -> Skipped,
    Pending -> Failed,
    Splitting -> Started,
    Splitting -> Failed,
    Splitting -> Stopped,
    Started -> Completed,
    Started -> Failed,
    Started -> Stopped,
    Failed -> Pending,
    Stopped -> Pending,
}

impl StepStatus {
    /// The statuses of a step that keeps its execution from ending.
    pub const LIVE: [Self; 2] = [Self::Splitting, Self::Started];

    /// Whether the step keeps its execution from ending.
    pub fn is_live(self) -> bool {
        Self::LIVE.contains(&self)
    }

    /// Whether later steps may run.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Completed | Self::Skipped)
    }
}

status! {
    /// The state of a partition.
    PartitionStatus {
        /// It waits for a node.
        Pending = "PENDING",
        /// A node runs it.
        Claimed = "CLAIMED",
        /// It is done.
        Completed = "COMPLETED",
        /// It failed. If it still holds an intent, it is in doubt.
        Failed = "FAILED",
        /// Its execution was stopped.
        Stopped = "STOPPED",
    }
    Pending -> Claimed,
    Pending -> Stopped,
    Claimed -> Pending,
    Claimed -> Completed,
    Claimed -> Failed,
    Claimed -> Stopped,
    Failed -> Pending,
    Stopped -> Pending,
    // Only on a restart, when the partitioner finds that its input has grown.
    Completed -> Pending,
}

impl PartitionStatus {
    /// The statuses of a partition that keeps its step from ending.
    pub const LIVE: [Self; 2] = [Self::Pending, Self::Claimed];
}
