//! Small pieces that the statements are built from.

use sea_query::{Expr, ExprTrait, Query, SelectStatement, UpdateStatement};

use super::Store;
use crate::state::{PartitionStatus, Status, StepId};

pub(crate) fn col(name: &'static str) -> Expr {
    Expr::col(name)
}

/// Statuses are written into the text, so that the planner can use a partial index.
pub(crate) fn literal(status: impl Status) -> Expr {
    Expr::Constant(status.as_str().into())
}

pub(crate) fn number(value: i64) -> Expr {
    Expr::Constant(value.into())
}

pub(crate) fn is(status: impl Status) -> Expr {
    col("status").eq(literal(status))
}

pub(crate) fn among<S: Status>(statuses: impl IntoIterator<Item = S>) -> Expr {
    col("status").is_in(statuses.into_iter().map(literal))
}

/// The guard of a transition, from the table of legal ones.
pub(crate) fn may_become(status: impl Status) -> Expr {
    among(status.sources())
}

/// Raises a counter.
pub(crate) fn raise(column: &'static str) -> (&'static str, Expr) {
    (column, col(column).add(number(1)))
}

/// NULL is written out, since a bound one would need a type.
pub(crate) fn nullable(value: Option<impl Into<sea_query::Value>>) -> Expr {
    value.map_or_else(Expr::null, Expr::val)
}

/// Every partition of a step, through the primary key.
pub(crate) fn partitions_of(step: StepId) -> Expr {
    let (first, last) = step.partition_bounds();
    col("id").between(first, last)
}

/// The partitions of a step that have a live status, through their index.
pub(crate) fn live_partitions(step: StepId, statuses: Expr) -> Expr {
    col("step_id").eq(step).and(statuses)
}

/// A partition whose work may or may not have happened (R13).
pub(crate) fn is_in_doubt() -> Expr {
    is(PartitionStatus::Failed).and(col("intent").is_not_null())
}

/// 1 or 0, since not every database can select a condition.
pub(crate) fn flag(condition: Expr) -> Expr {
    Expr::case(condition, number(1)).finally(number(0)).into()
}

impl Store<'_> {
    /// A column with its table's name.
    pub(crate) fn column_of(&self, table: &str, column: &'static str) -> Expr {
        Expr::col((self.table(table), column))
    }

    pub(crate) fn select_one(&self, table: &str, filter: Expr) -> SelectStatement {
        Query::select().expr(number(1)).from(self.table(table)).and_where(filter).take()
    }

    pub(crate) fn exists(&self, table: &str, filter: Expr) -> Expr {
        Expr::exists(self.select_one(table, filter))
    }

    /// Whether any partition matches a filter on its step and its live status.
    pub(crate) fn has_live(&self, filter: Expr) -> Expr {
        let select = self.select_one("partitions", filter);
        self.database.dialect().exists_in_index(select, &["step_id", "status", "node_id", "seq"])
    }

    /// Whether the node that an outer column names is in the cluster.
    pub(crate) fn node_exists(&self, table: &str, column: &'static str) -> Expr {
        self.exists("nodes", self.column_of("nodes", "id").eq(self.column_of(table, column)))
    }

    /// Starts an update of the rows that match.
    pub(crate) fn updating(&self, table: &str, filter: Expr) -> UpdateStatement {
        Query::update().table(self.table(table)).and_where(filter).take()
    }

    /// Starts an update that moves the rows that match to `status`, where that is legal.
    pub(crate) fn moving(&self, table: &str, filter: Expr, status: impl Status) -> UpdateStatement {
        self.updating(table, filter.and(may_become(status))).value("status", literal(status)).take()
    }

    pub(crate) async fn any(&mut self, table: &str, filter: Expr) -> crate::Result<bool> {
        Ok(!self.rows(self.select_one(table, filter).limit(1).take()).await?.rows.is_empty())
    }

    pub(crate) async fn count(&mut self, table: &str, filter: Expr) -> crate::Result<u64> {
        let count = Expr::cust("COUNT(*)");
        let select = Query::select().expr(count).from(self.table(table)).and_where(filter).take();
        Ok(self.rows(select).await?.scalar()?)
    }
}
