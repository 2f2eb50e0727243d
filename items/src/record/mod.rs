//! Rows whose columns are known only at run time.

mod builder;
mod deserialize;
mod error;
mod field;
mod header;
mod serialize;

use std::fmt;
use std::sync::Arc;

pub use builder::RecordBuilder;
pub use error::RecordError;
pub(crate) use error::excerpt;
pub use header::Header;
pub(crate) use header::essence;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
pub(crate) use serialize::{each_record_of, records_of};

use crate::Spelling;

/// What one field of a [`Record`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// Text, as it stands in the source. Every CSV field that is not NULL is text.
    Text(&'a str),
    /// A number from a source that has numbers, in digits: `-5.00`, `1e21`.
    Number(&'a str),
    /// A boolean from a source that has booleans.
    Bool(bool),
    /// A JSON document, such as an array or an object inside a JSON record.
    Json(&'a str),
}

impl<'a> Value<'a> {
    /// The value as text, or `None` for NULL.
    #[inline]
    pub fn text(self) -> Option<&'a str> {
        match self {
            Self::Null => None,
            Self::Text(text) | Self::Number(text) | Self::Json(text) => Some(text),
            Self::Bool(true) => Some("true"),
            Self::Bool(false) => Some("false"),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Null => serializer.serialize_none(),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Bool(value) => serializer.serialize_bool(value),
            // As raw JSON, so that no digit passes through a float. `NaN` is no JSON, and stays text.
            Self::Number(text) | Self::Json(text) => {
                match serde_json::from_str::<&RawValue>(text) {
                    Ok(raw) => raw.serialize(serializer),
                    Err(_) => serializer.serialize_str(text),
                }
            }
        }
    }
}

/// The byte that follows each field in a block, and says what it is.
mod tag {
    pub const NULL: u8 = 0;
    pub const TEXT: u8 = 1;
    pub const NUMBER: u8 = 2;
    pub const TRUE: u8 = 3;
    pub const FALSE: u8 = 4;
    pub const JSON: u8 = 5;
    /// A key that this record leaves out: NULL, except that serde's defaults apply.
    pub const ABSENT: u8 = 6;
}

/// The fields of many records in one buffer, so that reading allocates nothing for each.
struct Block {
    header: Arc<Header>,
    text: String,
    /// Field `n` and its tag are `text[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<usize>,
    lines: Vec<u64>,
}

/// One row: named fields, and the place it came from.
///
/// Cloning is cheap. The records of one page share a buffer, which lives as long as any of them.
#[derive(Clone)]
pub struct Record {
    block: Arc<Block>,
    row: usize,
}

impl Record {
    /// A single record. To make many, use a [`RecordBuilder`].
    pub fn new<'a>(fields: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Self {
        let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let mut builder = RecordBuilder::new(Arc::new(Header::new(names)));
        values.into_iter().for_each(|value| builder.push(value));
        builder.end_record(0);
        Self { block: Arc::new(builder.into_block()), row: 0 }
    }

    /// The column names. The records of one reader share them, which `Arc::ptr_eq` can tell.
    #[inline]
    pub fn header(&self) -> &Arc<Header> {
        &self.block.header
    }

    /// The line of its file on which the record starts, from 1; or 0 if it is from no file.
    pub fn line(&self) -> u64 {
        self.block.lines[self.row]
    }

    /// The field at a position in the header. Past the last column it is NULL.
    #[inline]
    pub fn value(&self, column: usize) -> Value<'_> {
        match self.tagged(column) {
            (tag::TEXT, text) => Value::Text(text),
            (tag::NUMBER, text) => Value::Number(text),
            (tag::JSON, text) => Value::Json(text),
            (tag::TRUE, _) => Value::Bool(true),
            (tag::FALSE, _) => Value::Bool(false),
            _ => Value::Null,
        }
    }

    /// Every field, in the header's order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        (0..self.header().names().len()).map(|column| self.value(column))
    }

    /// The field of that name, as [`Header::position`] matches it; `None` if there is no such column.
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.header().position(name).map(|column| self.value(column))
    }

    /// How to read the field at `column` as a number or a date: by the file's options if it is text.
    #[inline]
    pub fn spelling(&self, column: usize) -> &Spelling {
        match self.tagged(column) {
            (tag::NUMBER, _) => Spelling::canonical(),
            _ => self.header().spelling(),
        }
    }

    /// An error that names this record's file and line, and the column if one is at fault.
    pub fn error(&self, column: Option<usize>, reason: impl fmt::Display) -> RecordError {
        let header = self.header();
        let column = column.and_then(|column| header.names().get(column)).cloned();
        RecordError::new(header.origin(), self.line(), column, reason)
    }

    #[inline(always)]
    fn tagged(&self, column: usize) -> (u8, &str) {
        let Block { header, text, bounds, .. } = &*self.block;
        let width = header.names().len();
        if column >= width {
            return (tag::ABSENT, "");
        }
        let field = self.row * width + column;
        let tag_at = bounds[field + 1] - 1;
        (text.as_bytes()[tag_at], &text[bounds[field]..tag_at])
    }

    fn fields(&self) -> impl Iterator<Item = (&String, Value<'_>)> {
        self.header().names().iter().zip(self.values())
    }
}

/// Records are equal when their names and values are, wherever they came from.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.fields().eq(other.fields())
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.fields()).finish()
    }
}

/// A record serializes as a JSON object.
impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.values().len()))?;
        self.fields().try_for_each(|(name, value)| map.serialize_entry(name, &value))?;
        map.end()
    }
}
