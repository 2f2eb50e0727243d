//! A record as a serde struct, map or tuple.

use std::fmt::Display;
use std::ops::Range;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::field::Field;
use super::{Header, Record, RecordError, excerpt, tag};
use crate::spelling::SpellingError;

impl Record {
    /// The record as a serde type. A struct's fields find their columns as [`Header::position`] does,
    /// and numbers, booleans, dates and decimals are read by the record's [`Spelling`](crate::Spelling).
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T, RecordError> {
        T::deserialize(Row::new(self)).map_err(|Error { column, reason, is_of_file }| RecordError {
            is_of_file,
            ..self.error(column, reason)
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(super) struct Error {
    column: Option<usize>,
    reason: String,
    is_of_file: bool,
}

impl From<SpellingError> for Error {
    fn from(error: SpellingError) -> Self {
        Self { is_of_file: error.is_ambiguous(), ..de::Error::custom(error) }
    }
}

impl de::Error for Error {
    fn custom<T: Display>(reason: T) -> Self {
        Self { column: None, reason: reason.to_string(), is_of_file: false }
    }

    fn missing_field(field: &'static str) -> Self {
        Self { is_of_file: true, ..Self::custom(format_args!("the column {field:?} is missing")) }
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("the column {} is none of {known:?}", excerpt(field)))
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("{} is none of {known:?}", excerpt(variant)))
    }
}

struct Row<'a> {
    record: &'a Record,
    /// The fields of the struct that is being filled.
    wanted: &'static [&'static str],
    unread: Range<usize>,
}

impl<'a> Row<'a> {
    fn new(record: &'a Record) -> Self {
        Self { record, wanted: &[], unread: 0..record.values().len() }
    }

    fn take<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let column = self.unread.start;
        self.unread.start += 1;
        let field =
            Field { value: self.record.value(column), spelling: self.record.spelling(column) };
        seed.deserialize(field).map_err(|error| Error { column: Some(column), ..error })
    }
}

impl<'a> MapAccess<'a> for Row<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let record = self.record;
        let Some(column) = self.unread.clone().find(|&n| record.tagged(n).0 != tag::ABSENT) else {
            return Ok(None);
        };
        self.unread.start = column;
        let name = record.header().names()[column].as_str();
        let name = Header::position_among(self.wanted, name).map_or(name, |n| self.wanted[n]);
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.take(seed)
    }
}

impl<'a> SeqAccess<'a> for Row<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.unread.is_empty() { Ok(None) } else { self.take(seed).map(Some) }
    }
}

impl<'a> Deserializer<'a> for Row<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        wanted: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(Self { wanted, ..self })
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        match self.unread.len() {
            found if found == len => visitor.visit_seq(self),
            found => Err(de::Error::custom(format_args!("there are {found} columns, not {len}"))),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(MapAccessDeserializer::new(self))
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct map identifier ignored_any
    }
}
