//! What the dialects that are built on sqlx share: binding, errors, and a cancel-safe session.

mod handle;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use sqlx::Connection as _;
use sqlx::error::DatabaseError;
use sqlx::pool::PoolOptions;
use sqlx::{Arguments, AssertSqlSafe, Database, Either, Encode, SqlSafeStr, SqlStr, Type};
use sqlx_core::transaction::TransactionManager;

pub use handle::{Handle, Lent, Owned, Pooled};
pub use session::SqlxSession;

use super::{Access, Begin, Cell, Column, DbError, DbErrorKind, DbResult};
use super::{Load, Row, Sql, Syntax, Table, Visitor};

/// The connection of a driver.
pub type Connection<D> = <<D as Driver>::Db as Database>::Connection;

/// What a statement sends back: counts and rows.
pub type Replies<'c, Db> =
    BoxStream<'c, sqlx::Result<Either<<Db as Database>::QueryResult, <Db as Database>::Row>>>;

/// A statement that is ready to send.
#[derive(Debug)]
pub struct Prepared<'a> {
    /// The text, with the driver's placeholders.
    pub text: String,
    /// Their values.
    pub cells: Vec<Cell<'a>>,
    /// The columns of its result, if they were asked for.
    pub columns: Arc<[Column]>,
}

/// What differs between sqlx's drivers. One value serves one session.
#[async_trait]
pub trait Driver: Send + Sized + 'static {
    /// sqlx's marker for the database.
    type Db: Database;

    /// How the database's SQL is written.
    const SYNTAX: Syntax;

    /// What an error that the server sent means.
    fn classify(error: &dyn DatabaseError) -> DbErrorKind;

    /// The server's message, with whatever helps to find the cause.
    fn explain(error: &dyn DatabaseError) -> String {
        error.message().to_owned()
    }

    /// Sends a statement. With no `cells` it is not prepared. See [`arguments`].
    fn send<'c>(
        connection: &'c mut Connection<Self>,
        text: SqlStr,
        cells: Option<&[Cell<'_>]>,
    ) -> sqlx::Result<Replies<'c, Self::Db>>;

    /// The number of rows that a statement matched.
    fn rows_affected(result: &<Self::Db as Database>::QueryResult) -> u64;

    /// Decodes a row. `columns` is what [`prepare`](Self::prepare) gave, and may be empty.
    fn decode(
        row: &<Self::Db as Database>::Row,
        columns: &[Column],
        visit: &mut Visitor<'_>,
    ) -> sqlx::Result<()>;

    /// Readies a statement that has `:name` parameters, and describes its result if `is_query`.
    async fn prepare<'a>(
        &mut self,
        connection: &mut Connection<Self>,
        sql: &'a Sql,
        is_query: bool,
    ) -> DbResult<Prepared<'a>>;

    /// Whether a lone statement must be wrapped in a transaction.
    fn needs_transaction(&self, _access: Access) -> bool {
        false
    }

    /// Opens a transaction, through [`begin_with`].
    async fn begin(&mut self, connection: &mut Connection<Self>, begin: Begin) -> DbResult<()>;

    /// See [`Session::check_transaction`](super::Session::check_transaction).
    async fn check_transaction(&mut self, _connection: &mut Connection<Self>) -> DbResult<()> {
        Ok(())
    }

    /// Undoes whatever [`begin`](Self::begin) did beyond the transaction, which has ended.
    async fn after_transaction(&mut self, _connection: &mut Connection<Self>) -> DbResult<()> {
        Ok(())
    }

    /// See [`Session::describe_table`](super::Session::describe_table).
    async fn describe_table(
        connection: &mut Connection<Self>,
        name: &str,
    ) -> DbResult<Option<Table>>;

    /// See [`Session::load`](super::Session::load).
    async fn load(connection: &mut Connection<Self>, load: Load<'_>) -> DbResult<()>;
}

/// The settings of a pool that rowcall makes for itself from a URL.
pub fn pool_options<Db: Database>() -> PoolOptions<Db> {
    const FRESH: Duration = Duration::from_secs(1);
    const PING_TIMEOUT: Duration = Duration::from_secs(2);
    PoolOptions::<Db>::new()
        .max_connections(32)
        .idle_timeout(Duration::from_secs(5))
        // A ping triples the cost of a short query, so only a connection that sat idle gets one.
        .test_before_acquire(false)
        .before_acquire(|connection, facts| {
            Box::pin(async move {
                if facts.idle_for >= FRESH {
                    let ping = tokio::time::timeout(PING_TIMEOUT, connection.ping()).await;
                    ping.map_err(std::io::Error::from)??;
                }
                Ok(true)
            })
        })
}

/// Connects once, to say at once what is wrong. A pool would keep trying for half a minute, and then
/// not say. `place` names the server, without its password.
pub async fn probe<D: Driver>(
    options: &<Connection<D> as sqlx::Connection>::Options,
    place: &str,
) -> DbResult<()> {
    let visit = async { Connection::<D>::connect_with(options).await?.close().await };
    let visit = async { visit.await.map_err(db_error::<D>) };
    crate::store::within(Some(Duration::from_secs(30)), visit).await.map_err(|error| {
        DbError::new(error.kind(), format!("could not connect to {place}: {error}"))
    })
}

/// What one of sqlx's errors means.
pub fn classify<D: Driver>(error: &sqlx::Error) -> DbErrorKind {
    use sqlx::Error;
    match error {
        Error::Database(error) => D::classify(error.as_ref()),
        Error::PoolTimedOut => DbErrorKind::PoolExhausted,
        Error::Io(_) | Error::Tls(_) | Error::PoolClosed | Error::WorkerCrashed => {
            DbErrorKind::Connection
        }
        _ => DbErrorKind::Other,
    }
}

/// Classifies one of sqlx's errors, and keeps it.
pub fn db_error<D: Driver>(error: sqlx::Error) -> DbError {
    let message = match &error {
        sqlx::Error::Database(error) => D::explain(error.as_ref()),
        sqlx::Error::PoolTimedOut => {
            "no connection came in time: check that the database is up, and the pool's size".into()
        }
        other => other.to_string(),
    };
    DbError::new(classify::<D>(&error), message).caused_by(error)
}

/// Binds values in order.
pub fn arguments<Db: Database>(cells: &[Cell<'_>]) -> sqlx::Result<Db::Arguments>
where
    for<'q> bool: Encode<'q, Db> + Type<Db>,
    for<'q> f64: Encode<'q, Db> + Type<Db>,
    for<'q> i64: Encode<'q, Db> + Type<Db>,
    for<'q> Option<i64>: Encode<'q, Db>,
    for<'q> &'q str: Encode<'q, Db> + Type<Db>,
    for<'q> &'q [u8]: Encode<'q, Db> + Type<Db>,
{
    let mut arguments = Db::Arguments::default();
    arguments.reserve(cells.len(), 0);
    for cell in cells {
        match *cell {
            Cell::Null => arguments.add(None::<i64>),
            Cell::Bool(value) => arguments.add(value),
            Cell::Int(value) => arguments.add(value),
            Cell::Float(value) => arguments.add(value),
            Cell::Text(value) => arguments.add(value),
            Cell::Bytes(value) => arguments.add(value),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// Marks text that holds no pasted value as safe to send.
pub fn sql_str(text: impl Into<String>) -> SqlStr {
    AssertSqlSafe(text.into()).into_sql_str()
}

/// Runs a statement, and returns the number of rows that it matched.
pub async fn execute<D: Driver>(
    connection: &mut Connection<D>,
    text: SqlStr,
    cells: &[Cell<'_>],
) -> DbResult<u64> {
    // Not every statement can be prepared, and one with no values need not be.
    let replies = D::send(connection, text, (!cells.is_empty()).then_some(cells));
    let mut replies = replies.map_err(db_error::<D>)?;
    let mut matched = 0;
    while let Some(reply) = replies.try_next().await.map_err(db_error::<D>)? {
        matched += reply.left().as_ref().map_or(0, D::rows_affected);
    }
    Ok(matched)
}

/// Runs a query, and hands its values over as they arrive.
async fn scan<D: Driver>(
    connection: &mut Connection<D>,
    text: SqlStr,
    cells: &[Cell<'_>],
    columns: &[Column],
    visit: &mut Visitor<'_>,
) -> DbResult<()> {
    let mut replies = D::send(connection, text, Some(cells)).map_err(db_error::<D>)?;
    while let Some(reply) = replies.try_next().await.map_err(db_error::<D>)? {
        if let Either::Right(row) = reply {
            D::decode(&row, columns, visit).map_err(db_error::<D>)?;
        }
    }
    Ok(())
}

/// Runs a query.
pub async fn query<D: Driver>(
    connection: &mut Connection<D>,
    text: SqlStr,
    cells: &[Cell<'_>],
    columns: &[Column],
) -> DbResult<Vec<Row>> {
    let mut rows = Vec::<Row>::new();
    let mut keep = |column: usize, cell: Cell<'_>| {
        if column == 0 {
            rows.push(Row(Vec::with_capacity(rows.first().map_or(0, |first| first.0.len()))));
        }
        if let Some(Row(values)) = rows.last_mut() {
            values.push(cell.into());
        }
    };
    scan::<D>(connection, text, cells, columns, &mut keep).await?;
    Ok(rows)
}

/// Opens a transaction that sqlx knows of, so that `begin()` in user code makes a savepoint and
/// cannot commit the chunk.
pub async fn begin_with<D: Driver>(connection: &mut Connection<D>, text: String) -> DbResult<()> {
    <D::Db as Database>::TransactionManager::begin(connection, Some(sql_str(text)))
        .await
        .map_err(db_error::<D>)
}

/// Whether a transaction is open on the connection.
pub fn in_transaction<D: Driver>(connection: &Connection<D>) -> bool {
    <D::Db as Database>::TransactionManager::get_transaction_depth(connection) > 0
}

/// Cuts a load into statements `INSERT … VALUES (?, ?), (?, ?) …` that end in `suffix`, each with
/// its values. `batch_rows` says how many of the rows that it is shown may go in one.
pub fn inserts<'a, D: Driver>(
    load: Load<'a>,
    suffix: &'a str,
    batch_rows: impl Fn(&[Cell<'_>]) -> usize + 'a,
) -> impl Iterator<Item = (Arc<str>, &'a [Cell<'a>])> {
    let (width, target) = (load.columns.len().max(1), load.target(&D::SYNTAX));
    let row = format!("({})", vec!["?"; width].join(","));
    let (mut rest, mut texts) = (load.cells, BTreeMap::<usize, Arc<str>>::new());
    std::iter::from_fn(move || {
        // Powers of two keep the number of prepared statements small.
        let rows = 1 << batch_rows(rest).max(1).min(rest.len() / width).checked_ilog2()?;
        let text = texts.entry(rows).or_insert_with(|| {
            let values = vec![row.as_str(); rows].join(",");
            format!("INSERT INTO {target} VALUES {values}{suffix}").into()
        });
        Some((text.clone(), rest.split_off(..rows * width)?))
    })
}
