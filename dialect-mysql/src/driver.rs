//! MySQL through sqlx: its errors and its transactions.

use std::sync::Arc;

use async_trait::async_trait;
use rowcall_core::sql::sqlx::{Driver, Prepared, Replies, arguments, begin_with, db_error};
use rowcall_core::sql::sqlx::{execute, query, sql_str};
use rowcall_core::sql::{Access, Begin, Cell, Column, ColumnKind, DbError, DbErrorKind, DbResult};
use rowcall_core::sql::{Load, Sql, Syntax, Table, Visitor};
use sqlx::error::DatabaseError;
use sqlx::mysql::{MySqlDatabaseError, MySqlQueryResult, MySqlRow};
use sqlx::{Executor, MySqlConnection, SqlStr, Statement};

use crate::{decode, load, marks, operands, tables};

pub(crate) const SYNTAX: Syntax =
    Syntax { identifier_quote: '`', mysql_escapes: true, ..Syntax::STANDARD };

/// A deadlock rolls the transaction back and the session carries on. This savepoint goes with the
/// transaction, so its absence tells.
const SET_WITNESS: &str = "SAVEPOINT rowcall_witness";
const ASK_WITNESS: &str = "RELEASE SAVEPOINT rowcall_witness";
const NO_SUCH_SAVEPOINT: u16 = 1305;

#[derive(Default)]
pub(crate) struct MySqlDriver {
    /// Undoes what `begin` did to the session. Set while its transaction is open.
    tidy: Option<String>,
    has_witness: bool,
}

/// The server's number for an error.
pub(crate) fn error_number(error: &DbError) -> Option<u16> {
    let error = error.driver_error()?.downcast_ref::<sqlx::Error>()?.as_database_error()?;
    error.try_downcast_ref().map(MySqlDatabaseError::number)
}

async fn run(connection: &mut MySqlConnection, text: impl Into<String>) -> DbResult<()> {
    execute::<MySqlDriver>(connection, sql_str(text), &[]).await.map(drop)
}

/// A `TIMESTAMP` is read and written in the session's zone, and carries no offset.
pub(crate) async fn check_zone(
    connection: &mut MySqlConnection,
    columns: &[Column],
) -> DbResult<()> {
    let is_zoned = |column: &&Column| matches!(column.kind, ColumnKind::TimestampTz { .. });
    let Some(column) = columns.iter().find(is_zoned) else { return Ok(()) };
    let text = "SELECT 1 FROM DUAL WHERE IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) \
                IN ('+00:00', 'UTC')";
    if query::<MySqlDriver>(connection, sql_str(text), &[], &[]).await?.is_empty() {
        return Err(DbError::other(format!(
            "the TIMESTAMP column {} needs a session in UTC: leave the connection's `timezone` \
             option at its default",
            column.name
        )));
    }
    Ok(())
}

#[async_trait]
impl Driver for MySqlDriver {
    type Db = sqlx::MySql;

    const SYNTAX: Syntax = SYNTAX;

    fn classify(error: &dyn DatabaseError) -> DbErrorKind {
        let number = error.try_downcast_ref().map_or(0, MySqlDatabaseError::number);
        let state = error.code().unwrap_or_default();
        match (number, state.get(..2).unwrap_or_default()) {
            (1022 | 1062 | 1169 | 1586 | 1859, _) => DbErrorKind::Duplicate,
            // An ambiguous column name has the state of a broken constraint.
            (1052, _) => DbErrorKind::Other,
            // Cut, missing, not of its character set, or against a check.
            (1265 | 1364 | 1366 | 3819 | 3854 | 3988, _) | (_, "22" | "23") => {
                DbErrorKind::BadValue
            }
            // The row or the table has changed since it was read; a lock timeout; a deadlock.
            (1020 | 1412 | 1615 | 1205 | 1213 | 3572, _) => DbErrorKind::Transient,
            (1051 | 1146, _) => DbErrorKind::MissingTable,
            (1050 | 1061, _) => DbErrorKind::AlreadyExists,
            // The server is full or going down, or has ended this session.
            (1040 | 1203 | 1317 | 1927 | 3169 | 4031, _) | (_, "08") => DbErrorKind::Connection,
            _ => DbErrorKind::Other,
        }
    }

    fn send<'c>(
        connection: &'c mut MySqlConnection,
        text: SqlStr,
        cells: Option<&[Cell<'_>]>,
    ) -> sqlx::Result<Replies<'c, Self::Db>> {
        Ok(connection.fetch_many((text, cells.map(arguments::<Self::Db>).transpose()?)))
    }

    fn rows_affected(result: &MySqlQueryResult) -> u64 {
        result.rows_affected()
    }

    fn decode(row: &MySqlRow, _: &[Column], visit: &mut Visitor<'_>) -> sqlx::Result<()> {
        decode::row(row, visit)
    }

    async fn prepare<'a>(
        &mut self,
        connection: &mut MySqlConnection,
        sql: &'a Sql,
        is_query: bool,
    ) -> DbResult<Prepared<'a>> {
        let (text, cells) = sql.expand(&SYNTAX, |_, _| "?".to_owned())?;
        let text = operands::cast_decimals(&text, &cells);
        // DDL is known to end the transaction, so the witness is heard before it, and set after it.
        if SYNTAX.is_definition(sql.text()) {
            self.check_transaction(connection).await?;
        } else if self.tidy.is_some() && !self.has_witness {
            run(connection, SET_WITNESS).await?;
            self.has_witness = true;
        }
        let mut columns = Arc::<[Column]>::default();
        if is_query {
            let statement = connection.prepare(sql_str(&*text)).await.map_err(db_error::<Self>)?;
            columns = statement.columns().iter().map(decode::column).collect();
            check_zone(connection, &columns).await?;
        }
        Ok(Prepared { text, cells, columns })
    }

    async fn begin(&mut self, connection: &mut MySqlConnection, begin: Begin) -> DbResult<()> {
        let (mark, unmark) = match begin.mark {
            Some(mark) => marks::statements(mark),
            // No sweep would end a frozen client that is no node.
            None => (
                "SET @rowcall_wait = @@wait_timeout, wait_timeout = 20".to_owned(),
                "SET wait_timeout = @rowcall_wait".to_owned(),
            ),
        };
        let access = if begin.access == Access::Read { " READ ONLY" } else { "" };
        (self.tidy, self.has_witness) = (Some(format!("SET autocommit = 1; {unmark}")), true);
        // With autocommit on, what follows a swallowed deadlock would commit row by row.
        let text = format!("{mark}; SET autocommit = 0; START TRANSACTION{access}; {SET_WITNESS}");
        begin_with::<Self>(connection, text).await
    }

    async fn check_transaction(&mut self, connection: &mut MySqlConnection) -> DbResult<()> {
        if !self.has_witness {
            return Ok(());
        }
        match run(connection, ASK_WITNESS).await {
            Err(error) if error_number(&error) == Some(NO_SUCH_SAVEPOINT) => Err(DbError::other(
                "the chunk's transaction was ended by a deadlock that was ignored, or by DDL or a \
                 COMMIT on the driver's connection: return errors, and run DDL with `execute`",
            )),
            result => result.map(|()| self.has_witness = false),
        }
    }

    async fn after_transaction(&mut self, connection: &mut MySqlConnection) -> DbResult<()> {
        self.has_witness = false;
        match self.tidy.take() {
            Some(text) => run(connection, text).await,
            None => Ok(()),
        }
    }

    async fn describe_table(
        connection: &mut MySqlConnection,
        name: &str,
    ) -> DbResult<Option<Table>> {
        tables::describe(connection, name).await
    }

    async fn load(connection: &mut MySqlConnection, rows: Load<'_>) -> DbResult<()> {
        load::load(connection, rows).await
    }
}
