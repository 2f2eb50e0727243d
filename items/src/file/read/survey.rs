//! One pass over a whole file before any of it is loaded. It finds the record boundaries to cut at, and
//! refuses a file that is cut short, has an unclosed quote, or does not match its control totals.

use std::collections::HashSet;

use anyhow::Result;

use super::frames::{Position, at_line};
use super::layout::{Layout, MAX_COLUMNS, Preamble};
use super::parser::Parser;
use super::source::Source;
use super::span::Span;
use super::totals;
use crate::file::fingerprint;
use crate::file::input::Input;
use crate::record::excerpt;

pub(super) struct Survey {
    pub layout: Layout,
    /// Where each span starts, with the number of records before it; and last, where the records end.
    cuts: Vec<(Position, u64)>,
}

impl Survey {
    /// Makes one cut for each of the ascending `offsets`, at the first record that starts there or later.
    pub fn take(source: &Source, input: &Input, offsets: &[u64]) -> Result<Self> {
        let Preamble { layout, start, control_line } = Preamble::read(source, input)?;
        let path = &source.path;
        let offsets = if layout.can_seek() { offsets } else { &[] };
        let parser = Parser::new(&layout, path, input)?;
        let mut frames = layout.frames(source, start, input)?;
        let mut outline = layout.syntax.outline();
        let mut keys = Keys::default();
        let mut cuts = vec![(start, 0)];
        let (mut records, mut last_at, mut last) = (0, start, Vec::new());
        let mut last_adds_columns_from = 0;
        while let Some(frame) = frames.next()? {
            if let Some(outline) = &mut outline
                && !outline
                    .see(frame.bytes, frame.is_record)
                    .map_err(|why| at_line(path, frame.at.line, why))?
            {
                break;
            }
            if !frame.is_record {
                continue;
            }
            while offsets.get(cuts.len() - 1).is_some_and(|&offset| offset <= frame.at.offset) {
                cuts.push((frame.at, records));
            }
            if layout.syntax.is_keyed() {
                last_adds_columns_from = keys.names.len();
                keys.add(&layout, &parser, frame.bytes)
                    .map_err(|why| at_line(path, frame.at.line, why))?;
            }
            (records, last_at) = (records + 1, frame.at);
            last.clear();
            last.extend_from_slice(frame.bytes);
        }
        let mut end = frames.position();
        outline
            .map_or(Ok(()), |outline| outline.finish())
            .map_err(|why| at_line(path, end.line, why))?;
        if input.controls.trailer.is_some() && records > 0 {
            (records, end) = (records - 1, last_at);
            keys.names.truncate(last_adds_columns_from);
        }
        cuts.resize(offsets.len() + 2, (end, records));
        let mut survey = Self { layout, cuts };
        if survey.layout.syntax.is_keyed() {
            survey.layout.columns = keys.names;
        }
        let last = (last_at, parser.decode(&last).unwrap_or_default().into_owned());
        if let (1, None, Some(key)) =
            (records, input.options.format, survey.layout.syntax.wrapped_array(&last.1))
        {
            let why = format!(
                "the file is one object: set `record` to {} if its records are in that array, or `format` to \"json\" if it is one record",
                excerpt(&key)
            );
            return Err(at_line(path, last_at.line, why));
        }
        totals::verify(source, input, &survey, control_line, last)?;
        Ok(survey)
    }

    pub fn start(&self) -> Position {
        self.cuts[0].0
    }

    pub fn end(&self) -> Position {
        self.cuts[self.cuts.len() - 1].0
    }

    pub fn records(&self) -> u64 {
        self.cuts[self.cuts.len() - 1].1
    }

    /// Between them, the spans' fingerprints cover every byte of the file.
    pub fn spans(&self, source: &Source, input: &Input) -> Result<Vec<Span>> {
        let last = self.cuts.len() - 2;
        let spans =
            self.cuts.array_windows().enumerate().map(|(n, &[(start, before), (end, through)])| {
                let bytes = if n == 0 { 0 } else { start.offset }..if n == last {
                    source.len
                } else {
                    end.offset
                };
                Ok(Span {
                    path: source.path.clone(),
                    file_len: source.len,
                    options: fingerprint(&input.options)?,
                    layout: self.layout.clone(),
                    start,
                    end: end.offset,
                    records: through - before,
                    digest: source.digest(&bytes)?,
                    bytes,
                })
            });
        let spans = spans.collect::<Result<_>>()?;
        source.check_unchanged()?;
        Ok(spans)
    }
}

/// The keys of all records, in the order in which they first appear.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    known: HashSet<String>,
}

impl Keys {
    /// A record that cannot be read adds nothing here. It is refused, or skipped, when its turn comes.
    fn add(&mut self, layout: &Layout, parser: &Parser, record: &[u8]) -> Result<(), String> {
        let (before, mut n) = (self.names.len(), 0);
        let read = parser.decode(record).and_then(|record| {
            layout.syntax.keyed_fields(&record, &mut |name, _| {
                let in_order = self.names.get(n).is_some_and(|known| known == name);
                if !in_order && self.names.len() <= MAX_COLUMNS && !self.known.contains(name) {
                    self.known.insert(name.to_owned());
                    self.names.push(name.to_owned());
                }
                n += 1;
                Ok(())
            })
        });
        if read.is_err() {
            for name in self.names.drain(before..) {
                self.known.remove(&name);
            }
        }
        if self.names.len() > MAX_COLUMNS {
            return Err(format!(
                "by here the records have more than {MAX_COLUMNS} different keys, and each is a column"
            ));
        }
        Ok(())
    }
}
