//! The coordination tables. [`contract`] says what each operation promises; the other modules hold
//! the one statement of each, for every dialect.
//!
//! It is public for the conformance suite and the command, and may change in any release.

pub(crate) mod build;
mod claims;
pub mod contract;
mod events;
mod executions;
mod launch;
pub(crate) mod marks;
mod mastership;
mod membership;
mod orphans;
mod restart;
pub mod rows;
mod schedules;
mod steps;

use std::time::Duration;

use sea_query::{Expr, InsertStatement, OnConflict, Query, QueryStatement};
use sea_query::{SelectStatement, UpdateStatement};

pub(crate) use events::NewEvent;
use marks::{Owner, Ticket};
pub(crate) use mastership::HOLDS;
pub(crate) use restart::{generation_of, in_doubt};
use rows::FromRow;

use crate::signal::Signal;
use crate::sql::{Access, Begin, Cell, Column, ColumnKind, DbError, DbErrorKind, DbResult};
use crate::sql::{Load, Pick, Purpose, Row, Rows, Savepoint, Session, Sql};
use crate::{Database, Result};

/// The coordination tables, on one connection. It implements the traits of [`contract`].
pub struct Store<'c> {
    database: Database,
    session: Box<dyn Session + 'c>,
    owner: Option<Owner>,
    /// The mark of the open transaction, or that of the whole session.
    ticket: Option<Ticket>,
    in_transaction: bool,
    /// The application has a transaction open, and the store works inside a savepoint of it.
    lent: bool,
}

impl Store<'static> {
    /// A connection from the pool for a node's task, which waits for as long as the pool is busy.
    pub(crate) async fn pooled(database: &Database, owner: &Owner) -> Result<Self> {
        loop {
            match database.store().await {
                Err(error) if error.db_kind() == Some(DbErrorKind::PoolExhausted) => {}
                store => return Ok(Self { owner: Some(owner.clone()), ..store? }),
            }
        }
    }

    /// A transaction for a node's task. Until it is open nothing can have happened, so a dead
    /// connection is no reason to drop the work.
    pub(crate) async fn begun(database: &Database, owner: &Owner, access: Access) -> Result<Self> {
        loop {
            let opened = async {
                let mut store = Self::pooled(database, owner).await?;
                store.begin(access).await.map(|()| store)
            };
            match opened.await {
                Err(error) if error.db_kind() == Some(DbErrorKind::Connection) => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                other => return other,
            }
        }
    }

    /// A connection of its own for a node's claims.
    pub(crate) async fn dedicated(database: &Database, owner: &Owner) -> Result<Self> {
        let ticket = owner.issue_for_session();
        let session = database.dialect().connect(Purpose::Claims(ticket.mark())).await?;
        Ok(Self { ticket: Some(ticket), ..Self::new(database.clone(), session) })
    }
}

impl<'c> Store<'c> {
    /// The tables of `database`, on the given session.
    pub fn new(database: Database, session: Box<dyn Session + 'c>) -> Self {
        Self { database, session, owner: None, ticket: None, in_transaction: false, lent: false }
    }

    pub(crate) fn lent(database: Database, session: Box<dyn Session + 'c>) -> Self {
        Self { lent: true, ..Self::new(database, session) }
    }

    /// The session, for statements that are not the engine's.
    pub fn session(&mut self) -> &mut (dyn Session + 'c) {
        self.session.as_mut()
    }

    /// Opens a transaction. If an operation of the store fails inside it, it is rolled back.
    pub async fn begin(&mut self, access: Access) -> Result<()> {
        self.in_transaction = true;
        if self.lent {
            return Ok(self.session.savepoint(Savepoint::Set).await?);
        }
        if let Some(owner) = &self.owner {
            self.ticket = Some(owner.issue());
        }
        let begin = Begin { access, mark: self.ticket.as_ref().map(Ticket::mark) };
        within(self.patience(), self.session.begin(begin)).await?;
        self.ticket.iter().for_each(Ticket::opened);
        Ok(())
    }

    /// Commits the transaction.
    pub async fn commit(&mut self) -> Result<()> {
        self.in_transaction = false;
        match self.lent {
            true => self.session.savepoint(Savepoint::Release).await?,
            false => self.session.commit().await?,
        }
        self.close_ticket();
        Ok(())
    }

    /// Rolls the transaction back, if one is open.
    pub async fn rollback(&mut self) -> Result<()> {
        match (std::mem::take(&mut self.in_transaction), self.lent) {
            (false, _) => return Ok(()),
            (true, true) => self.session.savepoint(Savepoint::Undo).await?,
            (true, false) => self.session.rollback().await?,
        }
        self.close_ticket();
        Ok(())
    }

    fn close_ticket(&mut self) {
        if self.owner.is_some() {
            self.ticket.take().into_iter().for_each(Ticket::close);
        }
    }

    /// Commits what went well, and rolls back what did not.
    async fn conclude<T>(&mut self, result: Result<T>) -> Result<T> {
        match &result {
            Ok(_) => self.commit().await?,
            // The first error is the one to report.
            Err(_) => drop(self.rollback().await),
        }
        result
    }

    /// Opens a write transaction unless one is open, and says whether it did.
    async fn ensure_transaction(&mut self) -> Result<bool> {
        let opens = !self.in_transaction;
        if opens {
            self.begin(Access::Write).await?;
        }
        Ok(opens)
    }

    fn patience(&self) -> Option<Duration> {
        self.owner.as_ref().and_then(Owner::patience)
    }

    /// In a transaction a statement may take any time: the sweep finds out if its session is dead.
    fn statement_patience(&self) -> Option<Duration> {
        self.patience().filter(|_| !self.in_transaction)
    }

    async fn checked<T>(&mut self, result: DbResult<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.kind() != DbErrorKind::Connection) {
            drop(self.rollback().await);
        }
        Ok(result?)
    }

    pub(crate) fn table(&self, name: &str) -> String {
        self.database.table(name)
    }

    pub(crate) fn now(&self) -> Expr {
        self.database.dialect().now_ms()
    }

    pub(crate) async fn execute(&mut self, statement: QueryStatement) -> Result<u64> {
        let sql = self.database.dialect().render(statement);
        let result = within(self.statement_patience(), self.session.execute(&sql)).await;
        self.checked(result).await
    }

    /// Runs an update, and says whether it matched any row.
    pub(crate) async fn update(&mut self, update: UpdateStatement) -> Result<bool> {
        Ok(self.execute(QueryStatement::Update(update)).await? > 0)
    }

    pub(crate) async fn delete(&mut self, table: &str, filter: Expr) -> Result<u64> {
        let delete = Query::delete().from_table(self.table(table)).and_where(filter).to_owned();
        self.execute(QueryStatement::Delete(delete)).await
    }

    async fn query(&mut self, sql: &Sql) -> Result<Rows> {
        let result = within(self.statement_patience(), self.session.query(sql)).await;
        self.checked(result).await
    }

    pub(crate) async fn rows(&mut self, select: SelectStatement) -> Result<Rows> {
        self.query(&self.database.dialect().render(QueryStatement::Select(select))).await
    }

    pub(crate) async fn fetch<T: FromRow>(&mut self, select: SelectStatement) -> Result<Vec<T>> {
        Ok(self.rows(select).await?.rows.iter().map(T::from_row).collect::<DbResult<_>>()?)
    }

    /// Starts a select of the columns of `T`.
    pub(crate) fn select<T: FromRow>(&self, table: &str) -> SelectStatement {
        Query::select().columns(T::COLUMNS.iter().copied()).from(self.table(table)).take()
    }

    /// The rows of a table that match, in no order.
    pub(crate) async fn find<T: FromRow>(&mut self, table: &str, filter: Expr) -> Result<Vec<T>> {
        self.fetch(self.select::<T>(table).and_where(filter).take()).await
    }

    fn insert_statement(&self, table: &str, values: Vec<(&'static str, Expr)>) -> InsertStatement {
        let (columns, values): (Vec<_>, Vec<_>) = values.into_iter().unzip();
        Query::insert().into_table(self.table(table)).columns(columns).values_panic(values).take()
    }

    async fn insert(&mut self, table: &str, values: Vec<(&'static str, Expr)>) -> Result<()> {
        self.execute(QueryStatement::Insert(self.insert_statement(table, values))).await.map(drop)
    }

    /// Inserts a row unless one with the same unique key exists.
    async fn insert_if_absent(
        &mut self,
        table: &str,
        values: Vec<(&'static str, Expr)>,
    ) -> Result<()> {
        let any_column = values.first().map(|(column, _)| *column);
        let mut insert = self.insert_statement(table, values);
        insert.on_conflict(OnConflict::new().do_nothing_on(any_column).to_owned());
        let sql = self.database.dialect().render(QueryStatement::Insert(insert));
        match self.session.execute(&sql).await {
            // A database with no such clause refuses the one statement, and the transaction lives.
            Err(error) if error.kind() == DbErrorKind::Duplicate => Ok(()),
            result => self.checked(result).await.map(drop),
        }
    }

    /// Writes many rows in the open transaction.
    async fn load(
        &mut self,
        table: &str,
        columns: &[(&str, ColumnKind)],
        cells: &[Cell<'_>],
    ) -> Result<()> {
        let table = self.table(table);
        let columns: Vec<_> =
            columns.iter().map(|(name, kind)| Column::new(*name, *kind)).collect();
        let load = Load { table: &table, columns: &columns, cells, upsert_key: &[] };
        let result = self.session.load(load).await;
        self.checked(result).await
    }

    /// Updates rows that nobody has locked, and returns them.
    async fn pick(&mut self, pick: Pick) -> Result<Vec<Row>> {
        let dialect = self.database.dialect().clone();
        if let Some(sql) = dialect.pick_statement(&pick) {
            return Ok(self.query(&sql).await?.rows);
        }
        // Most picks find nothing, and should take no lock to learn that.
        if !self.in_transaction
            && self.rows(pick.candidates().limit(1).take()).await?.rows.is_empty()
        {
            return Ok(Vec::new());
        }
        let opened = self.ensure_transaction().await?;
        let ids = dialect.lock_unlocked(self.session.as_mut(), &pick).await;
        let ids = self.checked(ids).await?;
        let mut rows = Vec::new();
        if !ids.is_empty() {
            self.update(pick.update(dialect.id_in(&ids))).await?;
            let mut select = Query::select();
            select.columns(pick.returning.iter().copied()).from(pick.table);
            rows = self.rows(select.and_where(dialect.id_in(&ids)).take()).await?.rows;
        }
        if opened {
            self.commit().await?;
        }
        Ok(rows)
    }

    /// Wakes other processes, where the database can.
    pub(crate) async fn signal(&mut self, signal: &Signal) -> Result<()> {
        let channel = self.table("signals");
        if let Some(sql) = self.database.dialect().signal(&channel, &signal.encode()) {
            within(self.statement_patience(), self.session.execute(&sql)).await?;
        }
        Ok(())
    }
}

/// Gives up on a call after `patience`: drivers wait for ever on a connection that has gone silent.
pub(crate) async fn within<T, E: From<DbError>>(
    patience: Option<Duration>,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let Some(patience) = patience else { return call.await };
    tokio::time::timeout(patience, call).await.unwrap_or_else(|_| {
        let message = format!("the database did not answer within {patience:?}");
        Err(DbError::new(DbErrorKind::Connection, message).into())
    })
}
