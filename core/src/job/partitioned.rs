//! Building a partitioned step: its split, its work, and its aggregate.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;

use super::definition::{Hook, Splitter};
use super::output::{decode, encode};
use super::step::hook;
use super::{Context, JobBuilder, Output, Partition, Partitioner, State, StepBuilder, StepRef};
use super::{StoredPartition, Tally, Transferability};
use crate::chunk::Pipeline;
use crate::run::{ChunkWork, TaskWork, Work};
use crate::store::contract::{NewPartition, Revision};
use crate::store::rows::PartitionRow;
use crate::{StepResult, limits};

impl<'j, P: State> StepBuilder<'j, P> {
    /// Splits the step into one partition for each input that the closure returns. It runs on the
    /// master, and must have no side effects.
    pub fn split<Inputs, Fut>(
        self,
        inputs: impl Fn(Context<P>) -> Fut + Send + Sync + 'static,
    ) -> Partitioned<'j, P, Inputs::Item>
    where
        Inputs: IntoIterator<Item: State>,
        Fut: Future<Output = StepResult<Inputs>> + Send + 'static,
    {
        self.split_by(hook(move |cx, ()| {
            let inputs = inputs(cx);
            async move {
                let inputs = inputs.await?.into_iter();
                check_count(inputs.size_hint().0)?;
                // One past the limit is enough to refuse, however many there are.
                Ok(inputs.take(limits::PARTITIONS + 1).map(Partition::new).collect::<Vec<_>>())
            }
        }))
    }

    /// Splits the step with the [`Partitioner`] that the closure makes.
    pub fn partitioned<S: Partitioner>(
        self,
        partitioner: impl Fn(Context<P>) -> StepResult<S> + Send + Sync + 'static,
    ) -> Partitioned<'j, P, S::Part> {
        self.split_by(hook(move |cx, ()| std::future::ready(partitioner(cx))))
    }

    fn split_by<S: Partitioner>(self, make: Hook<(), S>) -> Partitioned<'j, P, S::Part> {
        Partitioned { step: self, splitter: Arc::new(Erased(make)), input: PhantomData }
    }
}

/// A step that is split into partitions whose input is an `I`.
#[must_use = "a step joins the job only when it is given its work"]
pub struct Partitioned<'j, P, I> {
    step: StepBuilder<'j, P>,
    splitter: Arc<dyn Splitter>,
    input: PhantomData<fn(I)>,
}

impl<'j, P: State, I: State> Partitioned<'j, P, I> {
    /// Runs a tasklet for each partition.
    pub fn task<T: State, Fut>(
        self,
        code: impl Fn(Context<P>, I) -> Fut + Send + Sync + 'static,
    ) -> Parts<'j, P, T>
    where
        Fut: Future<Output = StepResult<T>> + Send + 'static,
    {
        self.add(Arc::new(TaskWork(hook(code))))
    }

    /// Runs chunks for each partition. `build` is called anew after each crash or retry.
    pub fn chunks<T: Tally>(
        self,
        build: impl Fn(Context<P>, I) -> StepResult<Pipeline<T>> + Send + Sync + 'static,
    ) -> Parts<'j, P, T> {
        self.add(Arc::new(ChunkWork(hook(move |cx, input| std::future::ready(build(cx, input))))))
    }

    fn add<T>(self, work: Arc<dyn Work>) -> Parts<'j, P, T> {
        let (job, step) = self.step.add(Some(self.splitter), work);
        Parts { job, step, output: PhantomData }
    }
}

/// A partitioned step whose partitions each give a `T`. It is in the job as it is; these methods
/// give it an output.
pub struct Parts<'j, P, T> {
    job: &'j mut JobBuilder<P>,
    step: StepRef,
    output: PhantomData<fn() -> T>,
}

impl<P: State, T: State> Parts<'_, P, T> {
    /// Makes the step's output from those of all its partitions, in order. It runs on the master,
    /// and must have no side effects.
    pub fn aggregate<A: State, Fut>(
        self,
        aggregator: impl Fn(Context<P>, Vec<T>) -> Fut + Send + Sync + 'static,
    ) -> Output<A>
    where
        Fut: Future<Output = StepResult<A>> + Send + 'static,
    {
        self.job.steps[self.step.index].aggregator = Some(hook(move |cx, stored: Vec<_>| {
            let decoded = stored.into_iter().map(|json: Option<String>| decode(json.as_deref()));
            let call = decoded.collect::<StepResult<Vec<T>>>().map(|parts| aggregator(cx, parts));
            async move { Ok(encode("the step's output", &call?.await?)?) }
        }));
        Output::new(self.step)
    }

    /// The step's output is the partitions' outputs, merged in order.
    pub fn sum(self) -> Output<T>
    where
        T: Tally,
    {
        self.aggregate(|_, parts| async move {
            let mut total = T::default();
            parts.into_iter().try_for_each(|part| total.merge(part))?;
            Ok(total)
        })
    }

    /// The step has no output. The handle serves [`StepBuilder::after`].
    pub fn done(self) -> Output<()> {
        Output::new(self.step)
    }
}

fn check_count(partitions: usize) -> StepResult<()> {
    if partitions > limits::PARTITIONS {
        bail!("it has more than {} partitions: make each one larger", limits::PARTITIONS);
    }
    Ok(())
}

struct Erased<S>(Hook<(), S>);

#[async_trait]
impl<S: Partitioner> Splitter for Erased<S> {
    async fn split(&self, cx: Context, default: Transferability) -> StepResult<Vec<NewPartition>> {
        let partitions = (self.0)(cx.clone(), ()).await?.split(&cx).await?;
        check_count(partitions.len())?;
        let mut names = HashSet::new();
        for name in partitions.iter().filter_map(|partition| partition.name.as_deref()) {
            limits::check_name("the partition name", name)?;
            if !names.insert(name) {
                bail!("two partitions are named {name}");
            }
        }
        let erase = |Partition { input, name, transferability }: Partition<S::Part>| {
            let transferable = transferability.unwrap_or(default) == Transferability::Transferable;
            let input = encode("a partition's input", &input)?;
            Ok(NewPartition { name, input, transferable, node: None })
        };
        partitions.into_iter().map(erase).collect()
    }

    fn checks_restart(&self) -> bool {
        S::CHECKS_RESTART
    }

    async fn resume(&self, cx: Context, stored: Vec<PartitionRow>) -> StepResult<Vec<Revision>> {
        let mut stored =
            stored.into_iter().map(StoredPartition::decode).collect::<StepResult<Vec<_>>>()?;
        (self.0)(cx.clone(), ()).await?.resume(&cx, &mut stored).await?;
        stored.into_iter().filter_map(|partition| partition.revision().transpose()).collect()
    }
}
