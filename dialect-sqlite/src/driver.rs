//! SQLite through sqlx: its errors, its values, and taking turns at its one write lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rowcall_core::sql::sqlx::{Driver, Prepared, Replies, arguments, begin_with, db_error};
use rowcall_core::sql::sqlx::{execute, sql_str};
use rowcall_core::sql::{Access, Begin, Cell, Column, ColumnKind, DbError, DbErrorKind, DbResult};
use rowcall_core::sql::{Load, Sql, Syntax, Table, Visitor};
use sqlx::error::{DatabaseError, ErrorKind};
use sqlx::sqlite::{SqliteQueryResult, SqliteRow};
use sqlx::{Executor, Row as _, SqlStr, SqliteConnection, Statement, TypeInfo, ValueRef};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::tables;

pub(crate) const SYNTAX: Syntax = Syntax { bracket_identifiers: true, ..Syntax::STANDARD };
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// SQLite does not queue writers: each tries again now and then. So a process that writes without
/// a break leaves a gap this often, which is long enough for another's heartbeat to find.
const LONGEST_STREAK: Duration = Duration::from_millis(200);
const GAP: Duration = Duration::from_millis(5);

/// Queues this process's writers fairly.
pub(crate) type Gate = Arc<Mutex<Streak>>;

#[derive(Debug, Default)]
pub(crate) struct Streak {
    since: Option<Instant>,
    released: Option<Instant>,
}

pub(crate) struct SqliteDriver {
    gate: Gate,
    turn: Option<OwnedMutexGuard<Streak>>,
    /// The connection's busy timeout is ours to change.
    owns_connection: bool,
    is_read_only: bool,
}

impl SqliteDriver {
    pub(crate) fn new(gate: Gate, owns_connection: bool) -> Self {
        Self { gate, turn: None, owns_connection, is_read_only: false }
    }

    async fn take_turn(&mut self) {
        let mut streak = self.gate.clone().lock_owned().await;
        if streak.released.is_none_or(|released| released.elapsed() >= GAP) {
            streak.since = Some(Instant::now());
        } else if streak.since.is_some_and(|since| since.elapsed() > LONGEST_STREAK) {
            tokio::time::sleep(GAP).await;
            streak.since = Some(Instant::now());
        }
        self.turn = Some(streak);
    }
}

#[async_trait]
impl Driver for SqliteDriver {
    type Db = sqlx::Sqlite;

    const SYNTAX: Syntax = SYNTAX;

    fn classify(error: &dyn DatabaseError) -> DbErrorKind {
        const BUSY: u32 = 5;
        const LOCKED: u32 = 6;
        const TOO_BIG: u32 = 18;
        const MISMATCH: u32 = 20;
        let code = error.code().and_then(|code| code.parse::<u32>().ok()).unwrap_or(0);
        match code & 0xff {
            _ if error.kind() == ErrorKind::UniqueViolation => DbErrorKind::Duplicate,
            BUSY | LOCKED => DbErrorKind::Transient,
            TOO_BIG..=MISMATCH => DbErrorKind::BadValue,
            _ if error.message().starts_with("no such table") => DbErrorKind::MissingTable,
            _ if error.message().ends_with("already exists") => DbErrorKind::AlreadyExists,
            _ => DbErrorKind::Other,
        }
    }

    fn send<'c>(
        connection: &'c mut SqliteConnection,
        text: SqlStr,
        cells: Option<&[Cell<'_>]>,
    ) -> sqlx::Result<Replies<'c, Self::Db>> {
        Ok(connection.fetch_many((text, cells.map(arguments::<Self::Db>).transpose()?)))
    }

    fn rows_affected(result: &SqliteQueryResult) -> u64 {
        result.rows_affected()
    }

    /// A value has a type of its own, whatever its column declares.
    fn decode(row: &SqliteRow, columns: &[Column], visit: &mut Visitor<'_>) -> sqlx::Result<()> {
        for index in 0..row.len() {
            let raw = row.try_get_raw(index)?;
            let is_flag = columns.get(index).is_some_and(|column| column.kind == ColumnKind::Bool);
            let cell = match raw.type_info().name() {
                _ if raw.is_null() => Cell::Null,
                "INTEGER" => match row.try_get_unchecked(index)? {
                    flag @ (0 | 1) if is_flag => Cell::Bool(flag == 1),
                    number => Cell::Int(number),
                },
                "REAL" => Cell::Float(row.try_get_unchecked(index)?),
                "BLOB" => Cell::Bytes(row.try_get_unchecked(index)?),
                _ => Cell::Text(row.try_get_unchecked(index)?),
            };
            visit(index, cell);
        }
        Ok(())
    }

    async fn prepare<'a>(
        &mut self,
        connection: &mut SqliteConnection,
        sql: &'a Sql,
        is_query: bool,
    ) -> DbResult<Prepared<'a>> {
        let (text, cells) = sql.expand(&SYNTAX, |_, _| "?".to_owned())?;
        let text = crate::operands::cast_decimals(&text, &cells);
        let mut columns = Arc::default();
        if is_query {
            let statement = connection.prepare(sql_str(&*text)).await.map_err(db_error::<Self>)?;
            columns = tables::result_columns(connection, statement.columns()).await?.into();
        }
        Ok(Prepared { text, cells, columns })
    }

    fn needs_transaction(&self, access: Access) -> bool {
        access == Access::Write
    }

    async fn begin(&mut self, connection: &mut SqliteConnection, begin: Begin) -> DbResult<()> {
        if begin.access == Access::Read {
            self.is_read_only = true;
            return begin_with::<Self>(connection, "PRAGMA query_only = ON; BEGIN".into()).await;
        }
        self.take_turn().await;
        // A transaction that began as a read fails at once when it meets a writer, so lock now.
        // SQLite's own waits grow to 100 ms, and would miss the gaps.
        let text = match self.owns_connection {
            true => format!(
                "PRAGMA busy_timeout = 2; BEGIN IMMEDIATE; PRAGMA busy_timeout = {}",
                BUSY_TIMEOUT.as_millis()
            ),
            false => "BEGIN IMMEDIATE".to_owned(),
        };
        loop {
            match begin_with::<Self>(connection, text.clone()).await {
                Err(error) if error.kind() == DbErrorKind::Transient => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                other => return other,
            }
        }
    }

    async fn check_transaction(&mut self, connection: &mut SqliteConnection) -> DbResult<()> {
        // This is refused exactly when the transaction is still open.
        match execute::<Self>(connection, sql_str("BEGIN"), &[]).await {
            Ok(_) => Err(DbError::other(
                "the chunk's transaction was ended by a statement or by an error that was ignored",
            )),
            Err(_) => Ok(()),
        }
    }

    async fn after_transaction(&mut self, connection: &mut SqliteConnection) -> DbResult<()> {
        if let Some(mut streak) = self.turn.take() {
            streak.released = Some(Instant::now());
        }
        if std::mem::take(&mut self.is_read_only) {
            execute::<Self>(connection, sql_str("PRAGMA query_only = OFF"), &[]).await?;
        }
        Ok(())
    }

    async fn describe_table(
        connection: &mut SqliteConnection,
        name: &str,
    ) -> DbResult<Option<Table>> {
        tables::describe(connection, name).await
    }

    async fn load(connection: &mut SqliteConnection, load: Load<'_>) -> DbResult<()> {
        crate::load::load(connection, load).await
    }
}
