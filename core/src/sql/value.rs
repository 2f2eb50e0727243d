//! Values and rows, the same on every database.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Column, DbError, DbResult, Visitor};

/// A value read from, or bound to, a statement.
///
/// Exact decimals, dates, times, UUIDs and JSON travel as [`Text`](Self::Text), in the spelling
/// that their [`ColumnKind`](super::ColumnKind) states, so nothing passes through a float.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// A borrowed [`Value`], for bulk loads that copy nothing.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Value {
    /// Borrows the value.
    pub fn as_cell(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Bool(value) => Cell::Bool(*value),
            Self::Int(value) => Cell::Int(*value),
            Self::Float(value) => Cell::Float(*value),
            Self::Text(value) => Cell::Text(value),
            Self::Bytes(value) => Cell::Bytes(value),
        }
    }
}

macro_rules! into_value {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

into_value!(bool => Bool, i16 => Int, i32 => Int, u32 => Int, i64 => Int, f64 => Float);
into_value!(String => Text, &String => Text, &str => Text, Vec<u8> => Bytes, &[u8] => Bytes);

impl From<f32> for Cell<'_> {
    /// Through its digits, so that 0.1 does not become 0.10000000149.
    fn from(value: f32) -> Self {
        Self::Float(value.to_string().parse().unwrap_or(value.into()))
    }
}

impl From<f32> for Value {
    fn from(value: f32) -> Self {
        Cell::from(value).into()
    }
}

impl From<Cell<'_>> for Value {
    fn from(cell: Cell<'_>) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Bool(value) => value.into(),
            Cell::Int(value) => value.into(),
            Cell::Float(value) => value.into(),
            Cell::Text(value) => value.into(),
            Cell::Bytes(value) => value.into(),
        }
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A Rust type that a [`Value`] converts to without loss.
pub trait FromValue: Sized {
    /// The converted value, or `None` if it does not fit.
    fn from_value(value: &Value) -> Option<Self>;
}

macro_rules! integer_from_value {
    ($($integer:ty),*) => {$(
        impl FromValue for $integer {
            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    Value::Int(number) => Self::try_from(*number).ok(),
                    // Sums are decimals on most databases, and so is every number on Oracle.
                    Value::Text(text) => text.parse().ok(),
                    _ => None,
                }
            }
        }
    )*};
}

integer_from_value!(i32, i64, u32, u64, usize);

impl FromValue for bool {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Bool(flag) => Some(*flag),
            other => i64::from_value(other).map(|number| number != 0),
        }
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Text(text) => Some(text.clone()),
            Value::Int(number) => Some(number.to_string()),
            // MySQL reports text with a binary collation as bytes.
            Value::Bytes(bytes) => String::from_utf8(bytes.clone()).ok(),
            _ => None,
        }
    }
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Option<Self> {
        Some(value.clone())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            other => T::from_value(other).map(Some),
        }
    }
}

/// One row of a result.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// Hands each value to `visit`.
    pub fn visit(&self, visit: &mut Visitor<'_>) {
        self.0.iter().enumerate().for_each(|(column, value)| visit(column, value.as_cell()));
    }
    /// The value in the given column, counted from 0.
    pub fn get<T: FromValue>(&self, index: usize) -> DbResult<T> {
        let value = self.0.get(index);
        value.and_then(T::from_value).ok_or_else(|| {
            let wanted = std::any::type_name::<T>();
            DbError::other(format!("column {index} holds {value:?}, which is not {wanted}"))
        })
    }
}

/// The result of a query.
#[derive(Debug, Clone, Default)]
pub struct Rows {
    /// The names and kinds of the columns. Given for [`Sql::new`](super::Sql::new) queries, with
    /// or without rows.
    pub columns: Arc<[Column]>,
    /// The rows, in order.
    pub rows: Vec<Row>,
}

impl Rows {
    /// The first column of the first row.
    pub fn scalar<T: FromValue>(&self) -> DbResult<T> {
        self.rows.first().ok_or_else(|| DbError::other("the query returned no row"))?.get(0)
    }

    /// The first column of every row.
    pub fn scalars<T: FromValue>(&self) -> DbResult<Vec<T>> {
        self.rows.iter().map(|row| row.get(0)).collect()
    }
}
