//! Paging through a query by key, without losing a row to a key that repeats or is NULL.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use rowcall_core::sql::{Column, ColumnKind, Row, Value};
use rowcall_core::{Context, StepResult};

use super::collect::{Collector, Shape};
use super::spell;
use super::spool::{Spool, Spooling};
use crate::partition::Range;
use crate::table::flavor::{Flavor, find_column, syntax};
use crate::table::{Query, Scalar};
use crate::{Header, Record, Spelling};

/// The most rows that may share one key. They are read at once, since no cursor lies among them.
const MOST_TIES: usize = 100_000;
/// A database that takes longer than this to find one row, time after time, is searching for it.
const SEEK: Duration = Duration::from_millis(2);
const SEEK_TRIES: usize = 3;

/// A query, its columns and its key, as the database knows them.
pub(super) struct Keyset {
    pub shape: Shape,
    query: Query,
    /// The key's columns, quoted.
    quoted: Vec<String>,
    /// From `FROM` up to a last `AND`.
    from: String,
    flavor: Flavor,
    /// How long the query takes when it is to return nothing.
    round_trip: Duration,
    is_timed: bool,
    spool: Option<Spool>,
}

/// Rows in the order of the key, which end where it changes.
pub(super) struct Run {
    pub records: Vec<Record>,
    /// The key of the last one.
    pub cursor: Option<Vec<Scalar>>,
    pub bytes: usize,
    pub is_last: bool,
}

impl Keyset {
    pub async fn new(
        cx: &Context,
        query: &Query,
        key: &[String],
        Range { lo, hi }: Range,
        is_typed: bool,
    ) -> StepResult<Self> {
        ensure!(!key.is_empty(), "the `key` must name at least one column of the query");
        let (syntax, flavor) = (syntax(cx), Flavor::of(cx));
        let began = Instant::now();
        let columns = query.first(cx, 0).await?.columns;
        let round_trip = began.elapsed();
        let header = Header::new(spell::names(cx, query, &columns))
            .with_spelling(Spelling::canonical().clone());
        let key = key.iter().map(|name| find_column(&columns, name, "the query"));
        let key = key.collect::<StepResult<Vec<_>>>()?;
        for Column { name, type_name, .. } in key.iter().map(|at| &columns[*at]) {
            ensure!(
                flavor != Flavor::MySql || !["ENUM", "SET"].contains(&type_name.as_str()),
                "the key {name} is an {type_name}, which MySQL sorts one way and compares another: \
                 select `CONCAT({name}) AS {name}`"
            );
        }
        let quoted: Vec<String> =
            key.iter().map(|at| format!("q.{}", syntax.quote(&columns[*at].name))).collect();
        let (mut query, mut from) =
            (query.clone(), format!("FROM {} WHERE", query.as_table(&syntax)));
        // The outer ranges are open, so that even text among SQLite's integers is in one of them.
        if lo > i64::MIN {
            (query, from) = (
                query.bind("rowcall_below", lo - 1),
                format!("{from} {} > :rowcall_below AND", quoted[0]),
            );
        }
        if hi < i64::MAX {
            (query, from) = (
                query.bind("rowcall_up_to", hi),
                format!("{from} {} <= :rowcall_up_to AND", quoted[0]),
            );
        }
        let shape = Shape { columns, key, header: Arc::new(header), is_typed };
        Ok(Self { shape, query, quoted, from, flavor, round_trip, is_timed: false, spool: None })
    }

    /// No comparison matches NULL, so paging would pass over such a row.
    pub async fn check_nulls(&self, cx: &Context) -> StepResult<()> {
        let any_null: Vec<String> =
            self.quoted.iter().map(|name| format!("{name} IS NULL")).collect();
        let select =
            format!("SELECT * {} ({}) {}", self.from, any_null.join(" OR "), syntax(cx).limit(1));
        self.query
            .fetch(cx, &select)
            .await?
            .rows
            .iter()
            .try_for_each(|row| self.key_of(row).map(drop))
    }

    /// The least and greatest value of the key's first column, if both are integers and there are
    /// at least `least_rows` rows.
    pub async fn span(&self, cx: &Context, least_rows: usize) -> StepResult<Option<Range>> {
        let (key, from, limit) = (&self.quoted[0], &self.from, syntax(cx).limit(least_rows));
        let count = format!("SELECT COUNT(*) FROM (SELECT 1 AS one {from} 1 = 1 {limit}) counted");
        if self.query.fetch(cx, &count).await?.scalar::<usize>()? < least_rows {
            return Ok(None);
        }
        let ends = format!("SELECT MIN({key}), MAX({key}) {from} 1 = 1");
        let span = |row: &Row| Some(Range { lo: row.get(0).ok()?, hi: row.get(1).ok()? });
        Ok(self.query.fetch(cx, &ends).await?.rows.first().and_then(span))
    }

    fn key_of(&self, row: &Row) -> StepResult<Vec<Scalar>> {
        let part = |at: &usize| match (&row.0[*at], &self.shape.columns[*at]) {
            (Value::Null, Column { name, .. }) => bail!(
                "the key {name} is NULL in a row of the query, and paging by it would lose that \
                 row: choose a key that is never NULL, or select one with COALESCE"
            ),
            (value, column) => Ok(Scalar::of(value, column.kind)),
        };
        self.shape.key.iter().map(part).collect()
    }

    /// About `limit` rows from after a key: more only if the last of them share theirs.
    pub async fn next(
        &mut self,
        cx: &Context,
        after: Option<&[Scalar]>,
        limit: usize,
    ) -> StepResult<Run> {
        let mut query = self.query.clone();
        let past = match after {
            Some(key) => self.compare(&mut query, "after", key, '>')?,
            None => "1 = 1".to_owned(),
        };
        // Work that cannot be undone is given no row that is older than it need be.
        if after.is_some()
            && cx.is_transferable()
            && !std::mem::replace(&mut self.is_timed, true)
            && !self.seeks(cx, &query, &past).await?
        {
            self.spool = self.spool(cx, &query, &past).await?;
        }
        let most = limit.saturating_add(MOST_TIES);
        if let Some(spool) = &mut self.spool {
            let mut page = Collector::new(&self.shape, most);
            let is_last = spool.replay(&mut page, limit, most)?;
            return self.run(page, most, is_last);
        }

        let mut page = self.select(cx, &query, &past, limit).await?;
        let is_last = page.rows <= limit;
        if !is_last && !self.surely_differ(&page.last, &page.beyond) {
            // Only the database knows which keys it takes for equal: 'a' and 'A' may be.
            let key = self.key_of(&page.last)?;
            let tied = self.compare(&mut query, "last", &key, '=')?;
            let up_to = self.compare(&mut query, "last", &key, '<')?;
            let count = format!("SELECT COUNT(*) {} {tied}", self.from);
            if query.fetch(cx, &count).await?.scalar::<usize>()? != 1 {
                page = self.select(cx, &query, &format!("{past} AND {up_to}"), most).await?;
            }
        }
        self.run(page, most, is_last)
    }

    /// Whether the database finds the next row at once. Nothing else tells whether a query of any
    /// shape has an index behind its key.
    async fn seeks(&self, cx: &Context, query: &Query, past: &str) -> StepResult<bool> {
        for _ in 0..SEEK_TRIES {
            let asked = Instant::now();
            self.select(cx, query, past, 0).await?;
            if asked.elapsed() <= self.round_trip + SEEK {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn run(&self, page: Collector<'_>, most: usize, is_last: bool) -> StepResult<Run> {
        let cursor = (page.rows > 0).then(|| self.key_of(&page.last)).transpose()?;
        let shown =
            || cursor.iter().flatten().map(Scalar::to_string).collect::<Vec<_>>().join(", ");
        ensure!(
            page.rows < most,
            "more than {MOST_TIES} rows share the key {}: add a column that tells them apart to the `key`",
            crate::record::excerpt(&shown())
        );
        Ok(Run { bytes: page.size(), records: page.finish()?, cursor, is_last })
    }

    /// Up to `limit` rows, and the key of one more.
    async fn select(
        &self,
        cx: &Context,
        query: &Query,
        filter: &str,
        limit: usize,
    ) -> StepResult<Collector<'_>> {
        let (from, order) = (&self.from, self.quoted.join(", "));
        let end = syntax(cx).limit(limit.saturating_add(1).min(i32::MAX as usize));
        let mut page = Collector::new(&self.shape, limit);
        let select = format!("SELECT * {from} {filter} ORDER BY {order} {end}");
        query.scan(cx, &select, &mut |column, cell| page.take(column, cell)).await?;
        Ok(page)
    }

    /// All the rows that match, in one search. Without room for them, paging still gives the same.
    async fn spool(&self, cx: &Context, query: &Query, filter: &str) -> StepResult<Option<Spool>> {
        let (from, order) = (&self.from, self.quoted.join(", "));
        let select = format!(
            "SELECT q.*, DENSE_RANK() OVER (ORDER BY {order}) AS rowcall_rank {from} {filter} ORDER BY {order}"
        );
        let mut spooling = Spooling::new(self.shape.columns.len());
        if let Ok(spooling) = &mut spooling {
            query.scan(cx, &select, &mut |column, cell| spooling.take(column, cell)).await?;
        }
        let warn = |error: &std::io::Error| {
            tracing::warn!(%error, "with no room in the temporary folder, each page searches the whole query: give its key an index");
        };
        Ok(spooling.and_then(Spooling::finish).inspect_err(warn).ok())
    }

    fn surely_differ(&self, a: &Row, b: &Row) -> bool {
        self.shape.key.iter().any(|at| match (&a.0[*at], &b.0[*at], self.shape.columns[*at].kind) {
            (Value::Int(a), Value::Int(b), _) => a != b,
            (Value::Text(a), Value::Text(b), ColumnKind::Uuid) => {
                a != b && self.flavor == Flavor::Postgres
            }
            _ => false,
        })
    }

    /// Binds a key, and gives the condition for being past it (`>`), at it (`=`) or up to it (`<`).
    fn compare(
        &self,
        query: &mut Query,
        name: &str,
        key: &[Scalar],
        way: char,
    ) -> StepResult<String> {
        ensure!(key.len() == self.shape.key.len(), "the stored cursor is that of another key");
        let mut marks = Vec::new();
        for (at, value) in key.iter().enumerate() {
            let value = match (value, self.shape.columns[self.shape.key[at]].kind) {
                // It was read through its digits, and the database compares its bits.
                (Scalar::Float(float), ColumnKind::Float { single: true }) => {
                    Scalar::Float((*float as f32).into())
                }
                _ => value.clone(),
            };
            query.values.insert(format!("rowcall_{name}{at}"), value);
            marks.push(format!(":rowcall_{name}{at}"));
        }
        let last = match way {
            '<' => "<=".to_owned(),
            way => way.to_string(),
        };
        if matches!(self.flavor, Flavor::Postgres | Flavor::Sqlite) {
            // Only this form lets them seek on the whole of a composite index.
            return Ok(format!("({}) {last} ({})", self.quoted.join(", "), marks.join(", ")));
        }
        let mut pairs = self.quoted.iter().zip(&marks).rev();
        let innermost = pairs.next().map(|(column, mark)| format!("{column} {last} {mark}"));
        Ok(pairs.fold(innermost.unwrap_or_default(), |rest, (column, mark)| match way {
            '=' => format!("{column} = {mark} AND {rest}"),
            _ => format!("{column} {way}= {mark} AND ({column} {way} {mark} OR ({rest}))"),
        }))
    }
}
