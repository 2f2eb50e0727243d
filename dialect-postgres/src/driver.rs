//! PostgreSQL through sqlx: its errors and its transactions.

use std::sync::Arc;

use async_trait::async_trait;
use rowcall_core::sql::sqlx::{Driver, Prepared, Replies, arguments, begin_with};
use rowcall_core::sql::{
    Access, Begin, Cell, Column, DbErrorKind, DbResult, Load, Sql, Syntax, Table, Visitor,
};
use sqlx::error::DatabaseError;
use sqlx::postgres::{PgDatabaseError, PgQueryResult, PgRow};
use sqlx::{Executor, PgConnection, SqlStr};

use crate::prepare::Lessons;
use crate::{load, types};

pub(crate) const SYNTAX: Syntax = Syntax { postgres_strings: true, ..Syntax::STANDARD };

#[derive(Default)]
pub(crate) struct PgDriver {
    pub(crate) through_pooler: bool,
    pub(crate) lessons: Arc<Lessons>,
    /// For the transactions that are given none.
    pub(crate) mark: Option<rowcall_core::sql::Mark>,
}

#[async_trait]
impl Driver for PgDriver {
    type Db = sqlx::Postgres;

    const SYNTAX: Syntax = SYNTAX;

    fn classify(error: &dyn DatabaseError) -> DbErrorKind {
        let code = error.code().unwrap_or_default();
        match (&*code, code.get(..2).unwrap_or_default()) {
            ("23505", _) => DbErrorKind::Duplicate,
            // The last is a value too large for its index.
            (_, "22" | "23") | ("54000", _) => DbErrorKind::BadValue,
            ("40001" | "40P01" | "55P03", _) => DbErrorKind::Transient,
            ("42P01", _) => DbErrorKind::MissingTable,
            ("42P07" | "42710", _) => DbErrorKind::AlreadyExists,
            // The server is going down, is not up yet, is full, or has ended this session.
            (_, "08") | ("57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "53300", _) => {
                DbErrorKind::Connection
            }
            // sqlx has forgotten a statement whose table changed, and the next try prepares it anew.
            ("0A000", _) if error.message().starts_with("cached plan") => DbErrorKind::Transient,
            _ => DbErrorKind::Other,
        }
    }

    fn explain(error: &dyn DatabaseError) -> String {
        let details = error.try_downcast_ref::<PgDatabaseError>();
        let extra = details.into_iter().flat_map(|error| [error.detail(), error.hint()]).flatten();
        extra.fold(error.message().to_owned(), |text, extra| format!("{text} ({extra})"))
    }

    fn send<'c>(
        connection: &'c mut PgConnection,
        text: SqlStr,
        cells: Option<&[Cell<'_>]>,
    ) -> sqlx::Result<Replies<'c, Self::Db>> {
        Ok(connection.fetch_many((text, cells.map(arguments::<Self::Db>).transpose()?)))
    }

    fn rows_affected(result: &PgQueryResult) -> u64 {
        result.rows_affected()
    }

    fn decode(row: &PgRow, columns: &[Column], visit: &mut Visitor<'_>) -> sqlx::Result<()> {
        types::decode(row, columns, visit)
    }

    async fn prepare<'a>(
        &mut self,
        connection: &mut PgConnection,
        sql: &'a Sql,
        is_query: bool,
    ) -> DbResult<Prepared<'a>> {
        self.lessons.prepare(connection, sql, is_query).await
    }

    /// Preparing and running are two round trips, which a pooler may send to two servers.
    fn needs_transaction(&self, _: Access) -> bool {
        self.through_pooler
    }

    async fn begin(&mut self, connection: &mut PgConnection, begin: Begin) -> DbResult<()> {
        let access = if begin.access == Access::Read { " READ ONLY" } else { "" };
        let setting = match begin.mark.or(self.mark) {
            Some(mark) => format!("application_name = '{mark}'"),
            // No sweep would end a frozen client that is no node.
            None => "idle_in_transaction_session_timeout = '20s'".to_owned(),
        };
        begin_with::<Self>(connection, format!("BEGIN{access}; SET LOCAL {setting}")).await
    }

    async fn describe_table(connection: &mut PgConnection, name: &str) -> DbResult<Option<Table>> {
        types::describe_table(connection, name).await
    }

    async fn load(connection: &mut PgConnection, rows: Load<'_>) -> DbResult<()> {
        match rows.upsert_key.is_empty() {
            true => load::copy(connection, rows).await,
            false => load::upsert(connection, rows).await,
        }
    }
}
