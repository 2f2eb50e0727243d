//! Gathering the values of a result into a page of records.

use std::sync::Arc;

use anyhow::ensure;
use rowcall_core::StepResult;
use rowcall_core::sql::{Cell, Column, Row};

use super::spell;
use crate::{Header, Record, RecordBuilder, Value};

/// What a query's rows look like.
pub(super) struct Shape {
    pub columns: Arc<[Column]>,
    /// The key's places among the columns.
    pub key: Vec<usize>,
    pub header: Arc<Header>,
    /// The records are to become a serde type.
    pub is_typed: bool,
}

/// Takes up to `limit` rows, and only the key of any after them.
pub(super) struct Collector<'a> {
    shape: &'a Shape,
    is_key: Vec<bool>,
    limit: usize,
    page: RecordBuilder,
    next_column: usize,
    is_misshapen: bool,
    /// How many rows it has been given.
    pub rows: usize,
    /// The last row that it took, and the last that it did not. Both hold only their key.
    pub last: Row,
    pub beyond: Row,
}

impl<'a> Collector<'a> {
    pub fn new(shape: &'a Shape, limit: usize) -> Self {
        let width = shape.columns.len();
        let blank = Row(vec![Default::default(); width]);
        Self {
            shape,
            is_key: (0..width).map(|column| shape.key.contains(&column)).collect(),
            limit,
            page: RecordBuilder::new(shape.header.clone()),
            next_column: 0,
            is_misshapen: false,
            rows: 0,
            last: blank.clone(),
            beyond: blank,
        }
    }

    #[inline]
    pub fn take(&mut self, column: usize, cell: Cell<'_>) {
        self.is_misshapen |= column != self.next_column;
        if self.is_misshapen {
            return;
        }
        let has_room = self.rows < self.limit;
        if self.is_key[column] {
            (if has_room { &mut self.last } else { &mut self.beyond }).0[column] = cell.into();
        }
        if has_room {
            spell::push(
                &mut self.page,
                cell,
                &self.shape.columns[column].kind,
                self.shape.is_typed,
            );
        }
        self.next_column += 1;
        if self.next_column == self.is_key.len() {
            (self.next_column, self.rows) = (0, self.rows + 1);
            if has_room {
                self.page.end_record(0);
            }
        }
    }

    /// The memory that its records take, in bytes.
    pub fn size(&self) -> usize {
        self.page.size()
    }

    /// The database may return rows that share a key in any order, and a rerun must give the same.
    pub fn finish(self) -> StepResult<Vec<Record>> {
        ensure!(
            !self.is_misshapen && self.next_column == 0,
            "the query's columns have changed while it was read: name them in place of `*`"
        );
        let mut records = self.page.finish();
        let same_key =
            |a: &Record, b: &Record| self.shape.key.iter().all(|at| a.value(*at) == b.value(*at));
        for ties in records.chunk_by_mut(same_key) {
            ties.sort_by(|a, b| a.values().map(rank).cmp(b.values().map(rank)));
        }
        Ok(records)
    }
}

fn rank(value: Value<'_>) -> (u8, usize, Option<&str>) {
    match value {
        Value::Number(digits) => (1, digits.len(), Some(digits)),
        other => (other.text().map_or(0, |_| 2), 0, other.text()),
    }
}
