//! A kit for testing an application's jobs: run one, or one of its steps, and crash it on the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::job::definition::{Declaration, Definition, Step};
use crate::job::output::encode;
use crate::job::{Event, EventKind, Job, Output, State, StepRef};
use crate::run::TaskWork;
use crate::store::contract::Membership;
use crate::{Client, Database, Error, Node, NodeBuilder, Outcome, Result, Transferable};

/// The prefix of the tables that trials use, which keeps them apart from real runs.
pub const PREFIX: &str = "rowcall_trial_";

/// One test run of a job, on a node with a single slot, so that its course is repeatable. Each
/// trial is an instance of its own; running it again after a failure is a restart.
pub struct Trial<P> {
    database: Database,
    job: Definition,
    crash: Option<Crash>,
    params: std::marker::PhantomData<fn(P)>,
}

struct Crash {
    step: String,
    chunk: u64,
    commits: bool,
}

impl<P: State> Trial<P> {
    /// A trial on a dialect or a [`Database`], such as `sqlite::memory:` or the application's pool.
    pub fn new(database: impl Into<Database>, job: &Job<P>) -> Result<Self> {
        let mut job = Definition::clone(&job.definition);
        let name = crate::limits::cut(&job.manifest.name, 200);
        job.manifest.name = format!("{name} (trial {:x})", fastrand::u64(..));
        job.key = job.manifest.key();
        let database = database.into().with_prefix(PREFIX)?;
        Ok(Self { database, job, crash: None, params: std::marker::PhantomData })
    }

    /// Runs only this step. The others do nothing, and have no output unless it is
    /// [`given`](Self::given) afterwards.
    pub fn only(mut self, step: impl Into<StepRef>) -> Result<Self> {
        let kept = self.index(step.into())?;
        (0..self.job.steps.len())
            .filter(|index| *index != kept)
            .for_each(|i| self.replace(i, None));
        Ok(self)
    }

    /// Replaces a step by its output.
    pub fn given<T: State>(mut self, step: Output<T>, output: T) -> Result<Self> {
        self.replace(self.index(step.into())?, encode("the given output", &output)?);
        Ok(self)
    }

    /// Kills the node when a chunk step has committed this many chunks. Another carries on.
    pub fn crash_after_chunk(self, step: impl Into<StepRef>, chunk: u64) -> Result<Self> {
        self.crashing(step.into(), chunk, true)
    }

    /// Kills the node when the code of this chunk, counted from 1, has run and is not committed. A
    /// tasklet is one chunk. A non-transferable step is then in doubt.
    pub fn crash_in_chunk(self, step: impl Into<StepRef>, chunk: u64) -> Result<Self> {
        self.crashing(step.into(), chunk, false)
    }

    /// Runs until the execution ends, in whatever status. A crash happens in the first run only,
    /// and it is an error if that never comes to it.
    pub async fn run(&mut self, params: &P) -> Result<Outcome> {
        let job = Job::<P>::from_definition(Arc::new(self.job.clone()));
        let builder = || Node::builder(&self.database).job(&job).concurrency(1).schedules(false);
        let mut execution = None;
        if let Some(crash) = self.crash.take() {
            execution = Some(self.run_until(crash, builder(), &job, params).await?);
        }
        let node = builder().start().await?;
        let ended = async {
            match execution {
                Some(id) => node.client().execution(id).of(&job).ended().await,
                None => node.client().launch(&job, params).await?.ended().await,
            }
        };
        let outcome = ended.await;
        node.drain().await.and(outcome)
    }

    /// A client on the trial's tables, to read skipped records or to resolve a doubt.
    pub async fn client(&self) -> Result<Client> {
        Client::new(&self.database).await
    }

    async fn run_until(
        &self,
        crash: Crash,
        builder: NodeBuilder,
        job: &Job<P>,
        params: &P,
    ) -> Result<crate::ExecutionId> {
        let missed = format!("step {} never came to chunk {}", crash.step, crash.chunk);
        let (dead, chunks) = (builder.dead.clone(), AtomicU64::new(0));
        let killer = dead.clone();
        let listener = move |event: &Event<'_>| {
            let counts = match event.kind {
                EventKind::ChunkCommitted { .. } => crash.commits,
                EventKind::ChunkCommitting => !crash.commits,
                _ => false,
            };
            if counts
                && event.step == Some(&crash.step)
                && chunks.fetch_add(1, Ordering::Relaxed) + 1 == crash.chunk
            {
                killer.cancel();
            }
        };
        let node = builder.listen(listener).start().await?;
        let execution = node.client().launch(job, params).await?;
        if let Some(ended) = dead.run_until_cancelled(execution.ended()).await {
            node.drain().await?;
            let error = ended?.report.execution.error.map(|error| format!(": {error}"));
            return Err(Error::Invalid(format!("{missed}{}", error.unwrap_or_default())));
        }
        // It is known to be dead, so nobody has to wait for its removal.
        self.database.store().await?.leave(node.id()).await?;
        Ok(execution.id())
    }

    fn crashing(self, step: StepRef, chunk: u64, commits: bool) -> Result<Self> {
        let step = &self.job.steps[self.index(step)?];
        if commits && step.work.is_task() {
            return Err(Error::Invalid(
                "a tasklet ends with its commit; use `crash_in_chunk`".into(),
            ));
        }
        let step = step.settings.name.clone();
        Ok(Self { crash: Some(Crash { step, chunk, commits }), ..self })
    }

    fn index(&self, step: StepRef) -> Result<usize> {
        let foreign = || Error::Invalid("the step is not one of the trial's job".into());
        (step.job == self.job.id).then_some(step.index).ok_or_else(foreign)
    }

    fn replace(&mut self, index: usize, output: Option<String>) {
        let step = &mut self.job.steps[index];
        *step = Step {
            settings: Declaration::new(step.settings.name.clone(), Transferable),
            splitter: None,
            work: Arc::new(TaskWork::<(), ()>(Arc::new(|_, ()| Box::pin(async { Ok(()) })))),
            aggregator: Some(Arc::new(move |_, _| {
                Box::pin(std::future::ready(Ok(output.clone())))
            })),
            follows: std::mem::take(&mut step.follows),
        };
    }
}
