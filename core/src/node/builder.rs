//! Setting a node up and starting it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::life::{HeartbeatRunner, Life, Shared, Standing};
use super::{Node, Settings};
use crate::job::definition::Definition;
use crate::job::{Event, Job, Listener};
use crate::store::contract::Membership;
use crate::store::within;
use crate::{Database, Error, Result, limits};

const SLOW_MIGRATION: Duration = Duration::from_secs(60);

/// A node that is being set up.
#[must_use = "a node does nothing until it is started"]
pub struct NodeBuilder {
    database: Database,
    settings: Settings,
    name: String,
    jobs: Vec<Arc<Definition>>,
    listeners: Vec<Listener>,
    migrates: bool,
    schedules: bool,
    rng: fastrand::Rng,
    heartbeat_runner: HeartbeatRunner,
    pub(crate) dead: CancellationToken,
}

impl NodeBuilder {
    pub(super) fn new(database: Database) -> Self {
        let host = gethostname::gethostname();
        Self {
            database,
            settings: Settings::default(),
            name: format!("{}:{}", limits::cut(&host.to_string_lossy(), 200), std::process::id()),
            jobs: Vec::new(),
            listeners: Vec::new(),
            migrates: true,
            schedules: true,
            rng: fastrand::Rng::with_seed(std::hash::BuildHasher::hash_one(
                &std::hash::RandomState::new(),
                host,
            )),
            heartbeat_runner: Box::new(on_its_own_thread),
            dead: CancellationToken::new(),
        }
    }

    /// Lets the node run and lead this job.
    pub fn job<P>(mut self, job: &Job<P>) -> Self {
        self.jobs.push(job.definition.clone());
        self
    }

    /// Replaces all the settings.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// How many partitions it runs at once.
    pub fn concurrency(mut self, slots: usize) -> Self {
        self.settings.concurrency = slots;
        self
    }

    /// What operators know it by. The default is the host's name and the process id.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Whether it creates missing tables at start, as it does by default, or only checks them.
    pub fn migrate(self, migrates: bool) -> Self {
        Self { migrates, ..self }
    }

    /// Whether it launches its jobs' schedules, as it does by default.
    pub fn schedules(self, schedules: bool) -> Self {
        Self { schedules, ..self }
    }

    /// Calls `listener` for each [`Event`] on this node, of any job. It must not block.
    pub fn listen(mut self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// For a simulation: takes all randomness from `seed`, and runs the heartbeat as a task of the
    /// current runtime, whose clock may be paused. No two live nodes may share a seed.
    #[doc(hidden)]
    pub fn simulated(self, seed: u64) -> Self {
        let heartbeat_runner: HeartbeatRunner = Box::new(|heartbeat| {
            tokio::spawn(heartbeat);
            Ok(())
        });
        Self { rng: fastrand::Rng::with_seed(seed), heartbeat_runner, ..self }
    }

    /// Checks the settings and the tables, publishes the jobs, and joins the cluster.
    pub async fn start(self) -> Result<Node> {
        self.check()?;
        let features = self.database.dialect().features();
        let patience = self.settings.patience_on(features);
        // A connection that goes silent now, as in a failover, must not keep the node from ever starting.
        let time_for_ddl = patience.map(|patience| patience.max(SLOW_MIGRATION));
        match self.migrates {
            true => within(time_for_ddl, self.database.migrate()).await?,
            false => within(patience, self.database.check_schema()).await?,
        }
        let installation = within(patience, self.publish()).await?;

        let shared = Arc::new(Shared {
            poll: self.settings.poll_on(features),
            patience,
            installation,
            database: self.database,
            settings: self.settings,
            name: self.name,
            jobs: self.jobs,
            listeners: self.listeners.into(),
            schedules: self.schedules,
            hub: Arc::default(),
            rng: Mutex::new(self.rng),
            heartbeat_runner: self.heartbeat_runner,
            draining: self.dead.child_token(),
            dead: self.dead,
            standing: Mutex::new(Standing::default()),
        });
        let life = Life::join(&shared, shared.new_token()).await?;
        let task = AbortOnDropHandle::new(tokio::spawn(life.live()));
        Ok(Node { shared, task })
    }

    /// Publishes the jobs, and returns the installation's number.
    async fn publish(&self) -> Result<u64> {
        let mut store = self.database.store().await?;
        for job in &self.jobs {
            store.publish(&job.manifest).await?;
        }
        store.installation().await
    }

    fn check(&self) -> Result<()> {
        self.settings.check()?;
        limits::check_name("the node name", &self.name)?;
        for (index, job) in self.jobs.iter().enumerate() {
            let (name, version) = (&job.manifest.name, &job.manifest.version);
            let is_twin = |other: &Arc<Definition>| {
                other.manifest.name == *name && other.manifest.version == *version
            };
            if self.jobs[..index].iter().any(is_twin) {
                return Err(Error::Invalid(format!(
                    "job {name}, version {version}, is given twice"
                )));
            }
        }
        Ok(())
    }
}

/// User code that blocks the application's runtime cannot stop this one (R6).
fn on_its_own_thread(heartbeat: BoxFuture<'static, ()>) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let thread = std::thread::Builder::new().name("rowcall-heartbeat".to_owned());
    thread.spawn(move || runtime.block_on(heartbeat)).map(drop)
}
