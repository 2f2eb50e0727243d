//! SQL as a tasklet.

use std::collections::BTreeSet;

use anyhow::{Context as _, bail, ensure};
use rowcall_core::sql::{Sql, Syntax};
use rowcall_core::{Context, StepResult};

use super::statement::{Effect, Statement, split};
use crate::table::flavor::{Flavor, check_transactional, syntax};
use crate::table::query::bound;
use crate::table::{Scalar, Values};

/// What a script is checked against before its database is known.
const SYNTAXES: [Syntax; 4] = [
    Syntax { bracket_identifiers: true, ..Syntax::STANDARD },
    Syntax { postgres_strings: true, ..Syntax::STANDARD },
    Syntax { mysql_escapes: true, ..Syntax::STANDARD },
    Syntax { oracle_strings: true, ..Syntax::STANDARD },
];

/// Statements that run in the partition's transaction, so that they take effect exactly once.
///
/// What would escape that transaction is refused (R2): transaction control, session settings,
/// writes to a MyISAM table, and DDL among other statements where DDL commits by itself. There a
/// script of nothing but DDL runs outside the transaction, and may run twice after a crash.
#[derive(Clone, Debug)]
pub struct Script {
    texts: Vec<String>,
    values: Values,
}

impl Script {
    /// One statement, or several with `;` between them. Parameters are written `:name`.
    pub fn new(sql: impl Into<String>) -> Self {
        Self::of([sql])
    }

    /// Statements to run in this order.
    pub fn of(statements: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { texts: statements.into_iter().map(Into::into).collect(), values: Values::new() }
    }

    /// Gives `:name` its value. A name that no statement uses is ignored.
    pub fn bind(mut self, name: impl Into<String>, value: impl Into<Scalar>) -> Self {
        self.values.insert(name.into(), value.into());
        self
    }

    /// Binds each of these values.
    pub fn bind_all(mut self, values: Values) -> Self {
        self.values.extend(values);
        self
    }

    /// The names that every database would take for parameters.
    pub fn parameters(&self) -> BTreeSet<String> {
        self.parameters_by_syntax().reduce(|all, these| &all & &these).unwrap_or_default()
    }

    /// Whether any database would take `:name` for a parameter.
    pub fn mentions(&self, name: &str) -> bool {
        self.parameters_by_syntax().any(|names| names.contains(name))
    }

    /// Refuses, without a database, a script that [`run`](Self::run) would refuse on every one.
    pub fn check(&self) -> StepResult<()> {
        let verdicts = SYNTAXES.iter().map(|syntax| check(&self.statements(*syntax)));
        verdicts.reduce(|first, other| first.or_else(|why| other.or(Err(why)))).unwrap_or(Ok(()))
    }

    /// Runs the statements, and returns the number of rows that they matched.
    pub async fn run<P>(&self, cx: &Context<P>) -> StepResult<u64> {
        let cx = &cx.untyped();
        let statements = self.statements(syntax(cx));
        check(&statements)?;
        let defines = |statement: &&Statement| statement.effect() == Effect::Definition;
        let dialect = cx.database().dialect();
        let escapes =
            statements.iter().find(defines).filter(|_| !dialect.features().transactional_ddl);
        if let Some(ddl) = escapes {
            ensure!(
                statements.iter().all(|statement| defines(&statement)),
                "`{}` commits by itself on {}, so a crash could repeat the other statements of \
                 this step: give the DDL a step of its own",
                ddl.opening(),
                dialect.name()
            );
            return self.define(cx, &statements).await.map(|()| 0);
        }
        let mut matched = 0;
        for (at, statement) in statements.iter().enumerate() {
            if let Some(target) = statement.target().filter(|_| Flavor::of(cx) == Flavor::MySql) {
                cx.describe_table(&target).await?.as_ref().map_or(Ok(()), check_transactional)?;
            }
            let rows = placed(cx.execute(self.sql(cx, statement)?).await, &statements, at)?;
            // For DDL, SQLite repeats the count of the last write.
            matched += if defines(&statement) { 0 } else { rows };
        }
        cx.count_written(matched);
        Ok(matched)
    }

    async fn define(&self, cx: &Context, statements: &[Statement<'_>]) -> StepResult<()> {
        let mut session = cx.database().dialect().acquire().await?;
        for (at, statement) in statements.iter().enumerate() {
            let result = session.execute(&self.sql(cx, statement)?).await;
            let result = placed(result.map_err(Into::into), statements, at);
            if cx.attempt() > 1 {
                result.context("DDL commits by itself here, so an earlier try may have run it")?;
            } else {
                result?;
            }
        }
        Ok(())
    }

    fn sql(&self, cx: &Context, statement: &Statement<'_>) -> StepResult<Sql> {
        match statement.is_routine() {
            true => Ok(Sql::native(statement.text(), Vec::new())),
            false => bound(cx, &statement.text(), &self.values),
        }
    }

    fn statements(&self, syntax: Syntax) -> Vec<Statement<'_>> {
        self.texts.iter().flat_map(|text| split(text, syntax)).collect()
    }

    fn parameters_by_syntax(&self) -> impl Iterator<Item = BTreeSet<String>> {
        SYNTAXES.iter().map(|syntax| {
            let statements = self.statements(*syntax);
            statements.iter().flat_map(Statement::parameters).map(str::to_owned).collect()
        })
    }
}

/// Says which of several statements failed.
fn placed<T>(result: StepResult<T>, statements: &[Statement<'_>], at: usize) -> StepResult<T> {
    match statements.len() {
        1 => result,
        _ => result
            .with_context(|| format!("statement {} ({} ...)", at + 1, statements[at].opening())),
    }
}

fn check(statements: &[Statement<'_>]) -> StepResult<()> {
    ensure!(!statements.is_empty(), "there is no statement in the SQL");
    for statement in statements {
        match statement.effect() {
            Effect::Control => bail!(
                "`{}` controls the transaction, and the step already runs in one that commits with \
                 its checkpoint: take it out",
                statement.opening()
            ),
            Effect::Setting => bail!(
                "`{}` would outlast the step on a shared connection: put the setting in the \
                 database URL, or on PostgreSQL use `SET LOCAL`",
                statement.opening()
            ),
            Effect::None | Effect::Definition => {}
        }
    }
    Ok(())
}
