//! From MySQL's binary protocol to values.

use std::fmt::Write;

use rowcall_core::sql::{Cell, Column, ColumnKind, Visitor};
use sqlx::error::{BoxDynError, UnexpectedNullError};
use sqlx::mysql::{MySqlColumn, MySqlRow, MySqlValueRef};
use sqlx::{Column as _, Decode, MySql, Row as _, Type, TypeInfo};

/// A result's column. sqlx does not tell sizes, so each kind has its widest.
pub(crate) fn column(column: &MySqlColumn) -> Column {
    let type_name = column.type_info().name().to_owned();
    Column { type_name, ..Column::new(column.name(), kind(column)) }
}

fn kind(column: &MySqlColumn) -> ColumnKind {
    const UNSIGNED: ColumnKind = ColumnKind::Integer { min: 0, max: u64::MAX as i128 };
    match column.type_info().name() {
        // Text with a binary collation has the name of a binary type.
        _ if <str as Type<MySql>>::compatible(column.type_info()) => ColumnKind::TEXT,
        "BOOLEAN" => ColumnKind::Bool,
        "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => ColumnKind::BIGINT,
        "YEAR" | "BIT" => UNSIGNED,
        name if name.ends_with("UNSIGNED") => UNSIGNED,
        "DECIMAL" => ColumnKind::Decimal { precision: None, scale: None },
        "FLOAT" => ColumnKind::Float { single: true },
        "DOUBLE" => ColumnKind::Float { single: false },
        "DATE" => ColumnKind::Date,
        "TIME" => ColumnKind::Time { digits: 6 },
        "DATETIME" => ColumnKind::Timestamp { digits: 6 },
        "TIMESTAMP" => ColumnKind::TimestampTz { digits: 6 },
        "JSON" => ColumnKind::Json,
        "SET" => ColumnKind::TEXT,
        "NULL" => ColumnKind::Other,
        _ => ColumnKind::Bytes { max: None },
    }
}

pub(crate) fn row(row: &MySqlRow, visit: &mut Visitor<'_>) -> sqlx::Result<()> {
    let mut spelled = None;
    for (index, column) in row.columns().iter().enumerate() {
        let cell = cell(row.try_get_raw(index)?, kind(column), &mut spelled).map_err(|source| {
            sqlx::Error::ColumnDecode { index: column.name().to_owned(), source }
        })?;
        visit(index, cell);
    }
    Ok(())
}

/// `spelled` keeps the text of a value that does not arrive as text.
fn cell<'a>(
    raw: MySqlValueRef<'a>,
    kind: ColumnKind,
    spelled: &'a mut Option<String>,
) -> Result<Cell<'a>, BoxDynError> {
    // Not `is_null`, which also says so of the date 0000-00-00.
    let bytes = match <&[u8] as Decode<MySql>>::decode(raw.clone()) {
        Err(error) if error.is::<UnexpectedNullError>() => return Ok(Cell::Null),
        bytes => bytes?,
    };

    Ok(match kind {
        ColumnKind::Bool => match <i64 as Decode<MySql>>::decode(raw)? {
            flag @ (0 | 1) => Cell::Bool(flag == 1),
            number => Cell::Int(number),
        },
        ColumnKind::Integer { min: 0, .. } => {
            let number = <u64 as Decode<MySql>>::decode(raw)?;
            match i64::try_from(number) {
                Ok(number) => Cell::Int(number),
                Err(_) => Cell::Text(spelled.insert(number.to_string())),
            }
        }
        ColumnKind::Integer { .. } => Cell::Int(Decode::<MySql>::decode(raw)?),
        ColumnKind::Float { single: true } => <f32 as Decode<MySql>>::decode(raw)?.into(),
        ColumnKind::Float { .. } => Cell::Float(Decode::<MySql>::decode(raw)?),
        ColumnKind::Date => Cell::Text(spelled.insert(date(fields(bytes)))),
        ColumnKind::Time { .. } => Cell::Text(spelled.insert(duration(fields(bytes)))),
        ColumnKind::Timestamp { .. } => Cell::Text(spelled.insert(timestamp(fields(bytes)))),
        ColumnKind::TimestampTz { .. } => {
            Cell::Text(spelled.insert(timestamp(fields(bytes)) + "+00:00"))
        }
        ColumnKind::Bytes { .. } => Cell::Bytes(bytes),
        _ => Cell::Text(std::str::from_utf8(bytes)?),
    })
}

/// A date or a time is a length and then its fields, less those at the end that are zero. They are
/// read here because no date library takes `2026-00-00` or `-838:00:00`, which MySQL stores.
fn fields<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|at| bytes.get(at + 1).copied().unwrap_or(0))
}

fn date([low, high, month, day]: [u8; 4]) -> String {
    format!("{:04}-{month:02}-{day:02}", u16::from_le_bytes([low, high]))
}

fn timestamp([low, high, month, day, hour, rest @ ..]: [u8; 11]) -> String {
    format!("{} {}", date([low, high, month, day]), time(hour.into(), rest))
}

fn duration([negative, d0, d1, d2, d3, hour, rest @ ..]: [u8; 12]) -> String {
    let hours = u64::from(u32::from_le_bytes([d0, d1, d2, d3])) * 24 + u64::from(hour);
    format!("{}{}", if negative == 0 { "" } else { "-" }, time(hours, rest))
}

fn time(hours: u64, [minute, second, micros @ ..]: [u8; 6]) -> String {
    let mut text = format!("{hours:02}:{minute:02}:{second:02}");
    if let micros @ 1.. = u32::from_le_bytes(micros) {
        let _ = write!(text, ".{micros:06}");
        text.truncate(text.trim_end_matches('0').len());
    }
    text
}
