//! A dialect together with the prefix of its tables.

use std::fmt;
use std::sync::Arc;

use sea_query::{Expr, Func, Query};

use crate::sql::{DbError, DbErrorKind, Dialect};
use crate::store::Store;
use crate::{Error, Failure, Result};

/// The version of the tables that this build reads and writes.
pub const SCHEMA_VERSION: i64 = 1;

/// One installation of rowcall: a database, and the prefix of the tables in it. Cheap to clone.
#[derive(Clone)]
pub struct Database {
    dialect: Arc<dyn Dialect>,
    prefix: Arc<str>,
}

impl<D: Dialect> From<D> for Database {
    fn from(dialect: D) -> Self {
        Self::new(Arc::new(dialect))
    }
}

impl From<&Database> for Database {
    fn from(database: &Database) -> Self {
        database.clone()
    }
}

impl Database {
    /// The tables whose names start with `rowcall_`.
    pub fn new(dialect: Arc<dyn Dialect>) -> Self {
        Self { dialect, prefix: "rowcall_".into() }
    }

    /// Another installation in the same database, whose tables start with `prefix`.
    pub fn with_prefix(&self, prefix: &str) -> Result<Self> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let starts_well = prefix.starts_with(|c: char| c.is_ascii_lowercase());
        if !starts_well || prefix.len() > 32 || !prefix.chars().all(plain) {
            return Err(Error::Invalid(format!(
                "the table prefix {prefix:?} must start with a letter, and hold at most 32 lower-case \
                 letters, digits and underscores"
            )));
        }
        Ok(Self { dialect: self.dialect.clone(), prefix: prefix.into() })
    }

    /// The dialect.
    pub fn dialect(&self) -> &Arc<dyn Dialect> {
        &self.dialect
    }

    /// What the names of the tables start with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The full name of one of the tables, such as `rowcall_nodes` for `nodes`.
    pub fn table(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The coordination tables, on a connection from the pool.
    #[doc(hidden)]
    pub async fn store(&self) -> Result<Store<'static>> {
        Ok(Store::new(self.clone(), self.dialect.acquire().await?))
    }

    /// Creates or upgrades the tables. It runs no DDL if they are current, and any number of
    /// processes may call it at once.
    pub async fn migrate(&self) -> Result<()> {
        if self.schema_version().await?.is_none_or(|version| version < SCHEMA_VERSION) {
            self.dialect.migrate(&self.prefix).await.map_err(|error| match error.kind() {
                DbErrorKind::Other => Error::Schema(format!(
                    "rowcall's tables could not be created: {error}. Run `rowcall migrate` as a \
                     role that may create tables, or give `rowcall migrate --print` to a DBA"
                )),
                _ => error.into(),
            })?;
        }
        self.check_schema().await
    }

    /// Fails, with the remedy, unless the tables are of the version that this build knows.
    pub async fn check_schema(&self) -> Result<()> {
        let problem = match self.schema_version().await? {
            Some(SCHEMA_VERSION) => return Ok(()),
            None => "rowcall's tables are not in this database: run `rowcall migrate`".to_owned(),
            Some(found) => {
                let remedy = match found < SCHEMA_VERSION {
                    true => "run `rowcall migrate`",
                    false => "upgrade rowcall on this machine",
                };
                format!(
                    "rowcall's tables are of version {found}, and this build knows version \
                     {SCHEMA_VERSION}: {remedy}"
                )
            }
        };
        Err(Error::Schema(problem))
    }

    async fn schema_version(&self) -> Result<Option<i64>> {
        let latest = Func::max(Expr::col("version"));
        let select = Query::select().expr(latest).from(self.table("migrations")).take();
        match self.store().await?.rows(select).await {
            Ok(rows) => Ok(rows.scalar()?),
            Err(error) if error.db_kind() == Some(DbErrorKind::MissingTable) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// What the database error among the causes of a failure means, if there is one.
    pub fn classify(&self, failure: &Failure) -> Option<DbErrorKind> {
        failure.chain().find_map(|cause| {
            let ours = cause.downcast_ref::<DbError>().map(DbError::kind);
            ours.or_else(|| cause.downcast_ref::<Error>()?.db_kind())
                .or_else(|| self.dialect.classify(cause))
        })
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({}, {})", self.dialect.name(), self.prefix)
    }
}
