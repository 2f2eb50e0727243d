//! rowcall alone: every kind of step and every command, on an input and on one ten times larger.
//! Nothing may grow faster than its input.

use anyhow::{Context, Result, ensure};

use crate::harness::{Bench, Server};
use crate::measure::{Sample, execute, one, query};
use crate::rows::{self, Shape};

const FIELDS: &str = "fields = [{ name = 'id', width = 9 }, { name = 'account', width = 7 }, \
    { name = 'cents', width = 9 }, { name = 'currency', width = 3 }, { name = 'memo', width = 30 }]";

/// What was timed, in order.
type Times = Vec<(String, Sample)>;

impl Bench {
    pub async fn every_step(&self, server: Server) -> Result<()> {
        compare("rows", [50_000, 500_000], async |rows| self.steps(server, rows).await).await
    }

    pub async fn every_command(&self, server: Server) -> Result<()> {
        let commands = async |partitions| self.commands(server, partitions).await;
        compare("finished partitions", [100_000, 1_000_000], commands).await
    }

    /// What is written to a file is loaded again, so the table's totals check both.
    async fn steps(&self, server: Server, count: i64) -> Result<Times> {
        let totals = rows::generate(&self.path("in.csv"), Shape::Plain, count, None)?;
        let url = self.with_table(server, Shape::Plain).await?;
        let mut times = Times::new();
        let mut time = |name: &str, step: &str| {
            times.push((name.to_owned(), self.rowcall(&url, step).context(name.to_owned())?));
            anyhow::Ok(())
        };
        let import = |file: &str, more: &str| {
            format!("import = {{ file = '{file}', table = 'entry', {more} }}")
        };
        let export = |file: &str, more: &str| {
            format!("export = {{ query = 'SELECT * FROM entry', file = '{file}', {more} }}")
        };
        let empty = if server == Server::Sqlite { "DELETE FROM entry" } else { "TRUNCATE entry" };
        let reload = async |file: &str, more: &str| {
            execute(&url, &[empty]).await?;
            let sample = self.rowcall(&url, &import(file, more)).context(file.to_owned())?;
            rows::check_table(&url, &totals).await.context(file.to_owned()).map(|()| sample)
        };

        let mut loads = vec![("import CSV".to_owned(), reload("in.csv", "").await?)];
        time("upsert", &import("in.csv", "mode = 'upsert'"))?;
        time("replace", &import("in.csv", "mode = 'replace'"))?;
        execute(&url, &["DELETE FROM entry WHERE id % 100 > 0"]).await?;
        time(
            "import, 1% refused by the table",
            &format!("skip_limit = {count}\n{}", import("in.csv", "mode = 'append'")),
        )?;
        rows::check_table(&url, &totals).await?;
        for (format, more) in
            [("csv", ""), ("csv.gz", ""), ("jsonl", ""), ("json", ""), ("xml", ""), ("txt", FIELDS)]
        {
            let file = format!("out.{format}");
            time(&format!("export {file}"), &export(&file, &format!("key = 'id', {more}")))?;
            loads.push((format!("import {file}"), reload(&file, more).await?));
        }
        for key in ["cents", "memo"] {
            time(
                &format!("export by {key}, which has no index"),
                &export("out.csv", &format!("key = '{key}'")),
            )?;
            ensure!(
                rows::digest(&self.path("out.csv"))? == rows::digest(&self.path("in.csv"))?,
                "the export by {key} differs"
            );
        }
        time("sort", "sort = { file = 'in.csv', by = ['memo', 'cents'], to = 'sorted.csv' }")?;
        time("split", "split = { file = 'sorted.csv', by = 'memo', to = 'parts/*.csv' }")?;
        time("merge", "merge = { file = 'parts/*.csv', to = 'merged.csv' }")?;
        ensure!(
            rows::digest(&self.path("merged.csv"))? == rows::digest(&self.path("in.csv"))?,
            "the merged file differs"
        );

        execute(&url, &["CREATE TABLE seen (part BIGINT, found BIGINT)"]).await?;
        let (hundreds, hundred) =
            ("query = 'SELECT id FROM entry WHERE id % 100 = 0'", "id BETWEEN :id - 99 AND :id");
        for (name, partition, share) in [
            (
                "range",
                "range = { table = 'entry', column = 'id' }".to_owned(),
                "id BETWEEN :lo AND :hi",
            ),
            (
                "range, with no index",
                "range = { table = 'entry', column = 'cents' }".to_owned(),
                "cents BETWEEN :lo AND :hi",
            ),
            (
                "hash",
                "hash = { table = 'entry', column = 'id', count = 8 }".to_owned(),
                "id % :buckets = :bucket",
            ),
            (
                "distinct",
                "distinct = { table = 'entry', column = 'currency' }".to_owned(),
                "currency = :value",
            ),
            (
                "rows, one for each 100",
                format!("rows = {{ {hundreds}, columns = ['id'] }}"),
                hundred,
            ),
        ] {
            let sql =
                format!("INSERT INTO seen SELECT :partition, COUNT(*) FROM entry WHERE {share}");
            time(
                &format!("SQL by {name}"),
                &format!("partition = {{ {partition} }}\nsql = '{sql}'"),
            )?;
            let seen: i64 = query(&url, "SELECT SUM(found) FROM seen").await?.scalar()?;
            ensure!(seen == count, "the partitions by {name} saw {seen} rows of {count}");
            execute(&url, &["DELETE FROM seen"]).await?;
        }
        let programs = format!(
            "partition = {{ count = {} }}\ncommand = ['true']\ntransferable = false",
            count / 1000
        );
        time("a program for each 1,000", &programs)?;
        Ok([loads, times].concat())
    }

    async fn commands(&self, server: Server, count: i64) -> Result<Times> {
        let url = self.fresh(server).await?;
        let own_time = |name: &str, arguments: &[&str], unit: f64| {
            one(name, &url, arguments)
                .map(|sample| Sample { seconds: sample.figures[0] * unit, ..sample })
        };
        let mut times = vec![
            ("making them".to_owned(), own_time("no-op", &[&count.to_string()], 1.0)?),
            ("20,000 more".to_owned(), own_time("no-op", &["20000"], 1.0)?),
            ("ten steps".to_owned(), own_time("steps", &["10", "20"], 1e-3)?),
        ];
        for words in [
            "status",
            "status 1",
            "partitions 1 --limit 20",
            "partitions 1 --status failed",
            "partitions 1 --json",
            "history 1",
            "skips 1",
            "nodes",
            "jobs",
            "purge --older-than 0s",
        ] {
            times.push((words.to_owned(), self.command(&url, words)?));
        }
        Ok(times)
    }
}

async fn compare(
    unit: &str,
    sizes: [i64; 2],
    time: impl AsyncFn(i64) -> Result<Times>,
) -> Result<()> {
    println!("  {:<40} {:>9} {:>9}  {unit}", "", sizes[0], sizes[1]);
    for ((name, small), (_, large)) in time(sizes[0]).await?.iter().zip(time(sizes[1]).await?) {
        let (small, growth) = (small.seconds, large.seconds / small.seconds);
        println!(
            "  {name:<40} {small:>7.3} s {:>7.3} s {growth:>5.1} times {:>5.0} MB",
            large.seconds, large.megabytes
        );
    }
    Ok(())
}
