//! The cases. Contenders take turns, each on a fresh database, and only their ratios count.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::harness::{Bench, Contender, Server};
use crate::measure::{Sample, execute, one, timed};
use crate::rows::{self, Shape};

pub async fn run(filters: &[&str]) -> Result<()> {
    use {Server::*, Shape::*};
    let bench = Bench::new()?;
    let wanted = |name: &str| {
        let wanted = filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
        wanted.then(|| println!("\n{name}")).is_some()
    };
    for count in ["20000", "200000"] {
        if wanted(&format!("no-op partitions, {count}")) {
            bench.no_op(count).await?;
        }
    }
    for (name, server, shape, rows) in [
        ("load into PostgreSQL", Postgres, Plain, 1_000_000),
        ("load into SQLite", Sqlite, Plain, 1_000_000),
        ("load into MariaDB", Mariadb, Plain, 1_000_000),
        ("small file into PostgreSQL", Postgres, Plain, 1_000),
        ("wide rows into PostgreSQL", Postgres, Wide, 200_000),
        ("long text into PostgreSQL", Postgres, Long, 20_000),
    ] {
        if wanted(name) {
            bench.load(server, shape, rows).await?;
        }
    }
    for (name, shape, rows) in [
        ("export from PostgreSQL", Plain, 1_000_000),
        ("wide rows out of PostgreSQL", Wide, 200_000),
    ] {
        if wanted(name) {
            bench.export(shape, rows).await?;
        }
    }
    if wanted("latency to another node") {
        for name in ["latency", "graphile-latency"] {
            let figures = one(name, &bench.fresh(Postgres).await?, &[])?.figures;
            println!(
                "  {name}: median {:.2} ms, p99 {:.2} ms, {:.2} statements/s when idle",
                figures[0], figures[1], figures[2]
            );
        }
    }
    if wanted("no-op steps") {
        for server in [Postgres, Sqlite, Mariadb] {
            for (count, launches) in [("10", "20"), ("100", "3"), ("1000", "1")] {
                let sample = one("steps", &bench.fresh(server).await?, &[count, launches])?;
                println!("  {count} on {server:?}: {:.0} ms", sample.figures[0]);
            }
        }
    }
    if wanted("200 nodes") {
        for slots in ["1", "4"] {
            let figures = one("many-nodes", &bench.fresh(Postgres).await?, &[slots])?.figures;
            let (share, lost, connections) = (figures[0] * 100.0, figures[1], figures[2]);
            println!(
                "  {slots} slot(s) each: {share:.0}% of ideal, {lost} unreachable, {connections:.2} connections per idle node"
            );
        }
    }
    if wanted("one slow node") {
        println!(
            "  {:.2} times the ideal",
            one("slow-node", &bench.fresh(Postgres).await?, &[])?.figures[0]
        );
    }
    for server in [Postgres, Sqlite, Mariadb] {
        if wanted(&format!("every step on {server:?}")) {
            bench.every_step(server).await?;
        }
        if wanted(&format!("every command on {server:?}")) {
            bench.every_command(server).await?;
        }
    }
    if wanted("at scale") {
        bench.at_scale().await?;
    }
    Ok(())
}

impl Bench {
    async fn no_op(&self, count: &str) -> Result<()> {
        let contenders: [Contender; 3] = [
            ("rowcall", &|url| one("no-op", url, &[count])),
            ("graphile_worker, queue of 500", &|url| one("graphile-no-op", url, &[count, "500"])),
            ("graphile_worker, queue of 2,000", &|url| {
                one("graphile-no-op", url, &[count, "2000"])
            }),
        ];
        // Each process checks its own count.
        self.race(
            &contenders,
            |sample| sample.figures[0],
            async || self.fresh(Server::Postgres).await,
            async |_| Ok(()),
        )
        .await
    }

    async fn load(&self, server: Server, shape: Shape, count: i64) -> Result<()> {
        let file = self.path("in.csv");
        let totals = rows::generate(&file, shape, count, None)?;
        let name = file.to_string_lossy();
        let native = |url: &str| match server {
            Server::Sqlite => {
                let import = format!(".import --csv --skip 1 {name} entry");
                // The connection that made the table may still be closing.
                let (file, patience) = (url.trim_prefix("sqlite://"), ".timeout 5000");
                timed(Command::new("sqlite3").args([file, patience, &import]))
            }
            _ => psql_load(url, &file),
        };
        let all: [Contender; 4] = [
            ("rowcall", &|url| self.rowcall(url, IMPORT)),
            (if server == Server::Sqlite { "sqlite3 .import" } else { "psql \\copy" }, &native),
            ("spring-batch-rs, chunks of 1,000", &|url| one("spring-load", url, &[&name, "1000"])),
            ("spring-batch-rs, chunks of 6,000", &|url| one("spring-load", url, &[&name, "6000"])),
        ];
        let contenders = match (server, shape) {
            (Server::Mariadb, _) => vec![all[0], all[2], all[3]],
            (_, Shape::Wide) => all[..2].to_vec(),
            _ => all.to_vec(),
        };
        let check = async |url: &str| rows::check_table(url, &totals).await;
        self.race(
            &contenders,
            |sample| sample.seconds,
            async || self.with_table(server, shape).await,
            check,
        )
        .await
    }

    async fn export(&self, shape: Shape, count: i64) -> Result<()> {
        let (input, output) = (self.path("in.csv"), self.path("out.csv"));
        rows::generate(&input, shape, count, None)?;
        let url = self.with_table(Server::Postgres, shape).await?;
        psql_load(&url, &input)?;
        execute(&url, &["VACUUM ANALYZE entry", "CHECKPOINT"]).await?;
        let name = output.to_string_lossy();
        let step = "export = { query = 'SELECT * FROM entry', key = 'id', file = 'out.csv' }";
        let all: [Contender; 3] = [
            ("rowcall", &|url| self.rowcall(url, step)),
            ("psql \\copy to", &|url| psql(url, &format!("\\copy entry to '{name}' csv header"))),
            ("spring-batch-rs", &|url| one("spring-export", url, &[&name])),
        ];
        let check = async |_: &str| {
            let is_same = rows::digest(&input)? == rows::digest(&output)?;
            ensure!(is_same, "the export differs from what was loaded");
            Ok(std::fs::remove_file(&output)?)
        };
        let contenders = &all[..if shape == Shape::Wide { 2 } else { 3 }];
        self.race(contenders, |sample| sample.seconds, async || Ok(url.clone()), check).await
    }

    /// rowcall alone: larger inputs, and bad records.
    async fn at_scale(&self) -> Result<()> {
        let report = |name: &str, seconds: f64, sample: &Sample| {
            println!("  {name:<48} {seconds:>7.3} s {:>6.0} MB", sample.megabytes);
        };
        for (name, count, bad_every) in [
            ("1,000,000 rows", 1_000_000, None),
            ("1,000,000 rows, 1% skipped", 1_000_000, Some(100)),
            ("10,000,000 rows", 10_000_000, None),
        ] {
            let totals = rows::generate(&self.path("in.csv"), Shape::Plain, count, bad_every)?;
            let url = self.with_table(Server::Postgres, Shape::Plain).await?;
            let sample = self.rowcall(&url, &format!("{IMPORT}\nskip_limit = 10000"))?;
            rows::check_table(&url, &totals).await?;
            report(name, sample.seconds, &sample);
        }
        let sample = one("no-op", &self.fresh(Server::Postgres).await?, &["1000000"])?;
        report("1,000,000 no-op partitions", sample.figures[0], &sample);
        Ok(())
    }
}

const IMPORT: &str = "import = { file = 'in.csv', table = 'entry' }";

fn psql(url: &str, command: &str) -> Result<Sample> {
    timed(Command::new("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-c", command, url]))
}

fn psql_load(url: &str, file: &Path) -> Result<Sample> {
    psql(url, &format!("\\copy entry from '{}' csv header", file.display()))
}
