//! Reads a slice: page by page for the engine, or as a plain iterator.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use rowcall_core::{Context, Entry, Page, Reader, async_trait};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::slice::Slice;
use super::span::{Mark, Span, SpanReader};
use crate::file::blocking;
use crate::file::input::Input;
use crate::{Record, RecordError};

/// Larger chunks load no faster, and take more memory.
const CHUNK_SIZE: usize = 8_192;

/// How far a [`Slice`] has been read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileCursor {
    /// One for each span that has been begun.
    pub(super) marks: Vec<Mark>,
}

impl FileCursor {
    pub(super) fn mark(&self, n: usize, span: &Span) -> Mark {
        self.marks.get(n).copied().unwrap_or_else(|| span.unread())
    }

    pub(super) fn records(&self) -> u64 {
        self.marks.iter().map(|mark| mark.records).sum()
    }
}

/// Reads one [`Slice`] as items of type `T`. A record that cannot be read is a [`RecordError`], which a
/// step may skip.
pub struct FileReader<T = Record> {
    /// It is away while a page is being read.
    pages: Option<Pages>,
    convert: fn(Record) -> Result<T, RecordError>,
}

/// The records of one [`Slice`], for use outside a job. It blocks.
pub struct Records {
    /// `None` after an error that is not one record's.
    pages: Option<Pages>,
    page: std::vec::IntoIter<Entry<Record>>,
}

impl Input {
    /// Reads a slice of this input as records.
    pub fn reader(&self, slice: Slice) -> FileReader {
        FileReader { pages: Some(Pages::new(self, slice)), convert: Ok }
    }

    /// Reads a slice of this input as a serde type, by [`Record::deserialize`].
    pub fn reader_of<T: DeserializeOwned>(&self, slice: Slice) -> FileReader<T> {
        FileReader { pages: Some(Pages::new(self, slice)), convert: |record| record.deserialize() }
    }

    /// Iterates over one of its [`slices`](Self::slices).
    pub fn records(&self, slice: Slice) -> Records {
        Records { pages: Some(Pages::new(self, slice)), page: Vec::new().into_iter() }
    }
}

#[async_trait]
impl<T: Send + Sync + 'static> Reader for FileReader<T> {
    type Item = T;
    type Cursor = FileCursor;

    async fn read(
        &mut self,
        _: &Context,
        after: Option<FileCursor>,
        limit: usize,
    ) -> Result<Page<T, FileCursor>> {
        let mut pages =
            self.pages.take().context("the file reader was used again after it failed")?;
        pages.cursor = after.unwrap_or_default();
        let convert = self.convert;
        let (pages, page) =
            blocking(move || pages.next(limit, convert).map(|page| (pages, page))).await?;
        self.pages = Some(pages);
        Ok(page)
    }

    fn reads_ahead(&self) -> bool {
        true
    }

    fn chunk_size(&self) -> usize {
        CHUNK_SIZE
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.len() == 0 {
            match self.pages.as_mut()?.next(CHUNK_SIZE, Ok) {
                Ok(page) => self.page = page.entries.into_iter(),
                Err(error) => {
                    self.pages = None;
                    return Some(Err(error));
                }
            }
        }
        self.page.next().map(|entry| entry.item)
    }
}

struct Pages {
    input: Input,
    slice: Slice,
    cursor: FileCursor,
    /// The span that is being read, by its number.
    open: Option<(usize, SpanReader)>,
}

impl Pages {
    fn new(input: &Input, slice: Slice) -> Self {
        Self { input: input.clone(), slice, cursor: FileCursor::default(), open: None }
    }

    fn next<T>(
        &mut self,
        limit: usize,
        convert: fn(Record) -> Result<T, RecordError>,
    ) -> Result<Page<T, FileCursor>> {
        let spans = &self.slice.spans;
        let Some(n) =
            (0..spans.len()).find(|&n| self.cursor.mark(n, &spans[n]).records < spans[n].records)
        else {
            return Ok(Page::end());
        };
        let (span, mark) = (&spans[n], self.cursor.mark(n, &spans[n]));
        let reader =
            match self.open.take().filter(|(open, reader)| *open == n && reader.mark.at == mark.at)
            {
                Some((_, reader)) => reader,
                None => SpanReader::open(span, mark, &self.input)?,
            };
        let (_, reader) = self.open.insert((n, reader));
        let entries = reader.page(limit)?.into_iter().map(|read| match read {
            Ok(record) => Entry {
                position: record.line(),
                item: convert(record).map_err(RecordError::into_failure),
            },
            Err(error) => Entry { position: error.line, item: Err((*error).into()) },
        });
        let begun = self.cursor.marks.len();
        self.cursor.marks.extend(spans[..=n].iter().skip(begun).map(Span::unread));
        self.cursor.marks[n] = reader.mark;
        let (read, all) = (self.cursor.records(), self.slice.records());
        Ok(Page {
            entries: entries.collect(),
            origin: Some(Arc::from(format!("{}, line", span.path.display()))),
            cursor: Some(self.cursor.clone()),
            last: read >= all,
            progress: Some(read as f64 / all as f64),
        })
    }
}
