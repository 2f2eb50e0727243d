//! The writer: a chunk of records becomes synced bytes of a segment.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use rowcall_core::{Context, Writer, async_trait};
use serde::Serialize;

use super::encoder::Encoder;
use super::publish::check_file_count;
use super::runs::{Entry, Run};
use super::segment::{Segment, Target, Tentative, Written};
use crate::file::blocking;
use crate::file::control::Totals;
use crate::file::output::Output;
use crate::record::{excerpt, records_of};
use crate::{Header, Record};

/// Leaves room for the rest of the name within the 255 bytes of most file systems.
const MAX_GROUP_BYTES: usize = 200;

/// Writes [`Record`]s or serde structs towards an [`Output`]. One that its format cannot hold is a
/// [`RecordError`](crate::RecordError), which a step may skip.
pub struct FileWriter {
    output: Output,
    /// Made at the first record. It is away while a chunk is being written.
    open: Option<Open>,
}

impl Output {
    /// A writer for one partition. The file has the partitions' records in the partitions' order.
    pub fn writer(&self) -> FileWriter {
        FileWriter { output: self.clone(), open: None }
    }

    /// The columns that were asked for by name, which every record must have.
    pub(in crate::file) fn chosen_columns(&self) -> Option<Vec<String>> {
        let fields: Vec<_> =
            self.options.fields.iter().filter_map(|field| field.name.clone()).collect();
        [fields, self.options.columns.clone()].into_iter().find(|names| !names.is_empty())
    }

    pub(super) fn columns_or(&self, first_record: &[String]) -> Vec<String> {
        self.chosen_columns()
            .or_else(|| self.default_columns.clone())
            .unwrap_or_else(|| first_record.to_vec())
    }

    pub(super) fn is_sorted(&self) -> bool {
        !self.options.sort_by.is_empty() || self.options.split_by.is_some()
    }
}

#[async_trait]
impl<T: Serialize + Sync + 'static> Writer<T> for FileWriter {
    type Tally = Written;

    async fn write(&mut self, cx: &Context, items: &[T]) -> Result<Written> {
        let records = records_of(items)?;
        let Some(first) = records.first() else { return Ok(Written::default()) };
        let mut open = match self.open.take() {
            Some(open) => open,
            None => Open::new(&self.output, first.header(), &cx.step_id().to_string())?,
        };
        if open.segment.is_none() {
            let target = open.target.clone();
            let tentative = blocking(move || Tentative::create(&target)).await?;
            // If the partition is still ours, the removal of the folder is yet to come.
            cx.check_claim().await?;
            open.segment = tentative.keep();
        }
        let (open, written) = blocking(move || {
            let written = open.write(&records);
            Ok((open, written))
        })
        .await?;
        self.open = Some(open);
        written
    }
}

struct Open {
    output: Output,
    target: Target,
    encoder: Encoder,
    segment: Option<Segment>,
    groups: HashSet<String>,
}

/// Where records with one header have the columns that are needed.
struct Positions {
    header: Arc<Header>,
    written: Vec<usize>,
    summed: Vec<usize>,
    sorted: Vec<usize>,
    split: Option<usize>,
}

impl Open {
    fn new(output: &Output, first: &Header, step: &str) -> Result<Self> {
        let columns = output.columns_or(first.names());
        let target = Target::new(output, columns.clone(), step)?;
        Ok(Self {
            output: output.clone(),
            target,
            encoder: Encoder::new(output, columns)?,
            segment: None,
            groups: HashSet::new(),
        })
    }

    fn write(&mut self, records: &[Record]) -> Result<Written> {
        self.encoder.marked = 0;
        let (bytes, totals) = self.encode(records)?;
        // After a failed write, the segment's length is unknown, so the next starts another.
        let mut segment = self.segment.take().context("the writer has no segment")?;
        let piece = segment.append(&self.target.folder, &bytes);
        let pieces =
            vec![piece.with_context(|| format!("cannot write {}", self.target.path.display()))?];
        self.segment = Some(segment);
        Ok(Written {
            target: Some(self.target.clone()),
            pieces,
            totals,
            marked: self.encoder.marked,
        })
    }

    fn encode(&mut self, records: &[Record]) -> Result<(Vec<u8>, Totals)> {
        let (mut bytes, mut totals) = (Vec::new(), Totals::default());
        let mut run = self.output.is_sorted().then(Run::default);
        let mut at = self.positions(records[0].header())?;
        let mut key = Vec::new();
        for record in records {
            if !Arc::ptr_eq(&at.header, record.header())
                && at.header.names() != record.header().names()
            {
                at = self.positions(record.header())?;
            }
            self.encoder.record(record, &at.written, &mut bytes)?;
            totals.add_record(record, &at.summed)?;
            let Some(run) = &mut run else { continue };
            for (sort_key, &position) in self.output.options.sort_by.iter().zip(&at.sorted) {
                sort_key.push(record, position, &mut key)?;
            }
            let group = at
                .split
                .map(|position| group_name(record, position))
                .transpose()?
                .unwrap_or_default();
            // Only publishing sees every value, but a column of ids is refused here, at once.
            if !self.groups.contains(&group) {
                self.groups.insert(group.clone());
                check_file_count(self.groups.len())?;
            }
            let mut share = Vec::new();
            if at.split.is_some() && !at.summed.is_empty() {
                let mut own = Totals::default();
                own.add_record(record, &at.summed)?;
                share = serde_json::to_vec(&own)?;
            }
            run.push(Entry { group: group.as_bytes(), key: &key, totals: &share, record: &bytes });
            key.clear();
            bytes.clear();
        }
        Ok((run.map_or(Ok(bytes), Run::sorted)?, totals))
    }

    fn positions(&self, header: &Arc<Header>) -> Result<Positions> {
        let (options, columns) = (&self.output.options, &self.encoder.columns);
        let source = if header.origin().is_empty() { "a record" } else { header.origin() };
        let required = |name: &String| {
            let missing =
                || format!("{source} has no column {}, only {:?}", excerpt(name), header.names());
            header.position(name).with_context(missing)
        };
        let written: Vec<_> = match self.output.chosen_columns() {
            Some(_) => columns.iter().map(required).collect::<Result<_>>()?,
            None if header.names() == columns => (0..columns.len()).collect(),
            None => {
                let written: Vec<_> = columns
                    .iter()
                    .map(|name| header.position(name).unwrap_or(usize::MAX))
                    .collect();
                if let Some(left) =
                    (0..header.names().len()).find(|position| !written.contains(position))
                {
                    bail!(
                        "{source} has a column {}, which those before it lack: set `columns`",
                        excerpt(&header.names()[left])
                    );
                }
                written
            }
        };
        Ok(Positions {
            header: header.clone(),
            written,
            summed: self.encoder.style.controls.columns(header)?,
            sorted: options
                .sort_by
                .iter()
                .map(|key| required(&key.column))
                .collect::<Result<_>>()?,
            split: options.split_by.as_ref().map(required).transpose()?,
        })
    }
}

/// A value as part of a file's name. Whatever could leave the folder, hide the file or trouble a shell
/// or another system is written as `%2F`, so different values never share a name.
fn group_name(record: &Record, position: usize) -> Result<String> {
    let text = match record.value(position).text() {
        None => return Ok("%null".to_owned()),
        Some("") => return Ok("%empty".to_owned()),
        Some(text) => text,
    };
    let mut name = String::new();
    for (at, c) in text.char_indices().take(MAX_GROUP_BYTES + 1) {
        let is_inside = at > 0 && at + 1 < text.len();
        if c.is_alphanumeric() || c == '_' || (is_inside && matches!(c, '-' | '.' | ' ')) {
            name.push(c);
        } else {
            name.extend(c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02X}")));
        }
    }
    if name.len() > MAX_GROUP_BYTES {
        bail!(record.error(
            Some(position),
            format_args!("{} is too long for a file's name", excerpt(text))
        ));
    }
    Ok(name)
}
