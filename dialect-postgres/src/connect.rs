//! Opening a pool from a URL, and a node's two connections of its own.

use async_trait::async_trait;
use rowcall_core::sql::sqlx::{Handle, Owned, SqlxSession, pool_options, probe};
use rowcall_core::sql::{DbError, DbResult, Purpose, Session};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{Acquire, ConnectOptions, PgConnection};
use url::Url;

use crate::Postgres;
use crate::driver::PgDriver;

const POOLER_OPTION: &str = "pgbouncer";
/// A claim takes longer to plan than to run, so each statement is planned once. That plan must
/// hold when a table that was empty has a million rows, so it may use nothing but indexes.
const PLAN_ONCE: [(&str, &str); 4] = [
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("jit", "off"),
];

impl Postgres {
    /// Opens a URL such as `postgres://user:password@host/database?sslmode=verify-full`. Behind
    /// PgBouncer in transaction mode, add `pgbouncer=true`.
    pub async fn connect(url: &str) -> DbResult<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            DbError::other(format!(
                "the PostgreSQL URL is not valid: {why}; percent-encode the password"
            ))
        };
        let given = Url::parse(url).map_err(|error| invalid(&error))?;
        let through_pooler =
            given.query_pairs().any(|pair| pair.0 == POOLER_OPTION && pair.1 == "true");
        let mut url = given.clone();
        url.query_pairs_mut()
            .clear()
            .extend_pairs(given.query_pairs().filter(|pair| pair.0 != POOLER_OPTION));
        let options = PgConnectOptions::from_url(&url).map_err(|error| invalid(&error))?;
        let mut options = options.disable_statement_logging();
        if through_pooler {
            options = options.statement_cache_capacity(0).extra_float_digits(None);
        }
        let place = format!("PostgreSQL at {}:{}", options.get_host(), options.get_port());
        probe::<PgDriver>(&options, &place).await?;
        Ok(Self { through_pooler, ..Self::new(pool_options().connect_lazy_with(options)) })
    }

    pub(crate) async fn dedicated(&self, purpose: Purpose<'_>) -> sqlx::Result<Box<dyn Session>> {
        let options = self.pool.connect_options().as_ref().clone();
        let mut driver = self.driver();
        let options = match purpose {
            // A pooler would leave a session's name on the server for its next client to inherit.
            Purpose::Claims(mark) if self.through_pooler => {
                driver.mark = Some(mark);
                options
            }
            // A frozen client that does not read a large claim's reply keeps its rows locked.
            Purpose::Claims(mark) => {
                let marked = options.application_name(&mark.to_string());
                // A pooler refuses these, where after a `SET` it would pass them on to other clients.
                match marked.clone().options(PLAN_ONCE).connect().await {
                    Err(sqlx::Error::Database(_)) => marked,
                    tuned => {
                        return Ok(Box::new(SqlxSession::new(
                            driver,
                            Owned::<sqlx::Postgres>(tuned?),
                        )));
                    }
                }
            }
            Purpose::Heartbeat { .. } if self.through_pooler => options,
            Purpose::Heartbeat { channel } => {
                let pool =
                    PgPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
                let mut listener =
                    PgListener::connect_with(&pool.connect_lazy_with(options)).await?;
                listener.eager_reconnect(false);
                listener.listen(channel).await?;
                return Ok(Box::new(SqlxSession::new(driver, Listening(listener))));
            }
        };
        let connection = Owned::<sqlx::Postgres>(options.connect().await?);
        Ok(Box::new(SqlxSession::new(driver, connection)))
    }
}

struct Listening(PgListener);

#[async_trait]
impl Handle<sqlx::Postgres> for Listening {
    fn ready(&mut self) -> Option<&mut PgConnection> {
        None
    }

    async fn connection(&mut self) -> sqlx::Result<&mut PgConnection> {
        self.0.acquire().await
    }

    async fn next_signal(&mut self) -> sqlx::Result<String> {
        // A quiet reconnect would hide that wake-ups were lost.
        let lost = || std::io::Error::from(std::io::ErrorKind::ConnectionAborted);
        Ok(self.0.try_recv().await?.ok_or_else(lost)?.payload().to_owned())
    }
}
