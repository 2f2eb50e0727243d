//! Fresh databases, a folder to work in, and contenders that take turns.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::measure::{Sample, execute, median, timed};
use crate::rows::Shape;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    Postgres,
    Sqlite,
    Mariadb,
}

pub struct Bench {
    folder: tempfile::TempDir,
    runs: usize,
}

pub type Contender<'a> = (&'a str, &'a dyn Fn(&str) -> Result<Sample>);

impl Bench {
    pub fn new() -> Result<Self> {
        let runs = std::env::var("BENCH_RUNS").map_or(Ok(3), |runs| runs.parse())?;
        Ok(Self { folder: tempfile::tempdir()?, runs })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The URL of an empty database, with nothing left to flush from the last contender.
    pub async fn fresh(&self, server: Server) -> Result<String> {
        let variable = match server {
            Server::Postgres => "ROWCALL_TEST_POSTGRES_URL",
            Server::Mariadb => "ROWCALL_TEST_MARIADB_URL",
            Server::Sqlite => {
                drop(std::fs::remove_dir_all(self.path("sqlite")));
                std::fs::create_dir(self.path("sqlite"))?;
                return Ok(format!("sqlite://{}", self.path("sqlite/bench.db").display()));
            }
        };
        let url = std::env::var(variable)
            .with_context(|| format!("{variable} is not set: use bench/run"))?;
        let (force, flush) =
            if server == Server::Postgres { (" WITH (FORCE)", "CHECKPOINT") } else { ("", "DO 0") };
        let drop = format!("DROP DATABASE IF EXISTS bench{force}");
        execute(&url, &[&drop, "CREATE DATABASE bench", flush]).await?;
        Ok(format!("{}/bench", url.rsplit_once('/').context("the URL names no database")?.0))
    }

    /// Runs a job file of one step with the `rowcall` command.
    pub fn rowcall(&self, url: &str, step: &str) -> Result<Sample> {
        std::fs::write(
            self.path("job.toml"),
            format!("name = 'bench'\n[[step]]\nname = 'only'\n{step}\n"),
        )?;
        self.command(url, "run job.toml --again")
    }

    /// Runs the `rowcall` command with these words.
    pub fn command(&self, url: &str, words: &str) -> Result<Sample> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("rowcall"));
        timed(command.current_dir(self.folder.path()).args(words.split(' ')).args(["--db", url]))
    }

    /// Prints the medians of contenders that take turns. The first is rowcall.
    pub async fn race(
        &self,
        contenders: &[Contender<'_>],
        seconds: impl Fn(&Sample) -> f64,
        prepare: impl AsyncFn() -> Result<String>,
        check: impl AsyncFn(&str) -> Result<()>,
    ) -> Result<()> {
        let mut samples = vec![Vec::new(); contenders.len()];
        for _ in 0..self.runs {
            for ((name, contender), samples) in contenders.iter().zip(&mut samples) {
                let url = prepare().await?;
                samples.push(contender(&url).context(name.to_string())?);
                check(&url).await.context(name.to_string())?;
            }
        }
        for ((name, _), own) in contenders.iter().zip(&samples) {
            let (time, memory) = (median(own, &seconds), median(own, |sample| sample.megabytes));
            let ratio = time / median(&samples[0], &seconds);
            println!(
                "  {name:<36} {time:>7.3} s {memory:>6.0} MB {ratio:>6.2} times rowcall's time"
            );
        }
        Ok(())
    }

    pub async fn with_table(&self, server: Server, shape: Shape) -> Result<String> {
        let url = self.fresh(server).await?;
        // SQLite's natural primary key is the row's own id.
        let key = if server == Server::Sqlite { "id INTEGER" } else { "id BIGINT" };
        execute(&url, &[&shape.create_table().replace("id BIGINT", key)]).await?;
        rowcall::connect(&url).await?.migrate().await?;
        Ok(url)
    }
}
