//! Readying users' statements. sqlx sends and receives every value in binary, and rowcall's dates
//! and decimals are text, so the server is asked for the types and told to convert.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use rowcall_core::sql::sqlx::{Prepared, db_error, execute, in_transaction, query, sql_str};
use rowcall_core::sql::{Cell, Column, DbResult, Sql, Value};
use sqlx::postgres::{PgStatement, PgTypeInfo};
use sqlx::{Column as _, Executor, PgConnection, Statement};

use crate::driver::{PgDriver, SYNTAX};
use crate::types;

const MOST_REMEMBERED: usize = 1_000;

/// What has been learned about statements and types, shared by all connections.
#[derive(Default)]
pub(crate) struct Lessons {
    /// For each statement that is known to prepare, the parameters whose type nothing implies.
    untyped: Mutex<HashMap<String, BTreeSet<usize>>>,
    type_names: Mutex<HashMap<u32, String>>,
}

/// `$1::int8` and the like. The casts make the text say the types, by which sqlx caches it.
fn placeholder(index: usize, value: &Value, text_cast: &str) -> String {
    let cast = match value {
        Value::Bool(_) => "::bool",
        Value::Int(_) => "::int8",
        Value::Float(_) => "::float8",
        Value::Bytes(_) => "::bytea",
        Value::Text(_) | Value::Null => text_cast,
    };
    format!("${}{cast}", index + 1)
}

impl Lessons {
    pub(crate) async fn prepare<'a>(
        &self,
        connection: &mut PgConnection,
        sql: &'a Sql,
        is_query: bool,
    ) -> DbResult<Prepared<'a>> {
        let (text, cells) = sql.expand(&SYNTAX, |index, value| placeholder(index, value, ""))?;
        if !is_query && !cells.iter().any(|cell| matches!(cell, Cell::Text(_))) {
            return Ok(Prepared { text: text.into_owned(), cells, columns: Default::default() });
        }
        let statement = self.describe(connection, sql, &text).await?;
        let mut casts = Vec::new();
        for inferred in statement.parameters().and_then(|types| types.left()).unwrap_or_default() {
            casts.push(format!("::text::{}", self.type_name(connection, inferred).await?));
        }
        let cast = |index| casts.get(index).map_or("::text", String::as_str);
        let (text, _) =
            sql.expand(&SYNTAX, |index, value| placeholder(index, value, cast(index)))?;
        let described = statement.columns().iter().filter(|_| is_query);
        let columns: Vec<(Column, bool)> =
            described.map(|c| types::result_column(c.name(), c.type_info())).collect();
        let text = match columns.iter().all(|(_, is_decodable)| *is_decodable) {
            true => text.into_owned(),
            false => with_text_results(&text, &columns),
        };
        Ok(Prepared {
            text,
            cells,
            columns: columns.into_iter().map(|(column, _)| column).collect(),
        })
    }

    /// Prepares the statement with its text parameters left for the server to infer.
    async fn describe(
        &self,
        connection: &mut PgConnection,
        sql: &Sql,
        key: &str,
    ) -> DbResult<PgStatement> {
        let known = self.untyped.lock().get(key).cloned();
        // A first try may fail, as on `:day IS NULL`, and must not take the transaction with it.
        let is_guarded = known.is_none() && in_transaction::<PgDriver>(connection);
        let mut untyped = known.unwrap_or_default();
        if is_guarded {
            execute::<PgDriver>(connection, sql_str("SAVEPOINT rowcall_prepare"), &[]).await?;
        }
        let statement = loop {
            let cast = |index| if untyped.contains(&index) { "::text" } else { "" };
            let (text, _) =
                sql.expand(&SYNTAX, |index, value| placeholder(index, value, cast(index)))?;
            match connection.prepare(sql_str(text)).await {
                Ok(statement) => break statement,
                Err(error)
                    if untyped_parameter(&error).is_some_and(|index| untyped.insert(index)) => {}
                Err(error) => return Err(db_error::<PgDriver>(error)),
            }
            if is_guarded {
                execute::<PgDriver>(connection, sql_str("ROLLBACK TO rowcall_prepare"), &[])
                    .await?;
            }
        };
        if is_guarded {
            execute::<PgDriver>(connection, sql_str("RELEASE rowcall_prepare"), &[]).await?;
        }
        let mut remembered = self.untyped.lock();
        if remembered.len() >= MOST_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(key.to_owned(), untyped);
        Ok(statement)
    }

    /// The name has no length or scale, so a cast to it never cuts or rounds.
    async fn type_name(
        &self,
        connection: &mut PgConnection,
        info: &PgTypeInfo,
    ) -> DbResult<String> {
        let oid = info.oid().map_or(0, |oid| oid.0);
        if let Some(name) = self.type_names.lock().get(&oid) {
            return Ok(name.clone());
        }
        let text = "SELECT format_type(coalesce(nullif(typbasetype, 0), oid), -1) FROM pg_type \
                    WHERE oid = $1::int8::oid";
        let rows =
            query::<PgDriver>(connection, sql_str(text), &[Cell::Int(oid.into())], &[]).await?;
        let name: String = rows.first().map_or(Ok("text".to_owned()), |row| row.get(0))?;
        self.type_names.lock().insert(oid, name.clone());
        Ok(name)
    }
}

/// The index of the parameter, if the error is that its type could not be determined.
fn untyped_parameter(error: &sqlx::Error) -> Option<usize> {
    let error =
        error.as_database_error().filter(|error| error.code().as_deref() == Some("42P18"))?;
    let digits = error.message().split('$').nth(1)?.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<usize>().ok()?.checked_sub(1)
}

/// Wraps a query so that the server spells out the columns that are not decoded here. Selecting
/// from it and nothing else keeps its order.
fn with_text_results(query: &str, columns: &[(Column, bool)]) -> String {
    let query = SYNTAX.trim_end(query);
    let names: Vec<String> = (0..columns.len()).map(|index| format!("c{index}")).collect();
    let cast = |(name, (_, is_decodable)): (&String, &(Column, bool))| {
        if *is_decodable { name.clone() } else { format!("{name}::text") }
    };
    let selected: Vec<String> = names.iter().zip(columns).map(cast).collect();
    format!(
        "WITH rowcall_result ({}) AS ({query}) SELECT {} FROM rowcall_result",
        names.join(", "),
        selected.join(", ")
    )
}
