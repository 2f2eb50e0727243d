//! A host, and the `rowcall worker` processes that follow one another on it.

use std::fs;
use std::time::Duration;

use anyhow::Result;

use crate::cluster::{Cluster, REMOVE_AFTER, until};
use crate::docker::Host;

pub struct Worker {
    pub host: Host,
    pub index: usize,
    starts: u32,
    /// The version of the job that its process has.
    pub version: u32,
}

impl Worker {
    pub fn new(host: Host, index: usize) -> Self {
        Self { host, index, starts: 0, version: 0 }
    }

    /// The name of its present process, and of that process's log.
    pub fn name(&self) -> String {
        format!("w{}.{}", self.index, self.starts)
    }

    /// Starts processes, as a supervisor would, until one has joined the cluster.
    pub async fn start(&mut self, cluster: &Cluster) -> Result<()> {
        // One tenth of the default thresholds.
        let (remove, unreachable, beat) = (REMOVE_AFTER, REMOVE_AFTER / 3, REMOVE_AFTER / 10);
        until("a worker to start", async || {
            (self.starts, self.version) = (self.starts + 1, cluster.version.get());
            let (name, version, url) = (self.name(), self.version, &cluster.worker_url);
            let start = format!(
                "start {name} --db '{url}' --concurrency 4 --heartbeat {beat:?} \
                 --unreachable-after {unreachable:?} --remove-after {remove:?} worker v{version}.toml \
                 --listen 9100"
            );
            self.host.run(&start).await?;
            until("a worker to join or exit", async || {
                Ok(cluster.is_dead(&name)? || fs::read_to_string(cluster.log_of(&name))?.contains("node joined"))
            })
            .await?;
            let failed = cluster.is_dead(&name)?;
            if failed {
                cluster.journal.silenced(&name);
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            Ok(!failed)
        })
        .await
    }

    pub async fn signal(&self, signal: &str) -> Result<()> {
        self.host.run(&format!("signal {signal}")).await.map(drop)
    }

    /// Ends the process with a signal, and starts the next.
    pub async fn restart(&mut self, cluster: &Cluster, signal: &str) -> Result<()> {
        let name = self.name();
        cluster.journal.silenced(&name);
        self.signal(signal).await?;
        until(&format!("{name} to exit on SIG{signal}"), async || cluster.is_dead(&name)).await?;
        self.start(cluster).await
    }
}
