//! PostgreSQL's types, as kinds of column and as values.

use rowcall_core::sql::sqlx::{query, sql_str};
use rowcall_core::sql::{Cell, Column, ColumnKind, DbResult, Table, Visitor};
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgRow, PgTypeInfo, PgValueRef};
use sqlx::{Column as _, Decode, PgConnection, Postgres, Row as _, TypeInfo, ValueRef};

use crate::driver::PgDriver;

// The ids of built-in types never change.
const BOOL: u32 = 16;
const BYTEA: u32 = 17;
const NAME: u32 = 19;
const INT8: u32 = 20;
const INT2: u32 = 21;
const INT4: u32 = 23;
const TEXT: u32 = 25;
const JSON: u32 = 114;
const FLOAT4: u32 = 700;
const FLOAT8: u32 = 701;
const BPCHAR: u32 = 1042;
const VARCHAR: u32 = 1043;
const DATE: u32 = 1082;
const TIME: u32 = 1083;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;
const NUMERIC: u32 = 1700;
const VOID: u32 = 2278;
const UUID: u32 = 2950;
const JSONB: u32 = 3802;

/// `modifier` is `atttypmod`: -1, or a length, precision and scale in the type's own coding.
fn kind(oid: u32, modifier: i32) -> ColumnKind {
    let size = u32::try_from(modifier - 4).ok();
    let digits = u32::try_from(modifier).unwrap_or(6);
    match oid {
        BOOL => ColumnKind::Bool,
        BYTEA => ColumnKind::Bytes { max: None },
        INT2 => ColumnKind::signed(16),
        INT4 => ColumnKind::signed(32),
        INT8 => ColumnKind::BIGINT,
        FLOAT4 | FLOAT8 => ColumnKind::Float { single: oid == FLOAT4 },
        NAME | TEXT | BPCHAR | VARCHAR => {
            ColumnKind::Text { max_chars: size.map(u64::from), max_bytes: None }
        }
        // The scale is a signed number of 11 bits.
        NUMERIC => ColumnKind::Decimal {
            precision: size.map(|size| size >> 16),
            scale: size.map(|size| ((size & 0x7ff) ^ 0x400) as i32 - 0x400),
        },
        DATE => ColumnKind::Date,
        TIME => ColumnKind::Time { digits },
        TIMESTAMP => ColumnKind::Timestamp { digits },
        TIMESTAMPTZ => ColumnKind::TimestampTz { digits },
        UUID => ColumnKind::Uuid,
        JSON | JSONB => ColumnKind::Json,
        _ => ColumnKind::Other,
    }
}

fn oid(info: &PgTypeInfo) -> u32 {
    info.oid().map_or(0, |oid| oid.0)
}

/// A column of a result, and whether [`decode`] reads its binary form.
pub(crate) fn result_column(name: &str, info: &PgTypeInfo) -> (Column, bool) {
    use ColumnKind::{Bool, Bytes, Float, Integer, Text};
    let kind = kind(oid(info), -1);
    let is_decodable =
        matches!(kind, Bool | Bytes { .. } | Integer { .. } | Float { .. } | Text { .. });
    (
        Column { type_name: info.name().to_ascii_lowercase(), ..Column::new(name, kind) },
        is_decodable,
    )
}

pub(crate) fn decode(row: &PgRow, columns: &[Column], visit: &mut Visitor<'_>) -> sqlx::Result<()> {
    for (index, column) in row.columns().iter().enumerate() {
        let cell = cell(row.try_get_raw(index)?, oid(column.type_info())).map_err(|source| {
            sqlx::Error::ColumnDecode { index: column.name().to_owned(), source }
        })?;
        match (cell, columns.get(index).map(|column| &column.kind)) {
            // The server leaves out the minutes of a whole-hour offset.
            (Cell::Text(text), Some(ColumnKind::TimestampTz { .. }))
                if matches!(text.as_bytes(), [.., b'+' | b'-', _, _]) =>
            {
                visit(index, Cell::Text(&format!("{text}:00")))
            }
            _ => visit(index, cell),
        }
    }
    Ok(())
}

/// A prepared statement's values are binary.
#[inline]
fn cell(raw: PgValueRef<'_>, oid: u32) -> Result<Cell<'_>, BoxDynError> {
    Ok(match oid {
        _ if raw.is_null() => Cell::Null,
        VOID => Cell::Null,
        BOOL => Cell::Bool(Decode::<Postgres>::decode(raw)?),
        BYTEA => Cell::Bytes(raw.as_bytes()?),
        INT2 => Cell::Int(i16::from_be_bytes(raw.as_bytes()?.try_into()?).into()),
        INT4 => Cell::Int(i32::from_be_bytes(raw.as_bytes()?.try_into()?).into()),
        INT8 => Cell::Int(i64::from_be_bytes(raw.as_bytes()?.try_into()?)),
        FLOAT8 => Cell::Float(Decode::<Postgres>::decode(raw)?),
        FLOAT4 => <f32 as Decode<Postgres>>::decode(raw)?.into(),
        NAME | TEXT | BPCHAR | VARCHAR => Cell::Text(raw.as_str()?),
        _ => return Err("cast it to text".into()),
    })
}

pub(crate) async fn describe_table(
    connection: &mut PgConnection,
    name: &str,
) -> DbResult<Option<Table>> {
    // A domain is described by the type beneath it.
    let text = "
        SELECT a.attrelid::regclass::text, a.attname, base.oid::int8, format_type(base.oid, -1),
               CASE WHEN t.typbasetype = 0 THEN a.atttypmod ELSE t.typtypmod END,
               NOT (a.attnotnull OR t.typnotnull),
               a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
               array_position(k.conkey, a.attnum)
        FROM pg_attribute a
        JOIN pg_type t ON t.oid = a.atttypid
        JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
        LEFT JOIN pg_constraint k ON k.conrelid = a.attrelid AND k.contype = 'p'
        WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
        ORDER BY a.attnum";
    let rows = query::<PgDriver>(connection, sql_str(text), &[Cell::Text(name)], &[]).await?;
    let Some(first) = rows.first() else { return Ok(None) };
    let (mut columns, mut key) = (Vec::new(), Vec::<(u32, String)>::new());
    for row in &rows {
        let (name, kind): (String, _) = (row.get(1)?, kind(row.get(2)?, row.get(4)?));
        key.extend(row.get::<Option<u32>>(7)?.map(|place| (place, name.clone())));
        columns.push(Column {
            name,
            kind,
            type_name: row.get(3)?,
            nullable: row.get(5)?,
            has_default: row.get(6)?,
        });
    }
    key.sort();
    let primary_key = key.into_iter().map(|(_, name)| name).collect();
    Ok(Some(Table { sql_name: first.get(0)?, columns, primary_key, transactional: true }))
}
