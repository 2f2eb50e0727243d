//! Writing records or serde types to a table.

mod fit;
mod load;
mod moment;
mod number;
mod page;
mod plan;
mod prepare;

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use chrono_tz::Tz;
use rowcall_core::sql::Table;
use rowcall_core::{Chunks, Context, Pipeline, StepResult, Writer, async_trait};
use serde::Serialize;
use tokio::sync::OnceCell;

use fit::Rules;
use load::Loader;
pub(super) use number::as_float;
use page::{Buffers, Fitted, Page};
use plan::Plan;
pub use prepare::Existing;

use super::flavor::{Flavor, check_transactional, describe};
use crate::record::each_record_of;
use crate::{Header, Record, RecordError};

/// Writes [`Record`]s, or any serde struct or map, to a table on its database's fastest path.
///
/// Fields find their columns as [`Header::position`] does. Each value arrives unchanged, or its
/// record fails with a [`RecordError`]: nothing is cut or rounded. The tally is the number of rows.
#[derive(Clone, Debug)]
pub struct TableWriter {
    table: String,
    /// The key, which if empty is the primary one.
    upsert: Option<Vec<String>>,
    has_distinct_keys: bool,
    /// Fields, and the column that each goes to instead of its own, if any.
    diverted: Vec<(String, Option<String>)>,
    zone: Option<Tz>,
}

impl TableWriter {
    /// Inserts into a table, which is named as in a statement.
    pub fn new(table: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            upsert: None,
            has_distinct_keys: false,
            diverted: Vec::new(),
            zone: None,
        }
    }

    /// Overwrites the row that has the same primary key, if there is one. Of several records with
    /// one key, the last stands.
    ///
    /// Partitions have no order, so in a partitioned step it needs
    /// [`distinct_keys`](Self::distinct_keys).
    pub fn upsert(self) -> Self {
        self.upsert_by::<[String; 0]>([])
    }

    /// The same, by the columns of another unique key.
    pub fn upsert_by<K: IntoIterator<Item: Into<String>>>(self, key: K) -> Self {
        Self { upsert: Some(key.into_iter().map(Into::into).collect()), ..self }
    }

    /// Promises that no two partitions hold the same key, so that they may upsert at once.
    pub fn distinct_keys(self) -> Self {
        Self { has_distinct_keys: true, ..self }
    }

    /// Writes a field to a column of another name.
    pub fn rename(mut self, field: impl Into<String>, column: impl Into<String>) -> Self {
        self.diverted.push((field.into(), Some(column.into())));
        self
    }

    /// Leaves out a field that has no column, or a column that a file does not have. Either is
    /// otherwise an error.
    pub fn ignore(mut self, field: impl Into<String>) -> Self {
        self.diverted.push((field.into(), None));
        self
    }

    /// The zone, such as `Europe/Berlin`, of timestamps and columns that have none.
    pub fn time_zone(self, zone: &str) -> StepResult<Self> {
        let unknown = |_| anyhow!("{zone:?} is not a time zone such as UTC or Europe/Berlin");
        Ok(Self { zone: Some(zone.parse().map_err(unknown)?), ..self })
    }

    /// Ends a pipeline with this writer. Unlike `chunks.write(writer)`, it fits the values before
    /// the chunk's transaction begins, so that a bad record is skipped at no cost.
    pub fn write_all<T: Serialize + Send + Sync + 'static>(
        self,
        chunks: Chunks<T>,
    ) -> Pipeline<u64> {
        let shared = Arc::new((self, OnceCell::new()));
        let fitted = chunks.map_chunk(move |cx, items| {
            let shared = shared.clone();
            async move {
                let (writer, table) = &*shared;
                let table = table.get_or_try_init(|| writer.describe(&cx)).await?;
                let rows = writer.fit(&cx, table, &items)?;
                Ok(rows.into_iter().map(|row| row.map(Some)).collect())
            }
        });
        fitted.write(Loader)
    }

    async fn describe(&self, cx: &Context) -> StepResult<Table> {
        ensure!(
            self.upsert.is_none() || self.has_distinct_keys || cx.partition() == 0,
            "partitions have no order, so if two of them upsert one key into {} either may stand: \
             read the input in one partition, or promise `distinct_keys`",
            self.table
        );
        let table = describe(cx, &self.table).await?;
        check_transactional(&table).map(|()| table)
    }

    fn ignores(&self, column: &str) -> bool {
        let is_it = |name: &String| Header::position_among(&[name], column).is_some();
        self.diverted.iter().any(|(name, to)| to.is_none() && is_it(name))
    }

    /// Each field that is to be written, and the name of its column.
    fn destinations<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = (usize, &'a str)> {
        header.names().iter().enumerate().filter_map(move |(field, name)| {
            let diverted =
                self.diverted.iter().find(|(from, _)| header.position(from) == Some(field));
            Some((field, diverted.map_or(Some(name), |(_, to)| to.as_ref())?.as_str()))
        })
    }

    /// The outer error is that of the columns, which no skipping would cure.
    fn fit<T: Serialize + 'static>(
        &self,
        cx: &Context,
        table: &Table,
        items: &[T],
    ) -> StepResult<Vec<StepResult<Fitted>>> {
        let empty_text_is_null = cx.database().dialect().features().empty_text_is_null;
        let rules = Rules { flavor: Flavor::of(cx), empty_text_is_null, zone: self.zone };
        let mut records = each_record_of(items).into_iter().peekable();
        let mut fitted = Vec::with_capacity(items.len());
        while let Some(first) = records.next() {
            let first = match first {
                Ok(record) => record,
                Err(error) => {
                    fitted.push(Err(error));
                    continue;
                }
            };
            let header = first.header().clone();
            let is_alike = |next: &StepResult<Record>| {
                next.as_ref().is_ok_and(|next| Arc::ptr_eq(next.header(), &header))
            };
            let run =
                [first].into_iter().chain(std::iter::from_fn(|| records.next_if(is_alike)?.ok()));
            let plan = Arc::new(Plan::new(self, table, &header)?);
            // Records of several shapes are rare, and their later pages are left to grow.
            let slots = Vec::with_capacity(if fitted.is_empty() {
                items.len() * plan.columns.len()
            } else {
                0
            });
            let mut page = Page { plan, slots, buffers: Buffers::default() };
            let starts: Vec<_> = run.map(|record| add(&mut page, &record, &rules)).collect();
            let page = Arc::new(page);
            fitted.extend(starts.into_iter().map(|start| {
                Ok(Fitted {
                    page: page.clone(),
                    start: start.map_err(|error| error.into_failure())?,
                })
            }));
        }
        Ok(fitted)
    }
}

/// Adds a record to the page, and tells where its slots start.
fn add(page: &mut Page, record: &Record, rules: &Rules) -> Result<usize, Box<RecordError>> {
    let start = page.slots.len();
    for (column, &field) in page.plan.columns.iter().zip(&page.plan.fields) {
        let value = record.value(field);
        match rules.fit(value, record.spelling(field), column, &mut page.buffers) {
            Ok(slot) => page.slots.push(slot),
            Err(misfit) => return Err(misfit.of(record, field).into()),
        }
    }
    Ok(start)
}

#[async_trait]
impl<T: Serialize + Sync + 'static> Writer<T> for TableWriter {
    type Tally = u64;

    async fn write(&mut self, cx: &Context, items: &[T]) -> StepResult<u64> {
        let table = self.describe(cx).await?;
        let rows = self.fit(cx, &table, items)?.into_iter().collect::<StepResult<Vec<_>>>()?;
        Loader.write(cx, &rows).await
    }
}
