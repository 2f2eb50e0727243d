//! The options that every command takes, and what they open.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use clap::builder::BoolishValueParser;
use rowcall::{Client, Database, Node, NodeBuilder, Settings};
use serde::Serialize;
use tracing::level_filters::LevelFilter;

use crate::terminal::logs::LogFormat;
use crate::terminal::{print, text};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_DATABASE: &str = "sqlite://rowcall.db";

#[derive(Args)]
#[command(next_help_heading = "General options")]
pub(crate) struct Options {
    /// The database: sqlite://FILE, postgres://..., mysql://... or oracle://...
    #[arg(long, global = true, value_name = "URL", default_value = DEFAULT_DATABASE)]
    #[arg(env = "DATABASE_URL", hide_env_values = true)]
    db: String,
    /// What the names of rowcall's tables start with
    #[arg(long, global = true, env = "ROWCALL_PREFIX", default_value = "rowcall_")]
    prefix: String,
    /// Print results as JSON
    #[arg(long, global = true, env = "ROWCALL_JSON", value_parser = BoolishValueParser::new())]
    pub(crate) json: bool,
    /// How the log on standard error is written
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    #[arg(env = "ROWCALL_LOG_FORMAT", ignore_case = true)]
    pub(crate) log_format: LogFormat,
    /// off, error, warn, info or debug [default: info; warn beside a progress bar]
    #[arg(long, global = true, value_name = "LEVEL", env = "ROWCALL_LOG_LEVEL")]
    pub(crate) log_level: Option<LevelFilter>,
    #[command(flatten)]
    node: NodeOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Options of run and worker")]
struct NodeOptions {
    /// Partitions to run at once [default: the number of cores, from 4 to 16]
    #[arg(long, global = true, value_name = "N", env = "ROWCALL_CONCURRENCY")]
    concurrency: Option<usize>,
    /// The time between heartbeats [default: 3s]
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    #[arg(env = "ROWCALL_HEARTBEAT")]
    heartbeat: Option<Duration>,
    /// The silence after which this node gets no new work [default: 10s]
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    #[arg(env = "ROWCALL_UNREACHABLE_AFTER")]
    unreachable_after: Option<Duration>,
    /// The silence after which this node's work goes to others [default: 30s]
    #[arg(long, global = true, value_name = "TIME", value_parser = duration)]
    #[arg(env = "ROWCALL_REMOVE_AFTER")]
    remove_after: Option<Duration>,
    /// What operators know this node by [default: HOST:PID]
    #[arg(long, global = true, value_name = "NAME", env = "ROWCALL_NODE_NAME")]
    node_name: Option<String>,
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "give a number and a unit, as in 500ms, 3s, 12h or 30d")
}

impl Options {
    /// A result, as JSON or as text for people.
    pub(crate) fn render(
        &self,
        result: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> Result<String> {
        Ok(if self.json { text::json(serde_json::to_value(result)?) } else { for_people() })
    }

    pub(crate) fn print(
        &self,
        result: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> Result<()> {
        print(&self.render(result, for_people)?).map(drop)
    }

    /// Opens the database, and creates it if it is a file.
    pub(crate) async fn database(&self) -> Result<Database> {
        self.open(&self.db).await
    }

    /// The dialect of the database, with no file created.
    pub(crate) async fn dialect(&self) -> Result<Database> {
        self.open(if self.db.starts_with("sqlite:") { "sqlite::memory:" } else { &self.db }).await
    }

    /// A client of an installation that exists already.
    pub(crate) async fn client(&self) -> Result<Client> {
        #[cfg(feature = "sqlite")]
        if self.db.starts_with("sqlite:") {
            let options: sqlx::sqlite::SqliteConnectOptions = self.db.parse()?;
            let file = options.get_filename();
            if matches!(file.try_exists(), Ok(false)) {
                anyhow::bail!(
                    "there is no database {}; name yours with `--db URL` or DATABASE_URL, or \
                     create this one with `rowcall run` or `rowcall migrate`",
                    file.display()
                );
            }
        }
        Ok(Client::new(self.database().await?).await?)
    }

    /// A node with no jobs yet. Its settings are checked before the database is touched.
    pub(crate) async fn node(&self) -> Result<NodeBuilder> {
        let (given, usual) = (&self.node, Settings::default());
        let settings = Settings {
            concurrency: given.concurrency.unwrap_or(usual.concurrency),
            heartbeat: given.heartbeat.unwrap_or(usual.heartbeat),
            unreachable_after: given.unreachable_after.unwrap_or(usual.unreachable_after),
            remove_after: given.remove_after.unwrap_or(usual.remove_after),
            ..usual
        };
        settings.check()?;
        let node = Node::builder(self.database().await?).settings(settings);
        Ok(match &given.node_name {
            Some(name) => node.name(name),
            None => node,
        })
    }

    async fn open(&self, url: &str) -> Result<Database> {
        const REMEDY: &str = "check `--db` or DATABASE_URL";
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, rowcall::connect(url)).await;
        let connected = connected.ok().with_context(|| {
            format!("the database did not answer in {CONNECT_TIMEOUT:?}; {REMEDY}")
        })?;
        match connected {
            Err(rowcall::Error::Database(error)) => Err(anyhow!("{error}; {REMEDY}")),
            database => Ok(database?.with_prefix(&self.prefix)?),
        }
    }
}
