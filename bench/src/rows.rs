//! The generated files, and the tables that they go into.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::measure::query;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Five columns of the types that every peer can bind.
    Plain,
    /// The same, and 25 more: dates, exact decimals, timestamps and text.
    Wide,
    /// The same five, with some 4 KB of quoted text in each row.
    Long,
}

const WIDE_TYPES: [&str; 5] = ["DATE", "NUMERIC(12,2)", "TIMESTAMP", "VARCHAR(40)", "INTEGER"];
const WORDS: [&str; 8] =
    ["rent", "invoice", "Zürich", "refund", "salary", "fee", "card", "transfer"];

impl Shape {
    fn extras(self) -> impl Iterator<Item = (usize, &'static str)> {
        WIDE_TYPES.into_iter().cycle().take(if self == Self::Wide { 25 } else { 0 }).enumerate()
    }

    pub fn create_table(self) -> String {
        let extras: String =
            self.extras().map(|(index, kind)| format!(", c{index} {kind}")).collect();
        let memo = if self == Self::Long { "TEXT" } else { "VARCHAR(100)" };
        format!(
            "CREATE TABLE entry (id BIGINT PRIMARY KEY, account INTEGER NOT NULL, cents BIGINT NOT NULL, \
             currency VARCHAR(3) NOT NULL, memo {memo} NOT NULL{extras})"
        )
    }
}

/// What a table must hold after a load.
#[derive(Debug, PartialEq)]
pub struct Totals {
    pub rows: i64,
    cents: i64,
}

/// Writes the file. One row in `bad_every` has a word for its amount, and is left out of the totals.
pub fn generate(path: &Path, shape: Shape, rows: i64, bad_every: Option<i64>) -> Result<Totals> {
    let (mut out, mut rng) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    let extras: String = shape.extras().map(|(index, _)| format!(",c{index}")).collect();
    writeln!(out, "id,account,cents,currency,memo{extras}")?;
    let mut totals = Totals { rows: 0, cents: 0 };
    for id in 1..=rows {
        let (cents, is_bad) =
            (rng.i64(-5_000_000..5_000_000), bad_every.is_some_and(|n| id % n == 0));
        let amount = if is_bad { "unknown".to_owned() } else { cents.to_string() };
        let length = if shape == Shape::Long { 550 } else { 3 };
        let words: Vec<&str> = (0..length).map(|_| WORDS[rng.usize(..WORDS.len())]).collect();
        let is_quoted = shape == Shape::Long || id % 10 == 0;
        let memo = if is_quoted { format!("\"{}\"", words.join(", ")) } else { words.join(" ") };
        write!(
            out,
            "{id},{},{amount},{},{memo}",
            rng.i32(1..100_000),
            ["EUR", "USD", "CHF"][rng.usize(..3)]
        )?;
        for (_, kind) in shape.extras() {
            let day = format!("2026-{:02}-{:02}", rng.u8(1..13), rng.u8(1..29));
            match kind {
                "DATE" => write!(out, ",{day}"),
                "TIMESTAMP" => write!(out, ",{day} {:02}:{:02}:00", rng.u8(..24), rng.u8(..60)),
                "INTEGER" => write!(out, ",{}", rng.i32(..)),
                "VARCHAR(40)" => write!(out, ",{}", WORDS[rng.usize(..WORDS.len())]),
                _ => write!(out, ",{}.{:02}", rng.u32(..1_000_000), rng.u8(..100)),
            }?;
        }
        writeln!(out)?;
        if !is_bad {
            totals = Totals { rows: totals.rows + 1, cents: totals.cents + cents };
        }
    }
    out.into_inner()?.sync_all()?;
    Ok(totals)
}

/// A hash of a file's lines in any order, since `\copy` gives rows in that of the heap. It holds
/// little, because a child process starts with its parent's peak of memory.
pub fn digest(path: &Path) -> Result<u64> {
    BufReader::new(File::open(path)?).lines().try_fold(0u64, |sum, line| {
        let mut hasher = DefaultHasher::new();
        line?.hash(&mut hasher);
        Ok(sum.wrapping_add(hasher.finish()))
    })
}

pub async fn check_table(url: &str, expected: &Totals) -> Result<()> {
    let sums = &query(url, "SELECT count(*), sum(cents) FROM entry").await?.rows[0];
    let found = Totals { rows: sums.get(0)?, cents: sums.get(1)? };
    ensure!(found == *expected, "the table holds {found:?}, and the file {expected:?}");
    Ok(())
}
