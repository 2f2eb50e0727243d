//! The engine's session on an ODBC connection.

use std::any::Any;

use async_trait::async_trait;
use odbc_api::Connection;
use rowcall_core::sql::{Access, Begin, DbError, DbErrorKind, DbResult, Load, Rows, Savepoint};
use rowcall_core::sql::{Session, Sql, Table, Value, Visitor};

use crate::error::db_error;
use crate::link::Link;
use crate::pool::Place;
use crate::{OracleConnection, SYNTAX, describe, load, query};

/// What `GV$SESSION` shows as `CLIENT_INFO`.
const SET_MARK: &str = "CALL DBMS_APPLICATION_INFO.SET_CLIENT_INFO(?)";

pub(crate) struct OracleSession {
    /// Taken only when the session is dropped.
    connection: Option<OracleConnection>,
    place: Option<Place>,
    /// The transaction that the session has begun, or tried to, and has not seen end.
    began: Option<Begin>,
}

impl OracleSession {
    pub(crate) fn boxed(link: Link, place: Option<Place>) -> Box<dyn Session> {
        Box::new(Self { connection: Some(OracleConnection(link)), place, began: None })
    }

    fn link(&mut self) -> DbResult<&mut Link> {
        let link = self.connection.as_mut().map(|connection| &mut connection.0);
        link.ok_or_else(|| DbError::new(DbErrorKind::Connection, "the session is closed"))
    }

    async fn run<T: Send + 'static>(
        &mut self,
        sql: &Sql,
        how: impl FnOnce(&Connection<'static>, &str, &[Value]) -> DbResult<T> + Send + 'static,
    ) -> DbResult<T> {
        let (text, cells) = sql.expand(&SYNTAX, |_, _| "?".to_owned())?;
        let (text, values) =
            (text.into_owned(), Vec::from_iter(cells.into_iter().map(Value::from)));
        self.link()?.call(move |odbc| how(odbc, &text, &values)).await
    }

    async fn end(&mut self, commit: bool) -> DbResult<()> {
        let marked = self.began.is_some_and(|begin| begin.mark.is_some());
        let tidied = self.link()?.call(move |odbc| {
            if commit { odbc.commit() } else { odbc.rollback() }.map_err(db_error)?;
            // The outcome is settled. If tidying up fails, the connection is just not used again.
            Ok(odbc.set_autocommit(true).is_ok()
                && (!marked || query::execute(odbc, SET_MARK, &[Value::Null]).is_ok()))
        });
        if tidied.await? {
            self.began = None;
        }
        Ok(())
    }
}

#[async_trait]
impl Session for OracleSession {
    async fn execute(&mut self, sql: &Sql) -> DbResult<u64> {
        self.run(sql, query::execute).await
    }

    async fn query(&mut self, sql: &Sql) -> DbResult<Rows> {
        self.run(sql, query::query).await
    }

    async fn scan(&mut self, sql: &Sql, visit: &mut Visitor<'_>) -> DbResult<()> {
        let (sender, mut rows) = tokio::sync::mpsc::channel(256);
        let reading = self.run(sql, move |odbc, text, values| {
            query::scan(odbc, text, values, |row| sender.blocking_send(row).is_ok())
        });
        let visiting = async {
            while let Some(row) = rows.recv().await {
                row.visit(visit);
            }
        };
        tokio::join!(reading, visiting).0.map(drop)
    }

    async fn begin(&mut self, begin: Begin) -> DbResult<()> {
        self.began = Some(begin);
        let open = move |odbc: &Connection<'static>| {
            if let Some(mark) = begin.mark {
                query::execute(odbc, SET_MARK, &[mark.to_string().into()])?;
            }
            odbc.set_autocommit(false).map_err(db_error)?;
            if begin.access == Access::Read {
                query::execute(odbc, "SET TRANSACTION READ ONLY", &[])?;
            }
            Ok(())
        };
        self.link()?.call(open).await
    }

    async fn commit(&mut self) -> DbResult<()> {
        self.end(true).await
    }

    async fn rollback(&mut self) -> DbResult<()> {
        self.end(false).await
    }

    async fn savepoint(&mut self, action: Savepoint) -> DbResult<()> {
        match action {
            // Oracle has no such statement: a new savepoint replaces the old one of its name.
            Savepoint::Release => Ok(()),
            _ => self.execute(&action.sql()).await.map(drop),
        }
    }

    async fn describe_table(&mut self, name: &str) -> DbResult<Option<Table>> {
        describe::table(self, name).await
    }

    async fn load(&mut self, load: Load<'_>) -> DbResult<()> {
        let bulk = load::Bulk::new(load);
        self.link()?.call(move |odbc| bulk.send(odbc)).await
    }

    fn native(&mut self) -> Option<&mut dyn Any> {
        self.connection.as_mut().map(|connection| connection as &mut dyn Any)
    }
}

impl Drop for OracleSession {
    fn drop(&mut self) {
        if let (Some(OracleConnection(link)), Some(place), None) =
            (self.connection.take(), self.place.take(), self.began)
            && link.is_sound()
        {
            place.give_back(link);
        }
    }
}
