//! What differs between databases.

use std::any::Any;
use std::error::Error;

use async_trait::async_trait;
use sea_query::{
    Expr, ExprTrait, LockBehavior, LockType, Order, Query, QueryBuilder, QueryStatement,
    SelectStatement, UpdateStatement,
};

use super::{DbErrorKind, DbResult, Mark, Session, Sql, Syntax, Value};

/// What a database can do.
#[derive(Debug, Clone, Copy)]
pub struct Features {
    /// It is reached over a network, so a silent connection may be a dead one.
    pub networked: bool,
    /// It delivers wake-ups between nodes.
    pub signals: bool,
    /// It can list and end marked sessions (R15).
    pub ends_sessions: bool,
    /// One open write transaction blocks every other.
    pub single_writer: bool,
    /// DDL stays inside a transaction and does not commit it.
    pub transactional_ddl: bool,
    /// Empty text is stored as NULL.
    pub empty_text_is_null: bool,
}

/// What a connection outside the pool is for.
#[derive(Debug, Clone, Copy)]
pub enum Purpose<'a> {
    /// Heartbeats and sweeps, on a thread of their own. It also receives the channel's signals.
    Heartbeat {
        /// The channel to listen on.
        channel: &'a str,
    },
    /// A node's claims. If one statement outside a transaction can hold locks while its client is
    /// frozen, the session carries the mark for as long as it lives.
    Claims(Mark),
}

/// A session that holds a marked transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MarkedSession {
    /// The server's id for the session.
    pub id: i64,
    /// Its mark.
    pub mark: Mark,
}

/// An update of some rows that passes over locked ones, so that it never waits (R15).
#[derive(Debug, Clone)]
pub struct Pick {
    /// A table whose key is the integer `id`.
    pub table: String,
    /// Which rows may be picked.
    pub filter: Expr,
    /// The columns that say which come first.
    pub order: &'static [&'static str],
    /// The most rows to pick.
    pub limit: u64,
    /// What to write.
    pub set: Vec<(&'static str, Expr)>,
    /// The columns to return, as they are after the update.
    pub returning: &'static [&'static str],
}

impl Pick {
    /// Selects the ids of the rows that may be picked, and locks nothing.
    pub fn candidates(&self) -> SelectStatement {
        Query::select()
            .column("id")
            .from(self.table.clone())
            .and_where(self.filter.clone())
            .order_by_columns(self.order.iter().map(|column| (*column, Order::Asc)))
            .limit(self.limit)
            .take()
    }

    /// Selects and locks the ids of rows that nobody else has locked.
    pub fn unlocked(&self) -> SelectStatement {
        self.candidates().lock_with_behavior(LockType::Update, LockBehavior::SkipLocked).take()
    }

    /// The update of the rows that `picked` matches.
    pub fn update(&self, picked: Expr) -> UpdateStatement {
        Query::update().table(self.table.clone()).values(self.set.clone()).and_where(picked).take()
    }
}

/// A database that rowcall can run on. Every transition is written once, in the engine; a dialect
/// holds only what really differs.
#[async_trait]
pub trait Dialect: Send + Sync + 'static {
    /// A short name in lower case, such as `postgres`.
    fn name(&self) -> &'static str;

    /// What the database can do.
    fn features(&self) -> Features;

    /// How its SQL is written.
    fn syntax(&self) -> Syntax;

    /// Turns one of the engine's statements into text, usually through [`render`].
    fn render(&self, statement: QueryStatement) -> Sql;

    /// The database's clock, in milliseconds since 1970, whatever the session's time zone.
    fn now_ms(&self) -> Expr;

    /// Text that tells the given table from tables of the same name elsewhere on the server.
    fn table_identity(&self, table: &str) -> Expr {
        Expr::Constant(table.into())
    }

    /// Makes a sum or a count come back as an integer.
    fn as_integer(&self, number: Expr) -> Expr {
        number
    }

    /// Whether the column `id` is one of `ids`, which is not empty.
    fn id_in(&self, ids: &[i64]) -> Expr {
        // Oracle takes 1,000 items in a list, and each length of list is prepared anew.
        let padded = |ids: &[i64]| {
            ids.iter().copied().cycle().take(ids.len().next_power_of_two()).collect::<Vec<_>>()
        };
        let lists = ids.chunks(512).map(|ids| Expr::col("id").is_in(padded(ids)));
        lists.reduce(ExprTrait::or).unwrap_or_else(|| Expr::col("id").is_null())
    }

    /// Whether a select of a constant has a row. An index on these columns tells at once.
    fn exists_in_index(&self, select: SelectStatement, _index: &'static [&'static str]) -> Expr {
        Expr::exists(select)
    }

    /// The whole of a pick as one statement, where the database has one.
    fn pick_statement(&self, _pick: &Pick) -> Option<Sql> {
        None
    }

    /// Locks the rows of a pick in the session's transaction, and returns their ids.
    async fn lock_unlocked(&self, session: &mut dyn Session, pick: &Pick) -> DbResult<Vec<i64>> {
        session.query(&self.render(QueryStatement::Select(pick.unlocked()))).await?.scalars()
    }

    /// Takes a connection from the pool.
    async fn acquire(&self) -> DbResult<Box<dyn Session>>;

    /// Opens a connection outside the pool, where user code cannot starve it. It must work from
    /// any tokio runtime.
    async fn connect(&self, purpose: Purpose<'_>) -> DbResult<Box<dyn Session>>;

    /// What an error from user code means, if it is one of this dialect's driver.
    fn classify(&self, error: &(dyn Error + 'static)) -> Option<DbErrorKind>;

    /// The statement that sends a wake-up to the nodes that listen on a channel (R17).
    fn signal(&self, _channel: &str, _payload: &str) -> Option<Sql> {
        None
    }

    /// The sessions that carry a mark of this installation.
    async fn marked_sessions(
        &self,
        _session: &mut dyn Session,
        _installation: u64,
    ) -> DbResult<Vec<MarkedSession>> {
        Ok(Vec::new())
    }

    /// Ends another session, if it still carries the same mark.
    async fn end_session(&self, _session: &mut dyn Session, _other: MarkedSession) -> DbResult<()> {
        Ok(())
    }

    /// Creates or upgrades the tables whose names start with `prefix`.
    async fn migrate(&self, prefix: &str) -> DbResult<()>;

    /// The statements that [`migrate`](Self::migrate) runs on an empty database.
    fn migration_script(&self, prefix: &str) -> Vec<String>;
}

/// A dialect whose driver connection user code can borrow with
/// [`Context::connection`](crate::Context::connection).
pub trait Native {
    /// The driver's connection, such as `sqlx::PgConnection`.
    type Connection: Any + Send;
}

/// Renders a statement with a sea-query backend. The engine binds only integers and text.
pub fn render(statement: QueryStatement, builder: &impl QueryBuilder) -> Sql {
    let (text, values) = match statement {
        QueryStatement::Select(statement) => statement.build_any(builder),
        QueryStatement::Insert(statement) => statement.build_any(builder),
        QueryStatement::Update(statement) => statement.build_any(builder),
        QueryStatement::Delete(statement) => statement.build_any(builder),
    };
    let values = values.into_iter().map(|value| match value {
        sea_query::Value::Int(number) => number.into(),
        sea_query::Value::Unsigned(number) => number.into(),
        sea_query::Value::BigInt(number) => number.into(),
        sea_query::Value::BigUnsigned(number) => {
            number.map(|number| i64::try_from(number).unwrap_or(i64::MAX)).into()
        }
        sea_query::Value::String(text) => text.into(),
        _ => Value::Null,
    });
    Sql::native(text, values.collect())
}
