//! A node's time in the cluster under one id, and what it keeps from one id to the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::coordinator::Coordinator;
use super::{Health, Settings, heartbeat, scheduler};
use crate::job::Listener;
use crate::job::definition::Definition;
use crate::job::scope::Venue;
use crate::signal::{Hub, Signal};
use crate::state::NodeId;
use crate::store::contract::{Membership, NewNode};
use crate::store::marks::{Marks, Owner};
use crate::store::rows::ExecutionRow;
use crate::store::{Store, within};
use crate::{Database, Error, Result};

pub(super) type HeartbeatRunner =
    Box<dyn Fn(BoxFuture<'static, ()>) -> std::io::Result<()> + Send + Sync>;

pub(crate) struct Shared {
    pub(crate) database: Database,
    pub(super) settings: Settings,
    pub(crate) name: String,
    pub(super) jobs: Vec<Arc<Definition>>,
    pub(super) listeners: Arc<[Listener]>,
    pub(super) schedules: bool,
    pub(super) installation: u64,
    pub(crate) poll: Duration,
    pub(super) patience: Option<Duration>,
    pub(crate) hub: Arc<Hub>,
    pub(super) rng: Mutex<fastrand::Rng>,
    pub(super) heartbeat_runner: HeartbeatRunner,
    pub(super) draining: CancellationToken,
    /// The node was dropped.
    pub(super) dead: CancellationToken,
    pub(super) standing: Mutex<Standing>,
}

#[derive(Clone)]
pub(super) struct Standing {
    pub(super) id: NodeId,
    health: Arc<Health>,
}

impl Default for Standing {
    fn default() -> Self {
        Self { id: NodeId(0), health: Arc::default() }
    }
}

impl Shared {
    pub(super) fn standing(&self) -> Standing {
        self.standing.lock().clone()
    }

    pub(super) fn new_token(&self) -> i64 {
        self.rng.lock().i64(0..)
    }

    pub(super) fn is_healthy(&self) -> bool {
        !self.dead.is_cancelled() && self.standing().health.is_good()
    }

    pub(super) fn job(&self, key: &str) -> Option<&Arc<Definition>> {
        self.jobs.iter().find(|job| job.key == key)
    }

    /// The node's id, if it can lead an execution of this job.
    pub(crate) fn as_master_of(&self, job_key: &str) -> Option<NodeId> {
        let can = self.job(job_key).is_some() && !self.draining.is_cancelled() && self.is_healthy();
        can.then(|| self.standing().id)
    }
}

pub(super) struct Life {
    pub(super) node: Arc<Shared>,
    pub(super) id: NodeId,
    pub(super) health: Arc<Health>,
    pub(super) marks: Arc<Marks>,
    /// The node was removed, has left or was dropped.
    pub(super) over: CancellationToken,
    pub(super) running: AtomicU32,
    /// Some execution in the cluster is live.
    pub(super) cluster_is_busy: AtomicBool,
    /// It holds nothing any more, and is deleting its own row.
    pub(super) is_leaving: AtomicBool,
}

impl Life {
    /// Another try with the same token finds the row of one whose reply was lost.
    pub(super) async fn join(node: &Arc<Shared>, token: i64) -> Result<Arc<Self>> {
        let Settings { concurrency, unreachable_after, remove_after, .. } = node.settings;
        let row = NewNode {
            name: node.name.clone(),
            token,
            jobs: node.jobs.iter().map(|job| job.key.clone()).collect(),
            slots: concurrency as u32,
            unreachable_after,
            remove_after,
        };
        let id =
            within(node.patience, async { node.database.store().await?.join(&row).await }).await?;
        let life = Arc::new(Self {
            node: node.clone(),
            id,
            health: Arc::default(),
            marks: Marks::new(node.installation, id, node.patience),
            over: node.dead.child_token(),
            running: AtomicU32::new(0),
            cluster_is_busy: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
        });
        life.health.set(Some(Instant::now() + unreachable_after));
        *node.standing.lock() = Standing { id, health: life.health.clone() };
        (node.heartbeat_runner)(Box::pin(heartbeat::run(life.clone()).instrument(life.span())))
            .map_err(|error| Error::Refused(format!("the heartbeat could not start: {error}")))?;
        tracing::info!(node = id.0, name = node.name, "node joined");
        Ok(life)
    }

    /// Works until the node has drained, joining again whenever it finds itself removed (R6).
    pub(super) async fn live(mut self: Arc<Self>) -> Result<()> {
        let node = self.node.clone();
        // The heartbeat must not outlive the runtime that does the work.
        let _alive = node.dead.clone().drop_guard();
        loop {
            let work = async {
                let _schedules = scheduler::spawn_all(&self);
                Coordinator::new(self.clone()).run().await
            };
            tokio::select! {
                biased;
                () = self.over.cancelled() => self.health.set(None),
                drained = work.instrument(self.span()) => return drained,
            }
            let token = node.new_token();
            self = loop {
                if node.draining.is_cancelled() {
                    return Ok(());
                }
                match Self::join(&node, token).await {
                    Ok(life) => break life,
                    Err(error) => tracing::warn!(%error, "the node could not join again"),
                }
                tokio::time::sleep(node.settings.heartbeat).await;
            };
        }
    }

    fn span(&self) -> tracing::Span {
        tracing::info_span!(parent: None, "node", node = self.id.0)
    }

    pub(super) fn owner(&self) -> Owner {
        self.marks.owner(self.over.child_token())
    }

    pub(super) fn venue(&self, job: &Arc<Definition>, execution: ExecutionRow) -> Arc<Venue> {
        let (database, node_listeners) = (self.node.database.clone(), self.node.listeners.clone());
        let (job, done) = (job.clone(), vec![Default::default(); job.steps.len()]);
        Arc::new(Venue { database, node: self.id, node_listeners, job, execution, done })
    }

    /// Wakes this node, and the others unless it is the only one that is meant.
    pub(super) async fn signal(&self, store: &mut Store<'_>, signal: Signal) -> Result<()> {
        self.node.hub.deliver(&signal, Some(self.id));
        match signal {
            Signal::Work(nodes) if nodes.iter().all(|node| *node == self.id) => Ok(()),
            _ => store.signal(&signal).await,
        }
    }
}
