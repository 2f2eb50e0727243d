//! Building a step.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value as Json;

use super::definition::{Declaration, Hook, Splitter, Step};
use super::{Context, JobBuilder, Output, Placement, Retry, State, StepRef, Tally};
use crate::StepResult;
use crate::chunk::Pipeline;
use crate::run::{ChunkWork, TaskWork, Work};
use crate::store::contract::{Intent, Resolution};
use crate::store::rows::PartitionRow;

/// A step that is being defined. It joins the job when it is given its work, by
/// [`task`](Self::task) or [`chunks`](Self::chunks), directly or after a split.
#[must_use = "a step joins the job only when it is given its work"]
pub struct StepBuilder<'j, P> {
    pub(super) job: &'j mut JobBuilder<P>,
    pub(super) settings: Declaration,
}

/// A non-transferable chunk that may or may not have happened.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Doubt {
    /// The partition's name, or else its number.
    pub partition: String,
    /// The partition's input.
    pub input: Json,
    /// The keys of the chunk's items. A tasklet has none.
    pub keys: Vec<String>,
    /// The Rust type of the output that *done* must supply, if any.
    pub output_type: Option<String>,
    /// What cut it short.
    pub error: Option<String>,
}

impl From<&PartitionRow> for Doubt {
    fn from(row: &PartitionRow) -> Self {
        let input = row.input.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let intent =
            row.intent.as_deref().and_then(|json| serde_json::from_str::<Intent>(json).ok());
        let (keys, output_type) = intent.map(|i| (i.keys, i.output_type)).unwrap_or_default();
        let (partition, error) = (row.key(), row.error.clone());
        Self { partition, input: input.unwrap_or_default(), keys, output_type, error }
    }
}

/// Erases the types of a closure that takes the typed context.
pub(super) fn hook<P: State, In, Out, Fut>(
    code: impl Fn(Context<P>, In) -> Fut + Send + Sync + 'static,
) -> Hook<In, Out>
where
    Fut: Future<Output = StepResult<Out>> + Send + 'static,
{
    Arc::new(move |cx, input| {
        let call = cx.typed().map(|cx| code(cx, input));
        Box::pin(async move { call?.await })
    })
}

impl<'j, P: State> StepBuilder<'j, P> {
    /// Waits for this step, and for no other that is not named the same way. Two steps after the
    /// same one are parallel branches, and the next plain step joins them.
    pub fn after(mut self, step: impl Into<StepRef>) -> Self {
        let step = step.into();
        if step.job == self.job.id {
            self.settings.after.get_or_insert_default().push(step.index);
        } else {
            self.job
                .faults
                .push(format!("step {} follows a step of another job", self.settings.name));
        }
        self
    }

    /// Waits for no earlier step.
    pub fn independent(mut self) -> Self {
        self.settings.after.get_or_insert_default();
        self
    }

    /// Runs the step only if the condition holds. The decision is stored, so a restart takes the
    /// same path.
    pub fn when<Fut>(
        mut self,
        condition: impl Fn(Context<P>) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = StepResult<bool>> + Send + 'static,
    {
        self.settings.condition = Some(hook(move |cx, ()| condition(cx)));
        self
    }

    /// Runs a failed chunk again from its checkpoint. Deadlocks and serialization failures in a
    /// transferable step are retried without this.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.settings.retry = Some(retry);
        self
    }

    /// Fails a chunk or tasklet that takes longer, with [`TimedOut`](crate::TimedOut).
    pub fn chunk_timeout(mut self, timeout: Duration) -> Self {
        self.settings.chunk_timeout = Some(timeout);
        self
    }

    /// Fails a partition that runs longer on one claim, retries included.
    pub fn partition_timeout(mut self, timeout: Duration) -> Self {
        self.settings.partition_timeout = Some(timeout);
        self
    }

    /// Which nodes the partitions are first given to.
    pub fn placement(mut self, placement: Placement) -> Self {
        self.settings.placement = placement;
        self
    }

    /// The most partitions of the step that run at once in the whole cluster.
    pub fn max_running(mut self, partitions: u32) -> Self {
        self.settings.max_running = Some(partitions);
        self
    }

    /// Change this when the step's stored inputs or cursors change their meaning. A restart then
    /// splits the step anew if it has committed nothing, and is refused if it has.
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.settings.revision = revision.into();
        self
    }

    /// Settles doubts on a restart, on the master, by asking the outside system. `None` leaves one
    /// to an operator. What the hook writes through its context commits with its answer.
    pub fn reconcile<Fut>(
        mut self,
        settle: impl Fn(Context<P>, Doubt) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = StepResult<Option<Resolution>>> + Send + 'static,
    {
        self.settings.reconcile = Some(hook(settle));
        self
    }

    /// A tasklet: one piece of code, in one transaction if it asks for the connection.
    pub fn task<T: State, Fut>(
        self,
        code: impl Fn(Context<P>) -> Fut + Send + Sync + 'static,
    ) -> Output<T>
    where
        Fut: Future<Output = StepResult<T>> + Send + 'static,
    {
        self.add_plain(Arc::new(TaskWork(hook(move |cx, ()| code(cx)))))
    }

    /// A chunk step. `build` makes the reader and the writer, anew after each crash or retry. The
    /// output is the writer's tally.
    pub fn chunks<T: Tally>(
        self,
        build: impl Fn(Context<P>) -> StepResult<Pipeline<T>> + Send + Sync + 'static,
    ) -> Output<T> {
        self.add_plain(Arc::new(ChunkWork(hook(move |cx, ()| std::future::ready(build(cx))))))
    }

    fn add_plain<T: State>(self, work: Arc<dyn Work>) -> Output<T> {
        let (job, step) = self.add(None, work);
        if std::any::TypeId::of::<T>() != std::any::TypeId::of::<()>() {
            job.steps[step.index].aggregator = Some(Arc::new(|_, mut outputs| {
                Box::pin(std::future::ready(Ok(outputs.pop().flatten())))
            }));
        }
        Output::new(step)
    }

    pub(super) fn add(
        self,
        splitter: Option<Arc<dyn Splitter>>,
        work: Arc<dyn Work>,
    ) -> (&'j mut JobBuilder<P>, StepRef) {
        let Self { job, settings } = self;
        let index = job.steps.len();
        let mut follows = vec![settings.after.is_none(); index];
        for &earlier in settings.after.iter().flatten() {
            follows[earlier] = true;
            follows.iter_mut().zip(&job.steps[earlier].follows).for_each(|(own, its)| *own |= its);
        }
        job.steps.push(Step { settings, splitter, work, aggregator: None, follows });
        let step = StepRef { job: job.id, index };
        (job, step)
    }
}
