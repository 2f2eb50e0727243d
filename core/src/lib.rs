//! The engine of rowcall: the job model, the coordination contracts and the node runtime. It holds
//! no database driver. Applications use it through the `rowcall` crate.

mod chunk;
mod client;
mod database;
mod error;
mod inspect;
mod job;
pub mod limits;
mod node;
mod run;
mod signal;
pub mod sql;
mod state;
#[doc(hidden)]
pub mod store;
pub mod testing;

pub use anyhow::{anyhow, bail, ensure};
pub use async_trait::async_trait;
pub use chunk::{Chunks, Entry, Grouped, Page, Pipeline, Reader, Writer, reader_fn, writer_fn};
pub use client::*;
pub use database::{Database, SCHEMA_VERSION};
pub use error::{Error, Failure, Interrupted, NotBegun, Result, StepResult, TimedOut, describe};
pub use inspect::*;
pub use job::Transferability::{self, AtMostOnce, Transferable};
pub use job::{Context, Doubt, Event, EventKind, Job, JobBuilder, Lease, Manifest, Missed};
pub use job::{Output, Param, ParamKind, Partition, Partitioned, Partitioner, Parts, Placement};
pub use job::{
    Retry, Schedule, State, StepBuilder, StepRef, StepShape, StoredPartition, Tally, Tick,
};
pub use node::{Node, NodeBuilder, Settings};
pub use sql::Sql;
pub use state::{ExecutionId, InstanceId, NodeId, PartitionId, StepId};
pub use state::{ExecutionStatus, NodeStatus, PartitionStatus, Status, StepStatus};
pub use store::contract::{Launched, Resolution, Skip};
pub use store::rows::{ExecutionRow, NodeRow, PartitionRow, StepRow, Totals};
