//! Fitting one value to its column: it arrives unchanged, or it is an error.

use chrono_tz::Tz;
use rowcall_core::sql::{Column, ColumnKind};
use serde::de::IgnoredAny;

use super::moment::{self, Clock};
use super::number::{check_decimal, for_sqlite, inexact_in_json, keeps_digits, significant};
use super::page::{Buffers, Slot, VALUE_BYTES};
use crate::record::excerpt;
use crate::spelling::SpellingError;
use crate::table::flavor::Flavor;
use crate::{Record, RecordError, Spelling, Value};

/// The digits of Oracle's `NUMBER` when it states none.
const ORACLE_DIGITS: usize = 38;

/// What is wrong with a value.
pub(super) enum Misfit {
    /// It cannot be read as the column's type.
    Unreadable(SpellingError),
    /// A whole sentence.
    Said(String),
    /// A sentence whose subject is the value.
    Value(String),
}

impl Misfit {
    pub fn of(self, record: &Record, field: usize) -> RecordError {
        let error = |reason: &dyn std::fmt::Display| record.error(Some(field), reason);
        match self {
            Self::Unreadable(why) => RecordError { is_of_file: why.is_ambiguous(), ..error(&why) },
            Self::Said(sentence) => error(&sentence),
            Self::Value(rest) => {
                let value = excerpt(record.value(field).text().unwrap_or_default());
                error(&format_args!("{value} {rest}"))
            }
        }
    }
}

impl From<SpellingError> for Misfit {
    fn from(error: SpellingError) -> Self {
        Self::Unreadable(error)
    }
}

impl From<String> for Misfit {
    fn from(rest: String) -> Self {
        Self::Value(rest)
    }
}

fn refuse<T>(rest: impl Into<String>) -> Result<T, Misfit> {
    Err(Misfit::Value(rest.into()))
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub flavor: Flavor,
    pub empty_text_is_null: bool,
    pub zone: Option<Tz>,
}

impl Rules {
    #[inline]
    pub fn fit(
        &self,
        value: Value<'_>,
        spelling: &Spelling,
        column: &Column,
        out: &mut Buffers,
    ) -> Result<Slot, Misfit> {
        let Some(text) = value.text().filter(|text| !self.is_null(text, column)) else {
            let is_empty_text = value != Value::Null && self.empty_text_is_null;
            let why = if is_empty_text { ", and on this database empty text is none" } else { "" };
            return if column.nullable {
                Ok(Slot::Null)
            } else {
                Err(Misfit::Said(format!("a value is required{why}")))
            };
        };
        check_length(text.len(), Some(VALUE_BYTES), "bytes")?;
        Ok(match column.kind {
            ColumnKind::Text { max_chars, max_bytes } => {
                check_length(text.len(), max_bytes, "bytes")?;
                if max_chars.is_some_and(|most| text.len() as u64 > most) {
                    check_length(text.chars().count(), max_chars, "characters")?;
                }
                out.text(text)
            }
            ColumnKind::Integer { min, max } => {
                let number = match spelling.integer(text) {
                    Ok(number) => number,
                    // A database with no booleans keeps them in its smallest integers.
                    Err(error) if max < 10 || matches!(value, Value::Bool(_)) => {
                        spelling.boolean(text).map_err(|_| error)?.into()
                    }
                    Err(error) => return Err(error.into()),
                };
                match i64::try_from(number) {
                    _ if number < min || number > max => {
                        refuse(format!("is out of the column's range, {min} to {max}"))?
                    }
                    Ok(number) => Slot::Int(number),
                    Err(_) => out.spell(number),
                }
            }
            ColumnKind::Decimal { precision, scale } => {
                self.decimal(&spelling.decimal(text)?, precision, scale, out)?
            }
            ColumnKind::Float { single } => self.float(text, spelling, single)?,
            ColumnKind::Bool => Slot::Bool(spelling.boolean(text)?),
            ColumnKind::Date => out.spell(spelling.date(text)?),
            ColumnKind::Time { digits } => out.spell(Clock::new(spelling.time(text)?, digits)?),
            ColumnKind::Timestamp { digits } => {
                let at = moment::local(spelling.timestamp(text)?, self.zone)?;
                out.spell(format_args!("{} {}", at.date(), Clock::new(at.time(), digits)?))
            }
            ColumnKind::TimestampTz { digits } => {
                let at = moment::utc(spelling.timestamp(text)?, self.zone)?;
                out.spell(format_args!("{} {}+00:00", at.date(), Clock::new(at.time(), digits)?))
            }
            ColumnKind::Uuid => match uuid::Uuid::try_parse(text.trim()) {
                Ok(uuid) => out.spell(uuid),
                Err(_) => refuse("is not a UUID")?,
            },
            ColumnKind::Bytes { max } => {
                let bytes = bytes(value, text)?;
                check_length(bytes.len(), max, "bytes")?;
                if column.type_name.starts_with("binary(") && Some(bytes.len() as u64) != max {
                    refuse(format!("would be padded to fill {}", column.type_name))?;
                }
                out.bytes(&bytes)
            }
            ColumnKind::Json => self.json(text, out)?,
            ColumnKind::Other => self.other(value, text, spelling, column, out)?,
        })
    }

    /// A file with every field in quotes spells a missing number `""`.
    #[inline]
    fn is_null(&self, text: &str, column: &Column) -> bool {
        match column.kind {
            ColumnKind::Text { .. } => text.is_empty() && self.empty_text_is_null,
            ColumnKind::Other if self.flavor == Flavor::Sqlite => false,
            _ => text.trim_start().is_empty(),
        }
    }

    #[inline]
    fn decimal(
        &self,
        decimal: &str,
        precision: Option<u32>,
        scale: Option<i32>,
        out: &mut Buffers,
    ) -> Result<Slot, Misfit> {
        check_decimal(decimal, precision, scale)?;
        match self.flavor {
            Flavor::Sqlite => Ok(for_sqlite(decimal)?),
            Flavor::Oracle
                if decimal.len() > ORACLE_DIGITS && significant(decimal).len() > ORACLE_DIGITS =>
            {
                refuse(format!("would be rounded: the column keeps {ORACLE_DIGITS} digits"))
            }
            _ => Ok(out.text(decimal)),
        }
    }

    fn float(&self, text: &str, spelling: &Spelling, single: bool) -> Result<Slot, Misfit> {
        let float = spelling.float(text)?;
        if !float.is_finite() {
            // SQLite would store NULL for NaN.
            let is_lost =
                self.flavor == Flavor::MySql || (self.flavor == Flavor::Sqlite && float.is_nan());
            return if is_lost {
                refuse("is not a number that this database can store")
            } else {
                Ok(Slot::Float(float))
            };
        }
        let written = spelling.decimal(text)?;
        let is_kept = match single {
            true => keeps_digits(&written, float as f32, f32::DIGITS),
            false => keeps_digits(&written, float, f64::DIGITS),
        };
        if is_kept {
            Ok(Slot::Float(float))
        } else {
            refuse("would be rounded by a floating-point column: use a decimal one")
        }
    }

    fn json(&self, text: &str, out: &mut Buffers) -> Result<Slot, Misfit> {
        if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
            return refuse(format!("is not JSON: {error}"));
        }
        let is_number = text.trim_start().starts_with(|c: char| c == '-' || c.is_ascii_digit());
        match self.flavor {
            // A column that is declared JSON there turns a bare number into one of its own.
            Flavor::Sqlite if is_number => Ok(for_sqlite(&Spelling::canonical().decimal(text)?)?),
            Flavor::MySql => match inexact_in_json(text) {
                Some(number) => {
                    refuse(format!("holds {}, which MySQL's JSON would round", excerpt(number)))
                }
                None => Ok(out.text(text)),
            },
            _ => Ok(out.text(text)),
        }
    }

    /// The database reads the text itself, so this only keeps it from changing a number.
    fn other(
        &self,
        value: Value<'_>,
        text: &str,
        spelling: &Spelling,
        column: &Column,
        out: &mut Buffers,
    ) -> Result<Slot, Misfit> {
        if self.flavor == Flavor::Postgres && column.type_name == "money" {
            let amount = spelling.decimal(text).or_else(|error| {
                let plain =
                    text.contains('$').then(|| text.replace(['$', ','], "")).ok_or(error)?;
                Spelling::canonical().decimal(&plain).map(|amount| amount.into_owned().into())
            });
            return self.decimal(&amount?, None, Some(2), out);
        }
        let is_numeral =
            || text.trim().parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
        if self.flavor != Flavor::Sqlite || !is_numeral() {
            return Ok(out.text(text));
        }
        // SQLite leaves text alone only in a column with no type, or of type ANY.
        let keeps_text =
            column.type_name.is_empty() || column.type_name.eq_ignore_ascii_case("ANY");
        let number =
            Spelling::canonical().decimal(text).ok().and_then(|decimal| for_sqlite(&decimal).ok());
        match (value, number) {
            (Value::Number(_), Some(number)) => Ok(number),
            _ if keeps_text => Ok(out.text(text)),
            (_, Some(Slot::Int(number))) if number.to_string() == text => Ok(Slot::Int(number)),
            (_, Some(Slot::Float(number))) if number.to_string() == text => Ok(Slot::Float(number)),
            _ => refuse(format!(
                "would be changed into a number by type {}: declare the column TEXT",
                column.type_name
            )),
        }
    }
}

#[inline]
fn check_length(length: usize, most: Option<u64>, unit: &str) -> Result<(), Misfit> {
    match most.filter(|most| length as u64 > *most) {
        Some(most) => refuse(format!("has {length} {unit}, and the column takes {most}")),
        None => Ok(()),
    }
}

fn bytes(value: Value<'_>, text: &str) -> Result<Vec<u8>, Misfit> {
    let digits = text.strip_prefix("\\x").or_else(|| text.strip_prefix("0x"));
    let decoded = match value {
        Value::Json(list) => serde_json::from_str(list).ok(),
        _ => digits.and_then(|digits| hex::decode(digits).ok()),
    };
    decoded.map_or_else(|| refuse("is not bytes: write `\\x` and hexadecimal digits"), Ok)
}
