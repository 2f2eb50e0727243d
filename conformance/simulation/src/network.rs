//! The simulated network between a process and the server, as a dialect. Faults happen here.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rowcall_core::sql::{Begin, Cell, DbError, DbErrorKind, DbResult, Dialect, Features, Load};
use rowcall_core::sql::{MarkedSession, Purpose, Rows, Session, Sql, Syntax, Table, render};
use rowcall_migrations::Ddl;
use rusqlite::types::Value as Stored;
use sea_query::{Expr, QueryStatement, SqliteQueryBuilder};
use tokio::time::{Instant, sleep, sleep_until};

use crate::server::{Answer, Server, SessionId, Statement, connection_lost};
use crate::world::World;

/// One process's way to the database.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) world: Arc<World>,
    frozen_until: Arc<Mutex<Instant>>,
}

impl Link {
    pub(crate) fn new(world: &Arc<World>) -> Self {
        Self { world: world.clone(), frozen_until: Arc::new(Mutex::new(Instant::now())) }
    }

    pub(crate) fn freeze(&self, duration: Duration) {
        let until = Instant::now() + duration;
        let mut frozen_until = self.frozen_until.lock();
        *frozen_until = until.max(*frozen_until);
        self.world.note_freeze(until);
    }

    /// Takes up to `most_ms`, and for as long as the process is frozen.
    pub(crate) async fn pass_time(&self, most_ms: u64) {
        sleep(self.world.millis(0..=most_ms)).await;
        loop {
            let until = *self.frozen_until.lock();
            if until <= Instant::now() {
                return;
            }
            sleep_until(until).await;
        }
    }

    async fn open(&self) -> DbResult<Box<dyn Session>> {
        self.pass_time(1).await;
        let id = self.world.server.lock().connect()?;
        Ok(Box::new(Wire { link: self.clone(), id, in_transaction: false, is_broken: false }))
    }
}

struct Wire {
    link: Link,
    id: SessionId,
    in_transaction: bool,
    /// The server has not noticed, and keeps the session.
    is_broken: bool,
}

impl Wire {
    /// One round trip. `holds_locks` says that a request that is late keeps others waiting.
    async fn call<T: Send + 'static>(
        &mut self,
        holds_locks: bool,
        request: impl FnOnce(&mut Server, SessionId) -> DbResult<T> + Send + 'static,
    ) -> DbResult<T> {
        let (world, id) = (self.link.world.clone(), self.id);
        self.link.pass_time(3).await;
        world.locks_free().await;
        if self.is_broken {
            return Err(connection_lost());
        }
        let fault = world.draw_fault();
        self.is_broken = fault.is_some();
        match fault {
            None => {
                let answer = request(&mut world.server.lock(), id);
                self.link.pass_time(3).await;
                return answer;
            }
            Some(Fault::LostRequest) => {}
            Some(Fault::LostReply) => drop(request(&mut world.server.lock(), id)),
            Some(Fault::LateRequest) => {
                let delay = world.millis(1..=if holds_locks { 800 } else { 8_000 });
                let locks = holds_locks.then(|| world.hold_locks(delay));
                let world = world.clone();
                tokio::spawn(async move {
                    sleep(delay).await;
                    if locks.is_none() {
                        world.locks_free().await;
                    }
                    let mut server = world.server.lock();
                    drop(request(&mut server, id));
                    server.disconnect(id);
                });
            }
            Some(Fault::Silence) => {
                world.server.lock().disconnect(id);
                std::future::pending().await
            }
        }
        Err(connection_lost())
    }

    async fn run(&mut self, sql: &Sql) -> DbResult<Answer> {
        let (text, cells) = sql.expand(&Syntax::STANDARD, |_, _| "?".to_owned())?;
        self.send(text.into_owned(), &cells).await
    }

    async fn send(&mut self, text: String, cells: &[Cell<'_>]) -> DbResult<Answer> {
        let stored = |cell: &Cell<'_>| match *cell {
            Cell::Null => Stored::Null,
            Cell::Bool(flag) => flag.into(),
            Cell::Int(number) => number.into(),
            Cell::Float(number) => number.into(),
            Cell::Text(text) => text.to_owned().into(),
            Cell::Bytes(bytes) => bytes.to_vec().into(),
        };
        let statement = Statement { text, values: cells.iter().map(stored).collect() };
        self.call(false, |server, id| server.run(id, statement)).await
    }
}

/// What can happen to one request.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Fault {
    LostRequest,
    LostReply,
    /// The client gives up, and the request arrives afterwards.
    LateRequest,
    /// The session dies, and the client is never told.
    Silence,
}

impl Drop for Wire {
    fn drop(&mut self) {
        if !self.is_broken {
            self.link.world.server.lock().disconnect(self.id);
        }
    }
}

#[async_trait]
impl Session for Wire {
    async fn execute(&mut self, sql: &Sql) -> DbResult<u64> {
        Ok(self.run(sql).await?.matched)
    }

    async fn query(&mut self, sql: &Sql) -> DbResult<Rows> {
        Ok(Rows { rows: self.run(sql).await?.rows, ..Rows::default() })
    }

    async fn begin(&mut self, begin: Begin) -> DbResult<()> {
        self.in_transaction = true;
        self.call(false, move |server, id| server.begin(id, begin.mark)).await
    }

    async fn commit(&mut self) -> DbResult<()> {
        let holds_locks = std::mem::take(&mut self.in_transaction);
        self.call(holds_locks, Server::commit).await
    }

    async fn rollback(&mut self) -> DbResult<()> {
        self.in_transaction = false;
        self.call(false, Server::rollback).await
    }

    async fn describe_table(&mut self, _: &str) -> DbResult<Option<Table>> {
        Err(DbError::other("the simulation describes no tables"))
    }

    async fn load(&mut self, load: Load<'_>) -> DbResult<()> {
        let row = format!("({})", vec!["?"; load.columns.len()].join(","));
        let rows = vec![row; load.rows().len()].join(",");
        let text = format!("INSERT INTO {} VALUES {rows}", load.target(&Syntax::STANDARD));
        self.send(text, load.cells).await.map(drop)
    }

    fn native(&mut self) -> Option<&mut dyn Any> {
        None
    }
}

impl Ddl for Link {}

#[async_trait]
impl Dialect for Link {
    fn name(&self) -> &'static str {
        "simulation"
    }

    fn features(&self) -> Features {
        Features {
            networked: true,
            signals: false,
            ends_sessions: true,
            single_writer: false,
            transactional_ddl: true,
            empty_text_is_null: false,
        }
    }

    fn syntax(&self) -> Syntax {
        Syntax::STANDARD
    }

    fn render(&self, statement: QueryStatement) -> Sql {
        render(statement, &SqliteQueryBuilder)
    }

    fn now_ms(&self) -> Expr {
        Expr::cust("wall_ms()")
    }

    async fn acquire(&self) -> DbResult<Box<dyn Session>> {
        self.open().await
    }

    async fn connect(&self, _: Purpose<'_>) -> DbResult<Box<dyn Session>> {
        self.open().await
    }

    fn classify(&self, _: &(dyn std::error::Error + 'static)) -> Option<DbErrorKind> {
        None
    }

    async fn marked_sessions(&self, _: &mut dyn Session, _: u64) -> DbResult<Vec<MarkedSession>> {
        self.pass_time(3).await;
        let sessions = self.world.server.lock().marked_sessions();
        self.pass_time(3).await;
        Ok(sessions)
    }

    async fn end_session(&self, _: &mut dyn Session, other: MarkedSession) -> DbResult<()> {
        self.pass_time(3).await;
        let mut server = self.world.server.lock();
        if server.marked_sessions().contains(&other) {
            server.disconnect(other.id);
        }
        Ok(())
    }

    async fn migrate(&self, prefix: &str) -> DbResult<()> {
        rowcall_migrations::run(self, prefix).await
    }

    fn migration_script(&self, prefix: &str) -> Vec<String> {
        rowcall_migrations::script(self, prefix)
    }
}
