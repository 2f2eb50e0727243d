//! The rows of a result as records, spelled alike on every database.

use core::fmt::NumBuffer;

use rowcall_core::Context;
use rowcall_core::sql::{Cell, Column, ColumnKind, Token};

use crate::table::Query;
use crate::table::flavor::{Flavor, syntax};
use crate::{RecordBuilder, Value};

/// The names of a query's columns. Oracle's are given back the letter case that the query has.
pub(super) fn names(cx: &Context, query: &Query, columns: &[Column]) -> Vec<String> {
    let syntax = syntax(cx);
    let as_written = |name: &str| {
        let written = syntax.tokens(&query.text).filter_map(|token| match token {
            Token::Word(word) if word.to_uppercase() == name => Some(word),
            Token::Quoted(quoted) if quoted == syntax.quote(name) => Some(name),
            _ => None,
        });
        written.map(str::to_owned).next().unwrap_or_else(|| name.to_lowercase())
    };
    let is_folded =
        |name: &str| Flavor::of(cx) == Flavor::Oracle && !name.contains(char::is_lowercase);
    columns
        .iter()
        .map(|Column { name, .. }| if is_folded(name) { as_written(name) } else { name.clone() })
        .collect()
}

/// Adds one value. Bytes are hexadecimal for a file, and a list for a serde type.
#[inline]
pub(super) fn push(page: &mut RecordBuilder, value: Cell<'_>, kind: &ColumnKind, is_typed: bool) {
    let scale = match kind {
        ColumnKind::Decimal { scale: Some(scale @ 1..), .. } => scale.unsigned_abs() as usize,
        _ => 0,
    };
    match value {
        Cell::Null => page.push(Value::Null),
        Cell::Bool(flag) => page.push(Value::Bool(flag)),
        Cell::Int(number) if scale == 0 => {
            page.push(Value::Number(number.format_into(&mut NumBuffer::new())))
        }
        Cell::Int(number) => push_scaled(page, number.format_into(&mut NumBuffer::new()), scale),
        Cell::Float(number) if scale == 0 || !number.is_finite() => page.push_number(number),
        Cell::Float(number) => push_scaled(page, &number.to_string(), scale),
        Cell::Bytes(bytes) if is_typed => page.push(Value::Json(&format!("{bytes:?}"))),
        Cell::Bytes(bytes) => page.push_text(format_args!("\\x{}", hex::encode(bytes))),
        Cell::Text(text) => match kind {
            ColumnKind::Integer { .. } | ColumnKind::Decimal { .. } if is_number(text) => {
                push_scaled(page, text, scale)
            }
            // In a JSON file these would read back as the text inside them, and as NULL.
            ColumnKind::Json if !is_typed && text.trim_start().starts_with(['"', 'n']) => {
                page.push(Value::Text(text))
            }
            ColumnKind::Json if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => {
                page.push(Value::Json(text))
            }
            _ => page.push(Value::Text(text)),
        },
    }
}

/// SQLite and Oracle forget the zeros at the end of a decimal, which its column's scale restores.
fn push_scaled(page: &mut RecordBuilder, number: &str, scale: usize) {
    match number.split_once('.').map_or(0, |(_, fraction)| fraction.len()) {
        decimals if decimals >= scale => page.push(Value::Number(number)),
        0 => page.push_number(format_args!("{number}.{:0<scale$}", "")),
        decimals => page.push_number(format_args!("{number}{:0<1$}", "", scale - decimals)),
    }
}

/// On SQLite a column of numbers may hold any text, which must stay text.
fn is_number(text: &str) -> bool {
    let unsigned = text.trim_prefix('-');
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    unsigned.splitn(2, '.').all(is_digits)
}
