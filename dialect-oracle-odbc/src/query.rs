//! Binding values, and reading rows.

use std::num::NonZeroUsize;

use odbc_api::parameter::{InputParameter, VarBinaryBox, VarCharBox, VarWCharBox, WithDataType};
use odbc_api::{Connection, Cursor, CursorRow, DataType, Error, ResultSetMetadata};
use rowcall_core::sql::{Column, ColumnKind, DbError, DbResult, Row, Rows, Value};

use crate::SYNTAX;
use crate::describe::number_kind;
use crate::error::db_error;
use crate::raw::type_name;

/// The most bytes that Oracle takes in a `VARCHAR2` and in a `RAW`. Longer values bind as LOBs.
pub(crate) const TEXT_BYTES: usize = 4000;
pub(crate) const RAW_BYTES: usize = 2000;

/// Text is sent as UTF-16, which no `NLS_LANG` can garble, but not as a national type, with which
/// Oracle would convert the column and pass over its index.
pub(crate) fn text_type(bytes: usize) -> DataType {
    let length = NonZeroUsize::new(bytes.max(1));
    if bytes > TEXT_BYTES { DataType::LongVarchar { length } } else { DataType::Varchar { length } }
}

pub(crate) fn bytes_type(bytes: usize) -> DataType {
    let length = NonZeroUsize::new(bytes.max(1));
    match bytes > RAW_BYTES {
        true => DataType::LongVarbinary { length },
        false => DataType::Varbinary { length },
    }
}

fn parameter(value: &Value) -> Box<dyn InputParameter> {
    // Oracle's driver has no 64-bit integer.
    let number = |number: i64| {
        let digits = VarCharBox::from_string(number.to_string());
        Box::new(WithDataType::new(digits, DataType::Decimal { precision: 19, scale: 0 }))
    };
    match value {
        Value::Null => Box::new(VarCharBox::null()),
        Value::Text(text) if text.is_empty() => Box::new(VarCharBox::null()),
        Value::Bytes(bytes) if bytes.is_empty() => Box::new(VarBinaryBox::null()),
        Value::Bool(flag) => number(i64::from(*flag)),
        Value::Int(integer) => number(*integer),
        Value::Float(float) => Box::new(*float),
        Value::Text(text) => {
            Box::new(WithDataType::new(VarWCharBox::from_str_slice(text), text_type(text.len())))
        }
        Value::Bytes(bytes) => Box::new(WithDataType::new(
            VarBinaryBox::from_vec(bytes.clone()),
            bytes_type(bytes.len()),
        )),
    }
}

pub(crate) fn execute(odbc: &Connection<'_>, sql: &str, values: &[Value]) -> DbResult<u64> {
    let parameters: Vec<_> = values.iter().map(parameter).collect();
    let mut statement = odbc.preallocate().map_err(db_error)?;
    if statement.execute(sql, parameters.as_slice()).map_err(db_error)?.is_some() {
        return Ok(0);
    }
    Ok(statement.row_count().map_err(db_error)?.unwrap_or(0) as u64)
}

pub(crate) fn query(odbc: &Connection<'_>, sql: &str, values: &[Value]) -> DbResult<Rows> {
    let mut rows = Vec::new();
    let columns = scan(odbc, sql, values, |row| {
        rows.push(row);
        true
    })?;
    Ok(Rows { columns: columns.into(), rows })
}

/// Hands over each row for as long as `take` wants more, and returns the columns.
pub(crate) fn scan(
    odbc: &Connection<'_>,
    sql: &str,
    values: &[Value],
    mut take: impl FnMut(Row) -> bool,
) -> DbResult<Vec<Column>> {
    let parameters: Vec<_> = values.iter().map(parameter).collect();
    let open = |sql: &str| odbc.execute(sql, parameters.as_slice(), None).map_err(db_error);
    let Some(mut cursor) = open(sql)? else { return Ok(Vec::new()) };
    let width = cursor.num_result_cols().map_err(db_error)? as u16;
    let columns = (1..=width).map(|number| describe(&mut cursor, number));
    let columns = columns.collect::<Result<Vec<_>, _>>().map_err(db_error)?;
    if columns.iter().any(is_zoned) {
        cursor = open(&in_utc(sql, &columns))?.unwrap_or(cursor);
    }
    while let Some(mut row) = cursor.next_row().map_err(db_error)? {
        let values = (1..).zip(&columns).map(|(number, column)| read(&mut row, number, column));
        if !take(Row(values.collect::<DbResult<_>>()?)) {
            break;
        }
    }
    Ok(columns)
}

fn is_zoned(column: &Column) -> bool {
    matches!(column.kind, ColumnKind::TimestampTz { .. })
}

/// ODBC has no timestamp with a zone, and a driver may just drop the offset. So Oracle converts.
fn in_utc(sql: &str, columns: &[Column]) -> String {
    let list = columns.iter().map(|column| match SYNTAX.quote(&column.name) {
        name if is_zoned(column) => {
            format!("TO_CHAR(SYS_EXTRACT_UTC({name}), 'YYYY-MM-DD HH24:MI:SS.FF9')")
        }
        name => name,
    });
    format!("SELECT {} FROM ({sql}\n)", list.collect::<Vec<_>>().join(", "))
}

fn describe(cursor: &mut impl ResultSetMetadata, number: u16) -> Result<Column, Error> {
    let type_name = type_name(cursor, number).to_uppercase();
    let kind = match cursor.col_data_type(number)? {
        _ if type_name.contains(" WITH ") || type_name.ends_with("TZ") => {
            ColumnKind::TimestampTz { digits: 9 }
        }
        DataType::Decimal { precision, scale } | DataType::Numeric { precision, scale } => {
            number_kind(Some(precision as u32), Some(scale.into()))
        }
        DataType::SmallInt | DataType::Integer | DataType::BigInt => ColumnKind::BIGINT,
        // The driver calls a NUMBER with no precision a float, though it is exact.
        DataType::Float { .. } | DataType::Double if matches!(&*type_name, "NUMBER" | "FLOAT") => {
            number_kind(None, None)
        }
        DataType::Float { .. } | DataType::Double => ColumnKind::Float { single: false },
        DataType::Real => ColumnKind::Float { single: true },
        DataType::Date | DataType::Timestamp { .. } => ColumnKind::Timestamp { digits: 9 },
        DataType::Binary { .. } | DataType::Varbinary { .. } | DataType::LongVarbinary { .. } => {
            ColumnKind::Bytes { max: None }
        }
        DataType::Bit => ColumnKind::Bool,
        DataType::Unknown | DataType::Other { .. } => ColumnKind::Other,
        _ => ColumnKind::TEXT,
    };
    Ok(Column { type_name, ..Column::new(cursor.col_name(number)?, kind) })
}

fn read(row: &mut CursorRow<'_>, number: u16, column: &Column) -> DbResult<Value> {
    if let ColumnKind::Bytes { .. } = column.kind {
        let mut bytes = Vec::new();
        return Ok(row.get_binary(number, &mut bytes).map_err(db_error)?.then_some(bytes).into());
    }
    let mut units = Vec::new();
    if !row.get_wide_text(number, &mut units).map_err(db_error)? {
        return Ok(Value::Null);
    }
    let unreadable = || DbError::other(format!("column {} holds a malformed value", column.name));
    let text = String::from_utf16(&units).map_err(|_| unreadable())?;
    Ok(match column.kind {
        ColumnKind::Integer { .. } => match text.parse() {
            Ok(integer) => Value::Int(integer),
            Err(_) => Value::Text(plain_decimal(&text, 0).ok_or_else(unreadable)?),
        },
        ColumnKind::Decimal { scale, .. } => {
            Value::Text(plain_decimal(&text, scale.unwrap_or(0)).ok_or_else(unreadable)?)
        }
        ColumnKind::Float { .. } => {
            Value::Float(text.replace(',', ".").parse().map_err(|_| unreadable())?)
        }
        ColumnKind::Bool => Value::Bool(text != "0"),
        ColumnKind::Timestamp { .. } => Value::Text(short_fraction(&text).to_owned()),
        ColumnKind::TimestampTz { .. } => Value::Text(format!("{}+00:00", short_fraction(&text))),
        _ => Value::Text(text),
    })
}

fn short_fraction(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// Oracle writes `.5` and `1E+40`, and the driver may use the client's decimal comma.
fn plain_decimal(text: &str, scale: i32) -> Option<String> {
    let number: bigdecimal::BigDecimal = text.trim().replace(',', ".").parse().ok()?;
    let scale = number.normalized().fractional_digit_count().max(scale.max(0).into());
    Some(number.with_scale(scale).to_plain_string())
}

#[cfg(test)]
mod tests {
    use super::plain_decimal;

    #[test]
    fn numbers_are_spelled_in_full() {
        for (oracle, scale, plain) in [
            ("-.5", 2, "-0.50"),
            ("12,25", 0, "12.25"),
            ("0", 2, "0.00"),
            ("1.5000E+20", 0, "150000000000000000000"),
            ("1E-8", 0, "0.00000001"),
            ("1200", -2, "1200"),
        ] {
            assert_eq!(plain_decimal(oracle, scale).as_deref(), Some(plain));
        }
    }
}
