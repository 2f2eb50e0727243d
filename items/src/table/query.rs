//! SQL with named values, in a form that can be wrapped in more SQL.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use rowcall_core::sql::{FromValue, Rows, Sql, Syntax, Token, Value, Visitor};
use rowcall_core::{Context, StepResult};
use serde::Serialize;

use super::Scalar;
use super::flavor::{Flavor, find_column, syntax};
use super::write::as_float;

/// Values by name: a row of a query, or what is bound to one.
pub type Values = BTreeMap<String, Scalar>;

/// A query with the values of its `:name` parameters. They are bound, never pasted.
///
/// ```
/// # use rowcall_items::table::Query;
/// let due = Query::new("SELECT id, cents FROM payout WHERE day = :day").bind("day", "2026-01-31");
/// ```
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) text: String,
    pub(crate) values: Values,
}

impl Query {
    /// A query whose parameters are written `:name`.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Values::new() }
    }

    /// Gives `:name` its value. A name that the query does not use is ignored.
    pub fn bind(mut self, name: impl Into<String>, value: impl Into<Scalar>) -> Self {
        self.values.insert(name.into(), value.into());
        self
    }

    /// Binds each of these values.
    pub fn bind_all(mut self, values: Values) -> Self {
        self.values.extend(values);
        self
    }

    /// The named columns of the query's only row.
    pub async fn row(&self, cx: &Context, columns: &[String]) -> StepResult<Values> {
        let mut rows = named(&self.first(cx, 2).await?, columns)?;
        ensure!(rows.len() < 2, "the query must return one row, and returned several");
        rows.pop()
            .ok_or_else(|| anyhow::anyhow!("the query must return one row, and returned none"))
    }

    /// Whether a condition such as `:breaks > 0` holds. A whole query holds unless it returns no
    /// row, or one row that starts with NULL, 0 or false.
    pub async fn holds(&self, cx: &Context) -> StepResult<bool> {
        let body = syntax(cx).trim_end(&self.text);
        let first = syntax(cx).tokens(&body).find(|token| !matches!(token, Token::Space(_)));
        let starts_with = |word| first.is_some_and(|token| token.text().eq_ignore_ascii_case(word));
        if !starts_with("SELECT") && !starts_with("WITH") {
            let from = if Flavor::of(cx) == Flavor::Oracle { " FROM DUAL" } else { "" };
            let select = format!("SELECT CASE WHEN {body} THEN 1 ELSE 0 END{from}");
            return Ok(self.fetch(cx, &select).await?.scalar()?);
        }
        let rows = self.first(cx, 2).await?;
        let [row] = &rows.rows[..] else { return Ok(!rows.rows.is_empty()) };
        Ok(match row.0.first().unwrap_or(&Value::Null) {
            Value::Null => false,
            Value::Float(number) => *number != 0.0,
            Value::Text(text) => text.parse() != Ok(0.0),
            other => bool::from_value(other).unwrap_or(true),
        })
    }

    /// The query as it can stand after `FROM`, under the name `q`.
    pub(crate) fn as_table(&self, syntax: &Syntax) -> String {
        format!("({}) q", syntax.trim_end(&self.text))
    }

    /// Runs other SQL with this query's values.
    pub(crate) async fn fetch(&self, cx: &Context, text: &str) -> StepResult<Rows> {
        cx.query(bound(cx, text, &self.values)?).await
    }

    /// The same, with the values handed over as they arrive.
    pub(crate) async fn scan(
        &self,
        cx: &Context,
        text: &str,
        visit: &mut Visitor<'_>,
    ) -> StepResult<()> {
        cx.scan(bound(cx, text, &self.values)?, visit).await
    }

    /// No more than `limit` rows. With 0 it tells just the columns.
    pub(crate) async fn first(&self, cx: &Context, limit: usize) -> StepResult<Rows> {
        let syntax = syntax(cx);
        let end = if limit == 0 { "WHERE 1 = 0".to_owned() } else { syntax.limit(limit) };
        self.fetch(cx, &format!("SELECT * FROM {} {end}", self.as_table(&syntax))).await
    }
}

impl From<&str> for Query {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Query {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// The fields of a struct or a map, such as a job's parameters or a partition's input, to bind.
pub fn values_of(fields: &impl Serialize) -> StepResult<Values> {
    match serde_json::to_value(fields)? {
        serde_json::Value::Null => Ok(Values::new()),
        serde_json::Value::Object(fields) => {
            Ok(fields.into_iter().map(|(name, json)| (name, Scalar::from_json(json))).collect())
        }
        _ => bail!("only the fields of a struct or a map have names to bind"),
    }
}

/// A decimal is cast, since a database would take its text for a float or an integer.
pub(crate) fn bound(cx: &Context, text: &str, values: &Values) -> StepResult<Sql> {
    let (mut cast, mut used) = (String::with_capacity(text.len()), Vec::new());
    for token in syntax(cx).tokens(text) {
        let value = match token {
            Token::Parameter(name) => values.get_key_value(&name[1..]),
            _ => None,
        };
        used.extend(value);
        match value {
            // It has no decimals, and would divide a whole one as an integer.
            Some((name, Scalar::Decimal { decimal })) if Flavor::of(cx) == Flavor::Sqlite => {
                ensure!(
                    as_float(decimal).is_some(),
                    ":{name} is {decimal}, which SQLite would change, since it keeps decimals as \
                     floats: use whole cents in an integer"
                );
                cast.push_str(&format!("CAST(:{name} AS REAL)"));
            }
            Some((name, Scalar::Decimal { decimal })) => {
                let digits = decimal.bytes().filter(u8::is_ascii_digit).count();
                let scale = decimal.split_once('.').map_or(0, |(_, fraction)| fraction.len());
                let digits = digits
                    - usize::from(scale > 0 && decimal.trim_start_matches('-').starts_with("0."));
                cast.push_str(&format!("CAST(:{name} AS DECIMAL({digits}, {scale}))"));
            }
            _ => cast.push_str(token.text()),
        }
    }
    Ok(used.into_iter().fold(Sql::new(cast), |sql, (name, value)| sql.bind(name, value.to_value())))
}

/// Each row as the values of the wanted columns, under the names by which they were asked for.
pub(crate) fn named(rows: &Rows, wanted: &[String]) -> StepResult<Vec<Values>> {
    let find = |name: &String| find_column(&rows.columns, name, "the query");
    let places = wanted.iter().map(find).collect::<StepResult<Vec<_>>>()?;
    let pick = |row: &[Value]| {
        let values = places.iter().map(|&at| Scalar::of(&row[at], rows.columns[at].kind));
        wanted.iter().cloned().zip(values).collect()
    };
    Ok(rows.rows.iter().map(|row| pick(&row.0)).collect())
}
