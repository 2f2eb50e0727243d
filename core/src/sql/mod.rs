//! The boundary between the engine and a database: values, statements, and the two traits that a
//! dialect implements.

mod dialect;
mod error;
mod session;
#[cfg(feature = "sqlx")]
pub mod sqlx;
mod statement;
mod syntax;
mod table;
mod value;

pub use dialect::{Dialect, Features, MarkedSession, Native, Pick, Purpose, render};
pub use error::{DbError, DbErrorKind, DbResult};
pub use sea_query;
pub use session::{Access, Begin, Mark, Savepoint, Session, Visitor};
pub use statement::Sql;
pub use syntax::{Syntax, Token};
pub use table::{Column, ColumnKind, Load, Table};
pub use value::{Cell, FromValue, Row, Rows, Value};
