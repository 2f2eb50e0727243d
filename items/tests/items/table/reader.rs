//! Paging by key.

use rowcall::testing::Trial;
use rowcall::{Chunks, Job, Sql, StepResult, Transferable};
use rowcall_conformance::{Backend, Scratch, on_backends, on_every_backend};
use rowcall_items::table::{Query, QueryReader};
use serde::{Deserialize, Serialize};

use super::{Bench, collect, fails, finish, record, shown};

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    id: i64,
    tie: i64,
}

async fn entries(bench: &Bench, count: i64, tie: fn(i64) -> i64) -> StepResult<()> {
    let whole = if bench.backend == Backend::Oracle { "NUMBER(19)" } else { "BIGINT" };
    let rows = (0..count).map(|id| Entry { id, tie: tie(id) }).collect();
    bench.table("entries", &format!("id {whole} PRIMARY KEY, tie {whole}"), rows).await
}

async fn keys_that_repeat_lose_no_row(scratch: &Scratch) -> StepResult<()> {
    let bench = Bench::new(scratch).await?;
    let words =
        if bench.backend == Backend::Sqlite { "VARCHAR(5) COLLATE NOCASE" } else { "VARCHAR(5)" };
    let share = if bench.backend == Backend::Oracle { "BINARY_DOUBLE" } else { "FLOAT(20)" };
    let row = |id: usize| {
        let (word, amount) =
            (["a", "A", "b", "a", "B"][id % 5], ["0.1", "0.10", "7", "-2.5"][id % 4]);
        let at = format!("2026-01-0{} 10:00:00.5", id % 3 + 1);
        record(&[
            ("id", &id.to_string()),
            ("word", word),
            ("amount", amount),
            ("part", amount),
            ("seen", &at),
        ])
    };
    let moment = match bench.backend {
        Backend::MySql | Backend::MariaDb => "DATETIME(3)",
        _ => "TIMESTAMP(3)",
    };
    let columns =
        format!("id NUMERIC(9), word {words}, amount NUMERIC(9, 2), part {share}, seen {moment}");
    bench.table("things", &columns, (0..24).map(row).collect()).await?;
    for key in [
        &["word"][..],
        &["amount"],
        &["part"],
        &["seen"],
        &["Word", "seen"],
        &["amount", "word", "id"],
    ] {
        for page in [1, 5] {
            let rows = bench.read("SELECT * FROM things; -- all of them", key, page).await?;
            let mut ids: Vec<u32> =
                rows.iter().map(|row| row[0].as_ref().unwrap().parse().unwrap()).collect();
            ids.sort_unstable();
            assert_eq!(ids, Vec::from_iter(0..24), "by {key:?}, {page} at a time");
        }
    }
    Ok(())
}

async fn a_key_that_would_lose_rows_is_refused(scratch: &Scratch) -> StepResult<()> {
    let bench = Bench::new(scratch).await?;
    entries(&bench, 5, |id| id).await?;
    bench.execute("UPDATE entries SET tie = NULL WHERE id = 3").await?;
    for key in [&["tie"][..], &["id", "tie"]] {
        fails(bench.read("SELECT * FROM entries", key, 2).await, "is NULL in a row");
    }
    fails(bench.read("SELECT id FROM entries", &["tie"], 2).await, "has no column \"tie\"");
    Ok(())
}

async fn a_crash_among_ties_repeats_nothing(scratch: &Scratch) -> StepResult<()> {
    let bench = Bench::new(scratch).await?;
    entries(&bench, 9, |id| (9 - id) / 4).await?;
    let mut job = Job::builder("read");
    let read = job.step("read", Transferable).chunks(|_| {
        let query =
            Query::new("SELECT tie, id FROM entries WHERE id <> :left_out").bind("left_out", 4);
        Ok(collect(Chunks::read(QueryReader::new(query, ["tie"])).size(2)))
    });
    let mut trial = Trial::new(&bench.database, &job.build()?)?.crash_after_chunk(read, 1)?;
    assert_eq!(shown(&finish(&mut trial, read).await?), "0,6;0,7;0,8;1,2;1,3;1,5;2,0;2,1");
    Ok(())
}

async fn the_writer_may_change_what_the_reader_filters_on(scratch: &Scratch) -> StepResult<()> {
    let bench = Bench::new(scratch).await?;
    entries(&bench, 10, |_| 0).await?;
    let mark = || {
        let due = QueryReader::new("SELECT * FROM entries WHERE tie = 0", ["id"]).typed::<Entry>();
        Chunks::read(due).size(3).write_with(|cx, entries| async move {
            for Entry { id, .. } in entries {
                cx.execute(
                    Sql::new("UPDATE entries SET tie = tie + 1 WHERE id = :id").bind("id", id),
                )
                .await?;
            }
            Ok(())
        })
    };
    bench.chunks(mark).await?;
    assert_eq!(bench.number("SELECT COUNT(*) FROM entries WHERE tie = 1").await?, 10);
    Ok(())
}

/// Finding even one row takes a search, so all pages but the first come from a temporary file.
async fn a_query_with_no_index_gives_the_same_rows(scratch: &Scratch) -> StepResult<()> {
    // The stand-in for Oracle counts again for each row.
    let rows = if scratch.backend() == Backend::Oracle { 100 } else { 600 };
    let bench = Bench::new(scratch).await?;
    entries(&bench, rows, |id| (600 - id) / 7).await?;
    let slow = "SELECT tie, id, 'é' AS note, NULLIF(1, 1) AS nothing_here FROM entries \
        WHERE id < (SELECT COUNT(*) FROM entries a, entries b WHERE a.id + b.id > 0)";
    let mut job = Job::builder("read");
    let read = job
        .step("read", Transferable)
        .chunks(move |_| Ok(collect(Chunks::read(QueryReader::new(slow, ["tie"])).size(20))));
    let mut trial = Trial::new(&bench.database, &job.build()?)?.crash_after_chunk(read, 2)?;
    let mut expected = Vec::from_iter((0..rows).map(|id| ((600 - id) / 7, id)));
    expected.sort_unstable();
    let expected = Vec::from_iter(expected.iter().map(|(tie, id)| format!("{tie},{id},é,NULL")));
    assert_eq!(shown(&finish(&mut trial, read).await?), expected.join(";"));
    Ok(())
}

on_every_backend!(
    a_query_with_no_index_gives_the_same_rows,
    keys_that_repeat_lose_no_row,
    a_key_that_would_lose_rows_is_refused,
    a_crash_among_ties_repeats_nothing,
    the_writer_may_change_what_the_reader_filters_on,
);

async fn a_large_query_is_read_in_ranges_that_keep_its_order(scratch: &Scratch) -> StepResult<()> {
    const ROWS: i64 = 100_001;
    let bench = Bench::new(scratch).await?;
    entries(&bench, ROWS, |_| 7).await?;
    let reader = || QueryReader::new("SELECT id, tie FROM entries", ["id"]).typed::<Entry>();
    let mut job = Job::builder("read");
    let ranges = job.step("read", Transferable).partitioned(move |_| Ok(reader()));
    let ids = ranges.chunks(move |_, range| {
        let ids = Chunks::read(reader().within(range)).map(|entry| Ok(entry.id));
        Ok(ids.write_with(|_, ids| async { Ok(ids) }))
    });
    let ids = ids.aggregate(|_, parts| async move { Ok((parts.len(), parts.concat())) });
    let (parts, ids) = finish(&mut Trial::new(&bench.database, &job.build()?)?, ids).await?;
    assert!(parts == 2 && ids.into_iter().eq(0..ROWS));
    fails(bench.read("SELECT * FROM entries", &["tie"], 1).await, "rows share the key \"7\"");
    Ok(())
}
on_backends!(a_large_query_is_read_in_ranges_that_keep_its_order: sqlite = Sqlite, postgres = Postgres, mysql = MySql);

async fn an_enum_is_no_key(scratch: &Scratch) -> StepResult<()> {
    let bench = Bench::new(scratch).await?;
    let rows = ["small", "large", "medium"].map(|size| record(&[("size", size)])).to_vec();
    bench.table("shirts", "size ENUM('small', 'medium', 'large')", rows).await?;
    fails(bench.read("SELECT size FROM shirts", &["size"], 1).await, "CONCAT(size)");
    let rows = bench.read("SELECT CONCAT(size) AS size FROM shirts", &["size"], 1).await?;
    assert_eq!(shown(&rows), "large;medium;small");
    Ok(())
}
on_backends!(an_enum_is_no_key: mysql = MySql, mariadb = MariaDb);
