//! Bulk inserts and upserts, with many rows to a prepared statement.

use chrono::DateTime;
use rowcall_core::sql::sqlx::{execute, inserts, sql_str};
use rowcall_core::sql::{Cell, ColumnKind, DbError, DbErrorKind, DbResult, Load};
use sqlx::MySqlConnection;

use crate::driver::{MySqlDriver, SYNTAX, check_zone, error_number};
use crate::tables::unique_keys;

/// Larger statements take longer to prepare than they save.
const VALUES_PER_STATEMENT: usize = 8_192;
/// Well under any server's `max_allowed_packet`.
const BYTES_PER_STATEMENT: usize = 1 << 20;
const SUBQUERY_GAVE_TWO_ROWS: u16 = 1242;

pub(crate) async fn load(connection: &mut MySqlConnection, load: Load<'_>) -> DbResult<()> {
    check_zone(connection, load.columns).await?;
    let moments = in_utc(load)?;
    let mut cells = std::borrow::Cow::from(load.cells);
    for (at, moment) in &moments {
        cells.to_mut()[*at] = Cell::Text(moment);
    }
    let load = Load { cells: &cells, ..load };
    let suffix = on_duplicate(connection, load).await?;
    let width = load.columns.len().max(1);
    for (text, cells) in inserts::<MySqlDriver>(load, &suffix, |rest| batch_rows(rest, width)) {
        match execute::<MySqlDriver>(connection, sql_str(&*text), cells).await {
            Err(error) if error_number(&error) == Some(SUBQUERY_GAVE_TWO_ROWS) => {
                let message =
                    format!("a row repeats another row's value in a unique key of {}", load.table);
                return Err(DbError::new(DbErrorKind::Duplicate, message));
            }
            result => result?,
        };
    }
    Ok(())
}

fn batch_rows(cells: &[Cell<'_>], width: usize) -> usize {
    let size = |cell: &Cell<'_>| match cell {
        Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        _ => 8,
    };
    let mut bytes = 0;
    let rows = cells.chunks(width).take(VALUES_PER_STATEMENT / width);
    rows.take_while(|row| {
        bytes += row.iter().map(size).sum::<usize>();
        bytes <= BYTES_PER_STATEMENT
    })
    .count()
}

/// The places and the new text of the timestamps that have an offset, which MariaDB does not take.
fn in_utc(load: Load<'_>) -> DbResult<Vec<(usize, String)>> {
    let mut moments = Vec::new();
    for (at, (cell, column)) in load.cells.iter().zip(load.columns.iter().cycle()).enumerate() {
        if let (Cell::Text(text), ColumnKind::TimestampTz { .. }) = (cell, column.kind) {
            let moment = DateTime::parse_from_rfc3339(text).map_err(|error| {
                DbError::new(DbErrorKind::BadValue, format!("{text:?} in {}: {error}", column.name))
            })?;
            moments.push((at, moment.naive_utc().to_string()));
        }
    }
    Ok(moments)
}

/// MySQL's upsert names no key. With no unique key it would insert a second row, and on a clash in
/// another key it would overwrite a row that was not meant.
async fn on_duplicate(connection: &mut MySqlConnection, load: Load<'_>) -> DbResult<String> {
    let Some(first) = load.upsert_key.first() else { return Ok(String::new()) };
    let keys = unique_keys(connection, load.table).await?;
    let is_ours = |key: &[String]| {
        let has = |name: &String| key.iter().any(|part| part.eq_ignore_ascii_case(name));
        key.len() == load.upsert_key.len() && load.upsert_key.iter().all(has)
    };
    if !keys.iter().any(|(_, key)| is_ours(key)) {
        let (table, key) = (load.table, load.upsert_key.join(", "));
        return Err(DbError::other(format!("an upsert needs a unique key on {table} ({key})")));
    }
    let pair = |name: &str, operator| format!("{0} {operator} VALUES({0})", SYNTAX.quote(name));
    let same: Vec<_> = load.upsert_key.iter().map(|name| pair(name, "=")).collect();
    // A subquery with two rows is the one error that an expression can raise on every server.
    let guard = format!(
        "{0} = IF({1}, {0}, (SELECT NULL UNION ALL SELECT NULL))",
        SYNTAX.quote(first),
        same.join(" AND ")
    );
    let updates = load.updated_columns().map(|column| pair(&column.name, "="));
    let updates: Vec<_> = [guard].into_iter().chain(updates).collect();
    Ok(format!(" ON DUPLICATE KEY UPDATE {}", updates.join(", ")))
}
