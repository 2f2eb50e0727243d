//! What user code is handed: its parameters, its place in the job, and its transaction.

mod phase;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{anyhow, bail};
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};

use phase::Actions;
pub(crate) use phase::Phase;

use super::scope::Scope;
use super::{Output, State};
use crate::sql::{Access, Load, Native, Rows, Sql, Table, Visitor};
use crate::state::{ExecutionId, NodeId, StepId};
use crate::store::Store;
use crate::store::marks::Owner;
use crate::store::rows::StepRow;
use crate::{Database, StepResult};

/// The context of a piece of user code, in a job whose parameters are a `P`. Cheap to clone.
///
/// Its database methods share one transaction, which begins at their first use. For a tasklet or a
/// writer that is the chunk's transaction, which commits with the checkpoint. For a reader, a
/// processor, a partitioner, an aggregator or a condition it is read-only, and ends with the call.
pub struct Context<P = ()> {
    params: Arc<P>,
    inner: Arc<Inner>,
}

struct Inner {
    place: Place,
    access: Access,
    transaction: Arc<Mutex<Transaction>>,
    after_commit: parking_lot::Mutex<Actions>,
    written: AtomicU64,
}

#[derive(Clone)]
struct Place {
    scope: Arc<Scope>,
    owner: Owner,
    partition: u32,
    attempt: u32,
    transferable: bool,
    nodes: usize,
    slots: usize,
}

#[derive(Default)]
struct Transaction {
    store: Option<Store<'static>>,
    over: bool,
}

/// The driver's connection, on loan with its transaction open. It has no `commit`.
pub struct Lease<C>(OwnedMappedMutexGuard<Transaction, C>);

impl<C> Deref for Lease<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0
    }
}

impl<C> DerefMut for Lease<C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.0
    }
}

impl<P> Clone for Context<P> {
    fn clone(&self) -> Self {
        Self { params: self.params.clone(), inner: self.inner.clone() }
    }
}

impl<P> Context<P> {
    /// The job's parameters.
    pub fn params(&self) -> &P {
        &self.params
    }

    /// The same context without its parameters, as readers and writers take it.
    pub fn untyped(&self) -> Context {
        Context { params: Arc::new(()), inner: self.inner.clone() }
    }

    /// The output of an earlier step that this one waits for.
    pub fn output<T: State>(&self, step: Output<T>) -> StepResult<T> {
        Ok(Output::require(self.earlier_step(step)?)?)
    }

    /// The same, or `None` if that step's condition said no.
    pub fn output_if_run<T: State>(&self, step: Output<T>) -> StepResult<Option<T>> {
        Ok(Output::read(self.earlier_step(step)?)?)
    }

    /// The job's name.
    pub fn job(&self) -> &str {
        &self.scope().venue.execution.job
    }

    /// The step's name.
    pub fn step(&self) -> &str {
        &self.scope().step().settings.name
    }

    /// The execution. A restart is another.
    pub fn execution_id(&self) -> ExecutionId {
        self.scope().venue.execution.id
    }

    /// The instance, and how often it has been run afresh. Every step and restart has the same.
    pub fn instance(&self) -> (crate::InstanceId, u32) {
        let execution = &self.scope().venue.execution;
        (execution.instance_id, execution.generation)
    }

    /// The step's id, which a restart keeps. With [`partition`](Self::partition) it makes an
    /// idempotency key.
    pub fn step_id(&self) -> StepId {
        self.scope().step_id
    }

    /// The node that runs this code.
    pub fn node_id(&self) -> NodeId {
        self.scope().venue.node
    }

    /// The partition's number, from 0.
    pub fn partition(&self) -> u32 {
        self.inner.place.partition
    }

    /// How often the partition has been claimed, from 1: a fencing token for outside systems.
    pub fn attempt(&self) -> u32 {
        self.inner.place.attempt
    }

    /// Whether the code may run again after a crash. Only a partition's can be at most once.
    pub fn is_transferable(&self) -> bool {
        self.inner.place.transferable
    }

    /// In a partitioner, the number of live nodes that have the job. At least 1.
    pub fn nodes(&self) -> usize {
        self.inner.place.nodes
    }

    /// In a partitioner, how many partitions those nodes can run at once. At least 1.
    pub fn slots(&self) -> usize {
        self.inner.place.slots
    }

    /// Completes when the execution is being stopped or the node drained. A long tasklet may then
    /// return [`Interrupted`](crate::Interrupted); otherwise it is waited for.
    pub async fn stopping(&self) {
        self.scope().stopping.cancelled().await;
    }

    /// The database, for its dialect and for classifying errors.
    pub fn database(&self) -> &Database {
        &self.scope().venue.database
    }

    /// Borrows the driver's own connection, as in `cx.connection::<Postgres>()`.
    pub async fn connection<D: Native>(&self) -> StepResult<Lease<D::Connection>> {
        let lease = OwnedMutexGuard::try_map(self.open().await?, |transaction| {
            transaction.store.as_mut()?.session().native()?.downcast_mut()
        });
        lease.map(Lease).map_err(|_| {
            let (wanted, found) = (std::any::type_name::<D>(), self.database().dialect().name());
            anyhow!("the code asks for a connection of {wanted}, and the node runs on {found}")
        })
    }

    /// Runs a statement on any dialect, and returns the number of rows that it matched.
    pub async fn execute(&self, sql: impl Into<Sql>) -> StepResult<u64> {
        let sql = sql.into();
        Ok(self.store().await?.session().execute(&sql).await?)
    }

    /// Runs a query on any dialect.
    pub async fn query(&self, sql: impl Into<Sql>) -> StepResult<Rows> {
        let sql = sql.into();
        Ok(self.store().await?.session().query(&sql).await?)
    }

    /// Runs a query, and hands its values over as they arrive, for a result too large to hold.
    ///
    /// ```
    /// # use rowcall_core::{Context, StepResult, sql::Cell};
    /// # async fn total(cx: Context) -> StepResult<i64> {
    /// let mut total = 0;
    /// cx.scan("SELECT id, cents FROM entry", &mut |column, value| {
    ///     if let (1, Cell::Int(cents)) = (column, value) {
    ///         total += cents;
    ///     }
    /// })
    /// .await?;
    /// # Ok(total)
    /// # }
    /// ```
    pub async fn scan(&self, sql: impl Into<Sql>, visit: &mut Visitor<'_>) -> StepResult<()> {
        let sql = sql.into();
        Ok(self.store().await?.session().scan(&sql, visit).await?)
    }

    /// Describes a table, if it exists.
    pub async fn describe_table(&self, name: &str) -> StepResult<Option<Table>> {
        Ok(self.store().await?.session().describe_table(name).await?)
    }

    /// Writes rows on the dialect's fastest path.
    pub async fn load(&self, load: Load<'_>) -> StepResult<()> {
        Ok(self.store().await?.session().load(load).await?)
    }

    /// In a partition's code, fails if another node has been given the partition, as after a freeze.
    /// The work is then dropped. A commit checks this by itself; an effect elsewhere does not.
    pub async fn check_claim(&self) -> StepResult<()> {
        let Place { scope, owner, partition, attempt, .. } = &self.inner.place;
        let id = scope.step_id.partition(*partition);
        // Waiting for a second connection while holding one could starve the pool.
        let has_begun = self.inner.transaction.try_lock().map_or(true, |it| it.store.is_some());
        let holds = match has_begun {
            true => self.store().await?.is_on_attempt(id, *attempt).await?,
            false => {
                Store::pooled(self.database(), owner).await?.is_on_attempt(id, *attempt).await?
            }
        };
        if holds { Ok(()) } else { Err(crate::Error::Fenced.into()) }
    }

    /// In a tasklet or a writer, runs `action` once the chunk has committed, unless the node dies
    /// first. It is for tidying up.
    pub fn after_commit(&self, action: impl FnOnce() + Send + 'static) {
        self.inner.after_commit.lock().push(Box::new(action));
    }

    /// In a tasklet, adds to the rows that the step reports as written.
    pub fn count_written(&self, rows: u64) {
        self.inner.written.fetch_add(rows, Ordering::Relaxed);
    }

    fn scope(&self) -> &Scope {
        &self.inner.place.scope
    }

    fn earlier_step<T>(&self, Output { step, .. }: Output<T>) -> StepResult<&StepRow> {
        let (scope, job) = (self.scope(), &self.scope().venue.job);
        let Some(earlier) = job.steps.get(step.index).filter(|_| step.job == job.id) else {
            bail!("the output is that of a step of another job");
        };
        let name = &earlier.settings.name;
        let row = scope.venue.done[step.index].get();
        row.filter(|_| scope.step().follows.get(step.index) == Some(&true)).ok_or_else(|| {
            anyhow!("it reads the output of step {name} and does not wait for it; add `.after(…)`")
        })
    }

    async fn open(&self) -> StepResult<OwnedMutexGuard<Transaction>> {
        // Waiting here would hang the code that still holds the lease.
        let Ok(mut transaction) = self.inner.transaction.clone().try_lock_owned() else {
            bail!("the context's connection is in use: drop it before using the context again");
        };
        if transaction.over {
            bail!("the context's transaction is over: use the context that each call is given");
        }
        if transaction.store.is_none() {
            let Inner { place, access, .. } = &*self.inner;
            transaction.store = Some(Store::begun(self.database(), &place.owner, *access).await?);
        }
        Ok(transaction)
    }

    async fn store(&self) -> StepResult<OwnedMappedMutexGuard<Transaction, Store<'static>>> {
        OwnedMutexGuard::try_map(self.open().await?, |transaction| transaction.store.as_mut())
            .map_err(|_| anyhow!("the context's transaction is over"))
    }
}

impl Context {
    /// A context with no transaction, from which each phase of the work gets its own. A
    /// partition is given as its number, its attempt, and whether it is transferable.
    pub(crate) fn base(
        scope: Arc<Scope>,
        owner: Owner,
        partition: Option<(u32, u32, bool)>,
    ) -> Self {
        let (partition, attempt, transferable) = partition.unwrap_or((0, 0, true));
        let place = Place { scope, owner, partition, attempt, transferable, nodes: 1, slots: 1 };
        Self::at(place, Access::Read, true)
    }

    pub(crate) fn in_cluster(&self, nodes: usize, slots: usize) -> Self {
        let place = Place { nodes: nodes.max(1), slots: slots.max(1), ..self.inner.place.clone() };
        Self::at(place, Access::Read, true)
    }

    fn at(place: Place, access: Access, over: bool) -> Self {
        let transaction = Arc::new(Mutex::new(Transaction { store: None, over }));
        let (after_commit, written) = Default::default();
        let inner = Inner { place, access, transaction, after_commit, written };
        Self { params: Arc::new(()), inner: Arc::new(inner) }
    }

    pub(crate) fn typed<P: State>(self) -> StepResult<Context<P>> {
        let params = self.scope().params()?.downcast();
        let params = params.map_err(|_| anyhow!("the parameters are those of another job"))?;
        Ok(Context { params, inner: self.inner })
    }

    pub(crate) fn phase(&self, access: Access) -> Phase {
        Phase { cx: Self::at(self.inner.place.clone(), access, false) }
    }

    /// Runs code with a read-only transaction of its own.
    pub(crate) async fn reading<T, Fut>(&self, code: impl FnOnce(Context) -> Fut) -> StepResult<T>
    where
        Fut: Future<Output = StepResult<T>>,
    {
        let phase = self.phase(Access::Read);
        let result = code(phase.cx.clone()).await;
        phase.roll_back().await;
        result
    }
}
