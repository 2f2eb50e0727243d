//! Reading any query, a page at a time, in the order of a key.

mod collect;
mod keyset;
mod spell;
mod spool;

use anyhow::ensure;
use rowcall_core::sql::ColumnKind;
use rowcall_core::{Context, Entry, Page, Partition, Partitioner, Reader, StepResult, async_trait};
use serde::de::DeserializeOwned;

use keyset::{Keyset, Run};

use super::{Query, Scalar};
use crate::Record;
use crate::partition::Range;

const CHUNK_ROWS: usize = 25_000;
/// A page grows towards this size, since the width of the rows is not known beforehand.
const PAGE_BYTES: usize = 3 << 20;
const FIRST_PAGE_ROWS: usize = 100;
/// A range smaller than this is not worth a partition.
const LEAST_RANGE_ROWS: usize = 50_000;
/// With no index, each range costs a few searches of the whole query.
const MOST_RANGES: usize = 64;

const EVERY_KEY: Range = Range { lo: i64::MIN, hi: i64::MAX };

/// Reads a query in the order of a key, and resumes after the last key that was committed.
///
/// The key need not be unique: a page never ends among rows that share one. A NULL in it is an
/// error. Where the database has no index to find a page by, a transferable step reads the rest of
/// the query at once, through a temporary file.
///
/// As a [`Partitioner`] it cuts an integer key into [`Range`]s that keep the order, each to be read
/// [`within`](Self::within). Any other key gives one range, which holds everything.
pub struct QueryReader<T = Record> {
    query: Query,
    key: Vec<String>,
    within: Range,
    convert: fn(Record) -> StepResult<T>,
    is_typed: bool,
    open: Option<Keyset>,
    page_rows: usize,
}

impl QueryReader {
    /// Reads [`Record`]s, ordered by these columns of the query.
    pub fn new(query: impl Into<Query>, key: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            query: query.into(),
            key: key.into_iter().map(Into::into).collect(),
            within: EVERY_KEY,
            convert: Ok,
            is_typed: false,
            open: None,
            page_rows: FIRST_PAGE_ROWS,
        }
    }

    /// Reads a serde type instead, whose fields find their columns by name.
    pub fn typed<T: DeserializeOwned>(self) -> QueryReader<T> {
        let Self { query, key, within, open, page_rows, .. } = self;
        let convert = |record: Record| Ok(record.deserialize()?);
        QueryReader { query, key, within, convert, is_typed: true, open, page_rows }
    }
}

impl<T> QueryReader<T> {
    /// Reads only the rows whose key starts with a number in this range.
    pub fn within(self, range: Range) -> Self {
        Self { within: range, ..self }
    }

    /// The names of the query's columns, whether or not it has rows.
    pub async fn columns(self, cx: &Context) -> StepResult<Vec<String>> {
        Ok(spell::names(cx, &self.query, &self.query.first(cx, 0).await?.columns))
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> Reader for QueryReader<T> {
    type Item = T;
    type Cursor = Vec<Scalar>;

    async fn read(
        &mut self,
        cx: &Context,
        after: Option<Vec<Scalar>>,
        limit: usize,
    ) -> StepResult<Page<T, Vec<Scalar>>> {
        let mut keyset = match self.open.take() {
            Some(open) => open,
            None => {
                let keyset =
                    Keyset::new(cx, &self.query, &self.key, self.within, self.is_typed).await?;
                // A range holds no NULL in the column that it is of.
                if after.is_none() && (self.within == EVERY_KEY || self.key.len() > 1) {
                    keyset.check_nulls(cx).await?;
                }
                keyset
            }
        };
        let Run { records, cursor, bytes, is_last } =
            keyset.next(cx, after.as_deref(), limit.clamp(1, self.page_rows)).await?;
        ensure!(
            is_last || (cursor.is_some() && cursor != after),
            "the key does not compare as it sorts, so paging by it would lose or repeat rows: \
             choose other columns, or cast it to a number or to text"
        );
        // Each size of page is another statement to prepare, so there are few.
        let fitting = PAGE_BYTES / bytes.div_ceil(records.len().max(1)).max(1);
        self.page_rows = 1 << fitting.max(1).ilog2();
        let entries = records
            .into_iter()
            .map(|record| Entry { position: 0, item: (self.convert)(record) })
            .collect();
        let progress = match (cursor.as_deref(), self.within) {
            (Some([Scalar::Int(at), ..]), Range { lo, hi }) if lo > i64::MIN && hi < i64::MAX => {
                Some((*at as f64 - lo as f64) / (hi as f64 - lo as f64 + 1.0))
            }
            _ => None,
        };
        self.open = Some(keyset);
        Ok(Page { entries, origin: None, cursor, last: is_last, progress })
    }

    fn chunk_size(&self) -> usize {
        CHUNK_ROWS
    }
}

#[async_trait]
impl<T: 'static> Partitioner for QueryReader<T> {
    type Part = Range;

    const CHECKS_RESTART: bool = false;

    async fn split(self, cx: &Context) -> StepResult<Vec<Partition<Range>>> {
        let keyset = Keyset::new(cx, &self.query, &self.key, EVERY_KEY, false).await?;
        let mut ranges = Vec::new();
        if matches!(keyset.shape.columns[keyset.shape.key[0]].kind, ColumnKind::Integer { .. })
            && let Some(whole) = keyset.span(cx, 2 * LEAST_RANGE_ROWS).await?
        {
            let most = (cx.slots() * 2).min(MOST_RANGES) as u128;
            ranges = whole.cut((whole.len() / LEAST_RANGE_ROWS as u128).min(most) as u64);
        }
        // No range holds NULL.
        if ranges.len() > 1 {
            keyset.check_nulls(cx).await?;
        }
        let starts = [i64::MIN].into_iter().chain(ranges.iter().skip(1).map(|range| range.lo));
        let ends = ranges.iter().skip(1).map(|range| range.lo - 1).chain([i64::MAX]);
        Ok(starts.zip(ends).map(|(lo, hi)| Partition::new(Range { lo, hi })).collect())
    }
}
