//! Where a fault strikes, and what it does.

use rowcall::sql::{DbErrorKind, Sql};
use tokio::sync::oneshot;

use super::Wire;

/// The moment at which one of the engine's statements takes effect: the statement itself, or the
/// commit of its transaction. It is known by pieces of its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Point {
    pub(crate) name: &'static str,
    start: &'static str,
    piece: &'static str,
}

impl Point {
    pub(crate) const PUBLISH: Self = Self::new("publish", "update jobs", "");
    pub(crate) const LAUNCH: Self = Self::new("launch", "insert into executions", "");
    pub(crate) const START: Self = Self::new("start", "update executions", "started_at =");
    pub(crate) const TAKEOVER: Self = Self::new("takeover", "update executions", "epoch + 1");
    pub(crate) const END: Self = Self::new("end", "update executions", "ended_at =");
    pub(crate) const SPLIT: Self = Self::new("split", "update steps", "split_at =");
    pub(crate) const STEP_END: Self = Self::new("step_end", "update steps", "completed_count =");
    pub(crate) const CLAIM: Self = Self::new("claim", "update partitions", "attempt + 1");
    pub(crate) const INTENT: Self = Self::new("intent", "update partitions", "+ 1, intent =");
    pub(crate) const CHUNK: Self = Self::new("chunk", "update partitions", "filter_count +");
    pub(crate) const ENDING: Self =
        Self::new("ending", "update partitions", "intent = null, output =");
    pub(crate) const RECOVERY: Self = Self::new("recovery", "update partitions", "drops + 1");
    pub(crate) const TICK: Self = Self::new("tick", "update schedules", "");
    pub(crate) const HEARTBEAT: Self = Self::new("heartbeat", "update nodes", "beats + 1");
    pub(crate) const SWEEP: Self = Self::new("sweep", "select", "remove_after_ms");
    pub(crate) const REMOVAL: Self = Self::new("removal", "delete from nodes", "");
    pub(crate) const SURVEY: Self = Self::new("survey", "select", "left join steps");

    const fn new(name: &'static str, start: &'static str, piece: &'static str) -> Self {
        Self { name, start, piece }
    }

    /// Whether it is at a statement that [`Wire::plain`] has spelled.
    pub(crate) fn is_at(self, statement: &str) -> bool {
        statement.starts_with(self.start) && statement.contains(self.piece)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The database refuses it, and the connection lives.
    Refuse(DbErrorKind),
    /// The connection breaks before it is sent.
    LoseRequest,
    /// It lands, and the connection breaks before the reply.
    LoseReply,
    /// The connection breaks, and it lands a while later.
    LandLate,
    /// The server drops the session, and the client never learns.
    DieInSilence,
    /// Nothing more gets through, and neither side learns.
    BlackHole,
    /// The whole node freezes before it is sent.
    FreezeBefore,
    /// It lands, and the whole node freezes before the reply.
    FreezeAfter,
}

impl Fault {
    fn strikes_after(self) -> bool {
        matches!(self, Self::LoseReply | Self::FreezeAfter)
    }
}

pub(super) struct Trap {
    point: Point,
    spared: u32,
    pub(super) fault: Fault,
    /// Dropped when the fault has run its course.
    _sprung: oneshot::Sender<()>,
}

/// Tells when a fault has struck.
#[must_use = "a scenario proves nothing unless its fault strikes"]
pub(crate) struct Sprung(oneshot::Receiver<()>);

impl Sprung {
    pub(crate) async fn wait(self) {
        let _ = self.0.await;
    }
}

impl Wire {
    /// Lets `fault` strike once, the `nth` time from now that `point` is reached, from 1.
    pub(crate) fn trap(&self, point: Point, nth: u32, fault: Fault) -> Sprung {
        let (_sprung, receiver) = oneshot::channel();
        self.0.traps.lock().push(Trap { point, spared: nth - 1, fault, _sprung });
        Sprung(receiver)
    }

    /// A statement in lower case, without quotes and without the tables' prefix.
    pub(crate) fn plain(&self, sql: &Sql) -> String {
        let text = sql.text().to_ascii_lowercase();
        text.replace(self.inner().syntax().identifier_quote, "")
            .replace(self.0.database.prefix(), "")
    }

    /// The trap that springs before or after these statements take effect, if any.
    pub(super) fn spring(&self, statements: &[String], after: bool) -> Option<Trap> {
        let mut traps = self.0.traps.lock();
        let index = traps.iter().position(|trap| {
            trap.fault.strikes_after() == after && statements.iter().any(|s| trap.point.is_at(s))
        })?;
        match traps[index].spared.checked_sub(1) {
            Some(spared) => traps[index].spared = spared,
            None => return Some(traps.remove(index)),
        }
        None
    }
}
