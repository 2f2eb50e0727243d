//! One connection to a database.

use std::any::Any;
use std::fmt;

use async_trait::async_trait;

use super::{Cell, DbResult, Load, Rows, Sql, Table};
use crate::state::NodeId;

/// Whether a transaction may write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Writes are refused.
    Read,
    /// Writes are allowed.
    Write,
}

/// How to open a transaction.
#[derive(Debug, Clone, Copy)]
pub struct Begin {
    /// Whether it may write.
    pub access: Access,
    /// What other nodes can find it by until it ends. A client that is no node has none.
    pub mark: Option<Mark>,
}

/// Says whose transaction a session holds, so that it can be ended when its node is gone (R15).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    /// Tells this set of tables from others on the same server.
    pub installation: u64,
    /// The node.
    pub node: NodeId,
    /// Tells the node's transactions apart.
    pub serial: u32,
}

impl Mark {
    /// What the text of every mark of an installation starts with.
    pub fn prefix(installation: u64) -> String {
        format!("rowcall:{installation:016x}:")
    }

    /// Reads a mark of the given installation from its text.
    pub fn parse(installation: u64, text: &str) -> Option<Self> {
        let (node, serial) = text.strip_prefix(&Self::prefix(installation))?.split_once(':')?;
        Some(Self { installation, node: NodeId(node.parse().ok()?), serial: serial.parse().ok()? })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}:{}", Self::prefix(self.installation), self.node, self.serial)
    }
}

/// What to do with the engine's savepoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Savepoint {
    /// Set it.
    Set,
    /// Undo what came after it. It stays set.
    Undo,
    /// Forget it.
    Release,
}

impl Savepoint {
    /// The statement in standard SQL.
    pub fn sql(self) -> Sql {
        let text = match self {
            Self::Set => "SAVEPOINT rowcall_point",
            Self::Undo => "ROLLBACK TO SAVEPOINT rowcall_point",
            Self::Release => "RELEASE SAVEPOINT rowcall_point",
        };
        Sql::native(text, Vec::new())
    }
}

/// Takes the values of a result one by one, row after row, each with the number of its column.
pub type Visitor<'a> = dyn FnMut(usize, Cell<'_>) + Send + 'a;

/// One connection. Outside a transaction each statement commits by itself.
///
/// Any call may be cancelled. A session that is dropped in a transaction, in the middle of a call
/// or after a connection error must close its connection, never return it to a pool.
#[async_trait]
pub trait Session: Send {
    /// Runs a statement, and returns the number of rows that it matched.
    async fn execute(&mut self, sql: &Sql) -> DbResult<u64>;

    /// Runs a query.
    async fn query(&mut self, sql: &Sql) -> DbResult<Rows>;

    /// Runs a query, and hands its values over as they arrive. A dialect that can should hold no
    /// more than a few rows meanwhile.
    async fn scan(&mut self, sql: &Sql, visit: &mut Visitor<'_>) -> DbResult<()> {
        self.query(sql).await?.rows.iter().for_each(|row| row.visit(visit));
        Ok(())
    }

    /// Opens a transaction.
    async fn begin(&mut self, begin: Begin) -> DbResult<()>;

    /// Fails if the database has rolled the transaction back and carried on without it, after an
    /// error that user code swallowed. The engine asks before it writes a checkpoint.
    async fn check_transaction(&mut self) -> DbResult<()> {
        Ok(())
    }

    /// Commits the transaction.
    async fn commit(&mut self) -> DbResult<()>;

    /// Rolls the transaction back.
    async fn rollback(&mut self) -> DbResult<()>;

    /// Sets, returns to or forgets a savepoint.
    async fn savepoint(&mut self, action: Savepoint) -> DbResult<()> {
        self.execute(&action.sql()).await.map(drop)
    }

    /// Describes the table that `name` would mean in a statement, if there is one.
    async fn describe_table(&mut self, name: &str) -> DbResult<Option<Table>>;

    /// Writes rows in the open transaction, on the fastest path.
    async fn load(&mut self, load: Load<'_>) -> DbResult<()>;

    /// The driver's own connection: the dialect's [`Native::Connection`](super::Native).
    fn native(&mut self) -> Option<&mut dyn Any>;

    /// Waits for what [`Dialect::signal`](super::Dialect::signal) sends. Cancelling it is harmless.
    async fn next_signal(&mut self) -> DbResult<String> {
        std::future::pending().await
    }
}
