//! A statement with its values.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{Cell, DbError, DbResult, Syntax, Token, Value};

/// A statement and the values bound to it.
///
/// ```
/// # use rowcall_core::sql::Sql;
/// let sql = Sql::new("UPDATE payout SET paid = :day WHERE id = :id")
///     .bind("day", "2026-01-31")
///     .bind("id", 7);
/// ```
///
/// Text is taken as whatever type its place in the statement calls for, so `:day` above fills a
/// `DATE` column on every database.
#[derive(Debug, Clone)]
pub struct Sql {
    text: String,
    values: Values,
}

#[derive(Debug, Clone)]
enum Values {
    Named(BTreeMap<String, Value>),
    Positional(Vec<Value>),
}

impl Sql {
    /// A statement whose parameters are written `:name`.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Values::Named(BTreeMap::new()) }
    }

    /// A statement in the database's own placeholder style, sent exactly as it is.
    pub fn native(text: impl Into<String>, values: Vec<Value>) -> Self {
        Self { text: text.into(), values: Values::Positional(values) }
    }

    /// Gives `:name` its value. A name that the statement does not use is ignored.
    pub fn bind(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        match &mut self.values {
            Values::Named(values) => drop(values.insert(name.into(), value.into())),
            Values::Positional(values) => values.push(value.into()),
        }
        self
    }

    /// The text as it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it was made with [`Sql::native`].
    #[cfg(feature = "sqlx")]
    pub(crate) fn is_native(&self) -> bool {
        matches!(self.values, Values::Positional(_))
    }

    /// The text to send and its values in order. Each `:name` becomes what `placeholder` returns
    /// for its index and value, except that a NULL is written out, since it has no type to bind.
    pub fn expand(
        &self,
        syntax: &Syntax,
        mut placeholder: impl FnMut(usize, &Value) -> String,
    ) -> DbResult<(Cow<'_, str>, Vec<Cell<'_>>)> {
        let named = match &self.values {
            Values::Named(named) => named,
            Values::Positional(values) => {
                return Ok((Cow::from(&self.text), values.iter().map(Value::as_cell).collect()));
            }
        };
        let (mut text, mut cells) = (String::with_capacity(self.text.len()), Vec::new());
        for token in syntax.tokens(&self.text) {
            match token {
                Token::Parameter(name) => match named.get(&name[1..]) {
                    None => return Err(DbError::other(format!("no value is bound to {name}"))),
                    Some(Value::Null) => text.push_str("NULL"),
                    Some(value) => {
                        text.push_str(&placeholder(cells.len(), value));
                        cells.push(value.as_cell());
                    }
                },
                other => text.push_str(other.text()),
            }
        }
        Ok((Cow::from(text), cells))
    }
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}
