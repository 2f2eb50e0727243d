//! A job as the runtime sees it: every type erased to JSON.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{Context, Doubt, Listener, Manifest, Placement, Retry, Scheduled, Transferability};
use crate::StepResult;
use crate::run::Work;
use crate::store::contract::{NewPartition, Resolution, Revision};
use crate::store::rows::PartitionRow;

pub(crate) type Params = Arc<dyn Any + Send + Sync>;
pub(crate) type Hook<In, Out> =
    Arc<dyn Fn(Context, In) -> BoxFuture<'static, StepResult<Out>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Definition {
    /// See [`StepRef`](super::StepRef).
    pub(crate) id: u64,
    pub(crate) manifest: Manifest,
    pub(crate) key: String,
    pub(crate) steps: Vec<Step>,
    /// Each step's place among them, by name.
    pub(super) indexes: HashMap<String, usize>,
    pub(crate) params: Arc<dyn ParamRules>,
    pub(crate) listeners: Vec<Listener>,
    pub(crate) schedules: Vec<Scheduled>,
}

pub(crate) trait ParamRules: Send + Sync {
    fn decode(&self, json: &str) -> StepResult<Params>;

    /// Validates the parameters, and returns the names of the locks that they call for.
    fn admit(&self, json: &str) -> StepResult<Vec<String>>;

    /// The parameters as a launch from Rust would have stored them.
    fn respell(&self, json: &str) -> StepResult<serde_json::Value>;
}

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) settings: Declaration,
    pub(crate) splitter: Option<Arc<dyn Splitter>>,
    pub(crate) work: Arc<dyn Work>,
    /// Makes the step's output from those of its partitions.
    pub(crate) aggregator: Option<Hook<Vec<Option<String>>, Option<String>>>,
    /// For each earlier step, whether this one waits for it, directly or not.
    pub(crate) follows: Vec<bool>,
}

/// What a step declares before it is given its work.
#[derive(Clone)]
pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) transferability: Transferability,
    /// `None` means after every earlier step.
    pub(crate) after: Option<Vec<usize>>,
    pub(crate) revision: String,
    pub(crate) condition: Option<Hook<(), bool>>,
    pub(crate) reconcile: Option<Hook<Doubt, Option<Resolution>>>,
    pub(crate) retry: Option<Retry>,
    pub(crate) chunk_timeout: Option<Duration>,
    pub(crate) partition_timeout: Option<Duration>,
    pub(crate) placement: Placement,
    pub(crate) max_running: Option<u32>,
}

impl Declaration {
    pub(crate) fn new(name: String, transferability: Transferability) -> Self {
        Self {
            name,
            transferability,
            after: None,
            revision: String::new(),
            condition: None,
            reconcile: None,
            retry: None,
            chunk_timeout: None,
            partition_timeout: None,
            placement: Placement::default(),
            max_running: None,
        }
    }
}

#[async_trait]
pub(crate) trait Splitter: Send + Sync {
    async fn split(&self, cx: Context, default: Transferability) -> StepResult<Vec<NewPartition>>;

    fn checks_restart(&self) -> bool;

    async fn resume(&self, cx: Context, stored: Vec<PartitionRow>) -> StepResult<Vec<Revision>>;
}

impl Definition {
    /// A client with no definition cannot know every type's canonical spelling or default, and
    /// another spelling of a completed instance must not run as a new one (P6).
    pub(crate) fn check_spelling(&self, json: &str) -> StepResult<()> {
        let given = self.manifest.identity(&serde_json::from_str(json)?).params;
        let right = self.manifest.identity(&self.params.respell(json)?).params;
        anyhow::ensure!(given == right, "the parameters are spelled {given}; launch it as {right}");
        Ok(())
    }

    pub(crate) fn step_index(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }
}
