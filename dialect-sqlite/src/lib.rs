//! The SQLite dialect of rowcall. Applications use it through the `sqlite` feature of `rowcall`.

mod driver;
mod load;
mod operands;
mod tables;

use std::str::FromStr;

use async_trait::async_trait;
use rowcall_core::sql::sqlx::{Lent, Owned, Pooled, SqlxSession, classify, db_error, pool_options};
use rowcall_core::sql::{DbError, DbErrorKind, DbResult, Dialect, Features, Native, Purpose};
use rowcall_core::sql::{Session, Sql, Syntax, render};
use rowcall_migrations::Ddl;
use sea_query::{Expr, QueryStatement, SqliteQueryBuilder};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection, SqlitePool};

use driver::{BUSY_TIMEOUT, Gate, SYNTAX, SqliteDriver};

/// A SQLite database. Nodes in several processes on one machine can share its file.
#[derive(Debug, Clone)]
pub struct Sqlite {
    pool: SqlitePool,
    gate: Gate,
    owns_pool: bool,
}

impl Sqlite {
    /// Uses the application's pool. Give it WAL mode, or readers and writers will block each other.
    pub fn new(pool: SqlitePool) -> Self {
        Self { pool, gate: Gate::default(), owns_pool: false }
    }

    /// Opens a URL such as `sqlite://rowcall.db` in WAL mode, and creates the file if need be.
    pub async fn connect(url: &str) -> DbResult<Self> {
        let options = SqliteConnectOptions::from_str(url).map_err(db_error::<SqliteDriver>)?;
        let is_read_only = url.contains("mode=ro");
        let options = options.create_if_missing(!is_read_only).busy_timeout(BUSY_TIMEOUT);
        // Rows come from a thread of sqlx's, which with less room would sleep and wake all the time.
        let options = options.row_buffer_size(512).disable_statement_logging();
        let failed = |error| {
            let (file, error) = (options.get_filename().display(), db_error::<SqliteDriver>(error));
            DbError::new(error.kind(), format!("the SQLite database {file}: {error}"))
        };
        let mut first = options.connect().await.map_err(failed)?;
        // Processes that make this change at the same moment are refused without the usual wait.
        while !is_read_only
            && let Err(error) = sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut first).await
        {
            if classify::<SqliteDriver>(&error) != DbErrorKind::Transient {
                return Err(failed(error));
            }
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        // An in-memory database lasts only as long as some connection to it.
        let pool = pool_options().idle_timeout(None).max_lifetime(None);
        let pool = pool.connect_with(options.clone()).await.map_err(failed)?;
        first.close().await.map_err(failed)?;
        Ok(Self { owns_pool: true, ..Self::new(pool) })
    }

    /// The pool.
    pub fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// Lends the application's transaction to [`Client::launch_in`](rowcall_core::Client::launch_in).
    pub fn lend<'t>(transaction: &'t mut sqlx::Transaction<'_, sqlx::Sqlite>) -> impl Session + 't {
        let driver = SqliteDriver::new(Gate::default(), false);
        SqlxSession::new(driver, Lent::<sqlx::Sqlite>(&mut **transaction))
    }
}

impl Native for Sqlite {
    type Connection = SqliteConnection;
}

impl Ddl for Sqlite {}

#[async_trait]
impl Dialect for Sqlite {
    fn name(&self) -> &'static str {
        "sqlite"
    }

    fn features(&self) -> Features {
        Features {
            networked: false,
            signals: false,
            ends_sessions: false,
            single_writer: true,
            transactional_ddl: true,
            empty_text_is_null: false,
        }
    }

    fn syntax(&self) -> Syntax {
        SYNTAX
    }

    fn render(&self, statement: QueryStatement) -> Sql {
        // This drops `FOR UPDATE`, which a transaction that holds the only write lock does not need.
        render(statement, &SqliteQueryBuilder)
    }

    fn now_ms(&self) -> Expr {
        Expr::cust("CAST(round(unixepoch('subsec') * 1000) AS INTEGER)")
    }

    async fn acquire(&self) -> DbResult<Box<dyn Session>> {
        let connection = self.pool.acquire().await.map_err(db_error::<SqliteDriver>)?;
        let driver = SqliteDriver::new(self.gate.clone(), self.owns_pool);
        Ok(Box::new(SqlxSession::new(driver, Pooled::from(connection))))
    }

    async fn connect(&self, _: Purpose<'_>) -> DbResult<Box<dyn Session>> {
        let options = self.pool.connect_options().as_ref().clone().busy_timeout(BUSY_TIMEOUT);
        let connection = options.connect().await.map_err(db_error::<SqliteDriver>)?;
        let driver = SqliteDriver::new(self.gate.clone(), true);
        Ok(Box::new(SqlxSession::new(driver, Owned::<sqlx::Sqlite>(connection))))
    }

    fn classify(&self, error: &(dyn std::error::Error + 'static)) -> Option<DbErrorKind> {
        error.downcast_ref().map(classify::<SqliteDriver>)
    }

    async fn migrate(&self, prefix: &str) -> DbResult<()> {
        rowcall_migrations::run(self, prefix).await
    }

    fn migration_script(&self, prefix: &str) -> Vec<String> {
        rowcall_migrations::script(self, prefix)
    }
}
