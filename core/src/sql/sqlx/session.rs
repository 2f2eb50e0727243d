//! A [`Session`] over any of sqlx's drivers.

use std::any::Any;

use async_trait::async_trait;
use sqlx::Database;
use sqlx_core::transaction::TransactionManager;
use tracing::instrument::WithSubscriber;

use super::{Connection, Driver, Handle, Prepared};
use super::{db_error, execute, in_transaction, query, scan, sql_str};
use crate::sql::{
    Access, Begin, DbError, DbErrorKind, DbResult, Load, Rows, Session, Sql, Table, Visitor,
};

type Transactions<D> = <<D as Driver>::Db as Database>::TransactionManager;

/// A session on a sqlx connection.
pub struct SqlxSession<D: Driver, H: Handle<D::Db>> {
    handle: H,
    driver: D,
    /// Set while a call is under way, so it stays set if the call is cancelled.
    calling: bool,
    /// A call was cancelled or the connection failed: its state is not known.
    spoiled: bool,
    /// The session has begun a transaction, or tried to, and has not seen it end.
    began: bool,
}

impl<D: Driver, H: Handle<D::Db>> SqlxSession<D, H> {
    /// A session on the connection that `handle` holds.
    pub fn new(driver: D, handle: H) -> Self {
        Self { handle, driver, calling: false, spoiled: false, began: false }
    }

    async fn enter(&mut self) -> DbResult<(&mut D, &mut Connection<D>)> {
        self.spoiled |= std::mem::replace(&mut self.calling, true);
        Ok((&mut self.driver, self.handle.connection().await.map_err(db_error::<D>)?))
    }

    fn leave<T>(&mut self, result: DbResult<T>) -> DbResult<T> {
        self.calling = false;
        self.spoiled |= result.as_ref().is_err_and(|e| e.kind() == DbErrorKind::Connection);
        result
    }

    /// Opens a transaction around a lone statement, if the driver needs one.
    async fn wrap(&mut self, access: Access) -> DbResult<bool> {
        let lone = self.handle.ready().is_some_and(|connection| !in_transaction::<D>(connection));
        let wrapped = lone && self.driver.needs_transaction(access);
        if wrapped {
            self.begin(Begin { access: Access::Write, mark: None }).await?;
        }
        Ok(wrapped)
    }

    async fn unwrap<T>(&mut self, wrapped: bool, result: DbResult<T>) -> DbResult<T> {
        let result = self.leave(result);
        match (wrapped, &result) {
            (true, Ok(_)) => self.commit().await?,
            (true, Err(_)) if !self.spoiled => drop(self.rollback().await),
            _ => {}
        }
        result
    }

    async fn end(&mut self, commit: bool) -> DbResult<()> {
        let (driver, connection) = self.enter().await?;
        if Transactions::<D>::get_transaction_depth(connection) != 1 {
            return Err(DbError::other(
                "a transaction that was begun on the chunk's connection is still open: commit it",
            ));
        }
        if commit {
            Transactions::<D>::commit(connection).await.map_err(db_error::<D>)?;
        } else {
            Transactions::<D>::rollback(connection).await.map_err(db_error::<D>)?;
        }
        // The outcome is settled. If tidying up fails, the connection is just not used again.
        self.began = driver.after_transaction(connection).await.is_err();
        self.leave(Ok(()))
    }
}

async fn prepare<'a, D: Driver>(
    driver: &mut D,
    connection: &mut Connection<D>,
    sql: &'a Sql,
    is_query: bool,
) -> DbResult<Prepared<'a>> {
    if !sql.is_native() {
        return driver.prepare(connection, sql, is_query).await;
    }
    let (text, cells) = sql.expand(&D::SYNTAX, |_, _| String::new())?;
    Ok(Prepared { text: text.into_owned(), cells, columns: Default::default() })
}

#[async_trait]
impl<D: Driver, H: Handle<D::Db>> Session for SqlxSession<D, H> {
    async fn execute(&mut self, sql: &Sql) -> DbResult<u64> {
        let wrapped = self.wrap(Access::Write).await?;
        let (driver, connection) = self.enter().await?;
        let result = async {
            let Prepared { text, cells, .. } = prepare(driver, connection, sql, false).await?;
            execute::<D>(connection, sql_str(text), &cells).await
        };
        let result = result.await;
        self.unwrap(wrapped, result).await
    }

    async fn query(&mut self, sql: &Sql) -> DbResult<Rows> {
        let wrapped = self.wrap(Access::Read).await?;
        let (driver, connection) = self.enter().await?;
        let result = async {
            let Prepared { text, cells, columns } = prepare(driver, connection, sql, true).await?;
            let rows = query::<D>(connection, sql_str(text), &cells, &columns).await?;
            Ok(Rows { columns, rows })
        };
        let result = result.await;
        self.unwrap(wrapped, result).await
    }

    async fn scan(&mut self, sql: &Sql, visit: &mut Visitor<'_>) -> DbResult<()> {
        let wrapped = self.wrap(Access::Read).await?;
        let (driver, connection) = self.enter().await?;
        let result = async {
            let Prepared { text, cells, columns } = prepare(driver, connection, sql, true).await?;
            // sqlx enters the current span several times for each row, which a subscriber makes dear.
            let scanning = scan::<D>(connection, sql_str(text), &cells, &columns, visit);
            scanning.with_subscriber(tracing::Dispatch::none()).await
        };
        let result = result.await;
        self.unwrap(wrapped, result).await
    }

    async fn begin(&mut self, begin: Begin) -> DbResult<()> {
        self.began = true;
        let (driver, connection) = self.enter().await?;
        let result = driver.begin(connection, begin).await;
        self.leave(result)
    }

    async fn check_transaction(&mut self) -> DbResult<()> {
        let (driver, connection) = self.enter().await?;
        let result = driver.check_transaction(connection).await;
        self.leave(result)
    }

    async fn commit(&mut self) -> DbResult<()> {
        self.end(true).await
    }

    async fn rollback(&mut self) -> DbResult<()> {
        self.end(false).await
    }

    async fn describe_table(&mut self, name: &str) -> DbResult<Option<Table>> {
        let wrapped = self.wrap(Access::Read).await?;
        let result = D::describe_table(self.enter().await?.1, name).await;
        self.unwrap(wrapped, result).await
    }

    async fn load(&mut self, load: Load<'_>) -> DbResult<()> {
        let wrapped = self.wrap(Access::Write).await?;
        let result = D::load(self.enter().await?.1, load).await;
        self.unwrap(wrapped, result).await
    }

    fn native(&mut self) -> Option<&mut dyn Any> {
        self.handle.ready().map(|connection| connection as &mut dyn Any)
    }

    async fn next_signal(&mut self) -> DbResult<String> {
        self.handle.next_signal().await.map_err(db_error::<D>)
    }
}

impl<D: Driver, H: Handle<D::Db>> Drop for SqlxSession<D, H> {
    fn drop(&mut self) {
        if self.calling || self.spoiled || self.began {
            self.handle.discard();
        }
    }
}
