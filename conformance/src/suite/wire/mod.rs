//! The line between one node and its database, on which a scenario makes things go wrong. It wraps
//! any dialect, so no scenario needs a process or a proxy.

mod fault;
mod session;

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use rowcall::sql::sea_query::{Expr, ExprTrait, QueryStatement, SelectStatement};
use rowcall::sql::{DbErrorKind, DbResult, Dialect, Features, MarkedSession, Pick, Purpose};
use rowcall::sql::{Session, Sql, Syntax};
use rowcall::{Database, StepResult, async_trait};
use tokio::sync::{Semaphore, watch};

use fault::Trap;
pub(crate) use fault::{Fault, Point};
pub(crate) use session::Borrowed;
use session::{WiredSession, cut};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Line {
    Up,
    /// Nothing is sent and nothing is answered, and open transactions stay open.
    Frozen,
    /// Every call fails, and its connection closes.
    Down,
}

#[derive(Clone)]
pub(crate) struct Wire(Arc<Shared>);

struct Shared {
    database: Database,
    line: watch::Sender<Line>,
    traps: Mutex<Vec<Trap>>,
    tape: Mutex<Option<Vec<Sql>>>,
    pool: Arc<Semaphore>,
    clock_shift_ms: Arc<AtomicI64>,
}

impl Wire {
    pub(crate) fn new(database: Database, clock_shift_ms: Arc<AtomicI64>) -> Self {
        Self(Arc::new(Shared {
            database,
            line: watch::Sender::new(Line::Up),
            traps: Mutex::default(),
            tape: Mutex::default(),
            pool: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
            clock_shift_ms,
        }))
    }

    /// The database as it is seen through this wire.
    pub(crate) fn database(&self) -> StepResult<Database> {
        Ok(Database::new(Arc::new(self.clone())).with_prefix(self.0.database.prefix())?)
    }

    pub(crate) fn set(&self, line: Line) {
        self.0.line.send_replace(line);
    }

    /// Lets only so many pooled connections be out at once.
    pub(crate) fn narrow_pool(&self, connections: usize) {
        self.0.pool.forget_permits(Semaphore::MAX_PERMITS - connections);
    }

    /// Starts to keep the statements that are sent.
    pub(crate) fn record(&self) {
        *self.0.tape.lock() = Some(Vec::new());
    }

    /// Those that have been sent since.
    pub(crate) fn recorded(&self) -> Vec<Sql> {
        self.0.tape.lock().clone().unwrap_or_default()
    }

    /// How many of them were sent at a point.
    pub(crate) fn passes(&self, point: Point) -> usize {
        self.recorded().iter().filter(|sql| point.is_at(&self.plain(sql))).count()
    }

    /// Waits out a freeze, and fails in an outage.
    async fn pass(&self) -> DbResult<()> {
        match self.0.line.subscribe().wait_for(|line| *line != Line::Frozen).await.as_deref() {
            Ok(Line::Up) => Ok(()),
            _ => Err(cut()),
        }
    }

    fn inner(&self) -> &dyn Dialect {
        self.0.database.dialect().as_ref()
    }
}

#[async_trait]
impl Dialect for Wire {
    fn name(&self) -> &'static str {
        self.inner().name()
    }

    fn features(&self) -> Features {
        self.inner().features()
    }

    fn syntax(&self) -> Syntax {
        self.inner().syntax()
    }

    fn render(&self, statement: QueryStatement) -> Sql {
        self.inner().render(statement)
    }

    fn now_ms(&self) -> Expr {
        match self.0.clock_shift_ms.load(Ordering::Relaxed) {
            0 => self.inner().now_ms(),
            shift => self.inner().now_ms().add(Expr::Constant(shift.into())),
        }
    }

    fn table_identity(&self, table: &str) -> Expr {
        self.inner().table_identity(table)
    }

    fn as_integer(&self, number: Expr) -> Expr {
        self.inner().as_integer(number)
    }

    fn id_in(&self, ids: &[i64]) -> Expr {
        self.inner().id_in(ids)
    }

    fn exists_in_index(&self, select: SelectStatement, index: &'static [&'static str]) -> Expr {
        self.inner().exists_in_index(select, index)
    }

    fn pick_statement(&self, pick: &Pick) -> Option<Sql> {
        self.inner().pick_statement(pick)
    }

    async fn lock_unlocked(&self, session: &mut dyn Session, pick: &Pick) -> DbResult<Vec<i64>> {
        self.inner().lock_unlocked(session, pick).await
    }

    async fn acquire(&self) -> DbResult<Box<dyn Session>> {
        self.pass().await?;
        let permit = self.0.pool.clone().acquire_owned().await.ok();
        Ok(Box::new(WiredSession::new(self.clone(), self.inner().acquire().await?, permit)))
    }

    async fn connect(&self, purpose: Purpose<'_>) -> DbResult<Box<dyn Session>> {
        self.pass().await?;
        Ok(Box::new(WiredSession::new(self.clone(), self.inner().connect(purpose).await?, None)))
    }

    fn classify(&self, error: &(dyn Error + 'static)) -> Option<DbErrorKind> {
        self.inner().classify(error)
    }

    fn signal(&self, channel: &str, payload: &str) -> Option<Sql> {
        self.inner().signal(channel, payload)
    }

    async fn marked_sessions(
        &self,
        session: &mut dyn Session,
        installation: u64,
    ) -> DbResult<Vec<MarkedSession>> {
        self.inner().marked_sessions(session, installation).await
    }

    async fn end_session(&self, session: &mut dyn Session, other: MarkedSession) -> DbResult<()> {
        self.inner().end_session(session, other).await
    }

    /// Tables are made before a wire is laid, so every node runs as if it had no right to DDL.
    async fn migrate(&self, _: &str) -> DbResult<()> {
        Err(rowcall::sql::DbError::other("this role may not create tables"))
    }

    fn migration_script(&self, prefix: &str) -> Vec<String> {
        self.inner().migration_script(prefix)
    }
}
