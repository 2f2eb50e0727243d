//! A node's record of its own transactions, by which a sweep finds the ones to end (R15) and the
//! ones whose connection has died in silence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::sql::Mark;
use crate::state::NodeId;

/// A transaction that has just ended is missing from one listing. A dead one is missing from all.
const MISSES_OF_A_DEAD_SESSION: u32 = 3;

pub(crate) struct Marks {
    pub(crate) installation: u64,
    node: NodeId,
    /// How long a lone statement may take, on a database that is reached over a network.
    patience: Option<Duration>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    last_serial: u32,
    open: BTreeMap<u32, Open>,
    abandoned: BTreeSet<u32>,
}

struct Open {
    lost: CancellationToken,
    /// It was open at the last sweep. Most end sooner, and need no looking for.
    is_old: bool,
    misses: u32,
}

/// What a sweep knew before it listed the sessions.
pub(crate) struct Snapshot {
    open: Vec<u32>,
    abandoned: BTreeSet<u32>,
}

impl Snapshot {
    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.abandoned.is_empty()
    }

    pub(crate) fn has_abandoned(&self, serial: u32) -> bool {
        self.abandoned.contains(&serial)
    }
}

impl Marks {
    pub(crate) fn new(installation: u64, node: NodeId, patience: Option<Duration>) -> Arc<Self> {
        Arc::new(Self { installation, node, patience, ledger: Mutex::default() })
    }

    /// For a task that is to be dropped when `lost` is cancelled.
    pub(crate) fn owner(self: &Arc<Self>, lost: CancellationToken) -> Owner {
        Owner { marks: self.clone(), lost }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let mut ledger = self.ledger.lock();
        let age = |(serial, open): (&u32, &mut Open)| {
            std::mem::replace(&mut open.is_old, true).then_some(*serial)
        };
        Snapshot {
            open: ledger.open.iter_mut().filter_map(age).collect(),
            abandoned: ledger.abandoned.clone(),
        }
    }

    /// Compares with the serials that the server has listed, and cancels the task of a transaction
    /// that the server does not know. `None` on a database that lists nothing.
    pub(crate) fn reconcile(&self, before: Snapshot, listed: Option<&BTreeSet<u32>>) {
        let mut ledger = self.ledger.lock();
        let is_listed = |serial| listed.is_some_and(|listed| listed.contains(&serial));
        ledger.abandoned.retain(|serial| !before.has_abandoned(*serial) || is_listed(*serial));
        for serial in before.open.into_iter().filter(|_| listed.is_some()) {
            if let Some(open) = ledger.open.get_mut(&serial) {
                open.misses = if is_listed(serial) { 0 } else { open.misses + 1 };
                if open.misses >= MISSES_OF_A_DEAD_SESSION {
                    open.lost.cancel();
                }
            }
        }
    }
}

/// One task of a node, as the owner of transactions.
#[derive(Clone)]
pub(crate) struct Owner {
    marks: Arc<Marks>,
    pub(crate) lost: CancellationToken,
}

impl Owner {
    pub(super) fn patience(&self) -> Option<Duration> {
        self.marks.patience
    }

    pub(super) fn issue(&self) -> Ticket {
        self.ticket(Some(self.lost.clone()))
    }

    pub(super) fn issue_for_session(&self) -> Ticket {
        self.ticket(None)
    }

    fn ticket(&self, lost: Option<CancellationToken>) -> Ticket {
        let mut ledger = self.marks.ledger.lock();
        ledger.last_serial = ledger.last_serial.wrapping_add(1);
        Ticket { marks: self.marks.clone(), serial: ledger.last_serial, lost, closed: false }
    }
}

/// One mark. Dropped without [`close`](Self::close), its session counts as abandoned.
pub(super) struct Ticket {
    marks: Arc<Marks>,
    serial: u32,
    lost: Option<CancellationToken>,
    closed: bool,
}

impl Ticket {
    pub(super) fn mark(&self) -> Mark {
        Mark { installation: self.marks.installation, node: self.marks.node, serial: self.serial }
    }

    /// From now on the server should list it.
    pub(super) fn opened(&self) {
        if let Some(lost) = self.lost.clone() {
            self.marks
                .ledger
                .lock()
                .open
                .insert(self.serial, Open { lost, is_old: false, misses: 0 });
        }
    }

    pub(super) fn close(mut self) {
        self.closed = true;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut ledger = self.marks.ledger.lock();
        ledger.open.remove(&self.serial);
        if !self.closed {
            ledger.abandoned.insert(self.serial);
        }
    }
}
