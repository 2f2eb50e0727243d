//! `rowcall worker`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use clap::Args;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use rowcall::Node;

use super::listen::Address;
use crate::exit::wrong_call;
use crate::jobfile::{self, JobFile};
use crate::options::{Options, duration};
use crate::signals::Signals;

/// A drain that takes longer than this says what it is doing.
pub(super) const QUICK_DRAIN: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(crate) struct Worker {
    /// Job files, or folders that hold them as *.toml
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Serve /metrics and /health on this address, such as 127.0.0.1:9100
    #[arg(long, value_name = "ADDR", env = "ROWCALL_LISTEN")]
    listen: Option<Address>,
    /// Keep purging executions that ended longer ago than this, such as 30d
    #[arg(long, value_name = "AGE", env = "ROWCALL_PURGE_OLDER_THAN", value_parser = duration)]
    purge_older_than: Option<Duration>,
}

impl Worker {
    pub(super) async fn run(self, options: &Options, signals: &Signals) -> Result<()> {
        let files = load_all(&self.paths)?;
        let mut served = None;
        if let Some(address) = &self.listen {
            served = Some((address.bind().await?, PrometheusBuilder::new().install_recorder()?));
        }
        let mut node = options.node().await?;
        for file in &files {
            let (job, version) = (&file.job.manifest().name, &file.job.manifest().version);
            tracing::info!(job, version, file = ?file.path, "job loaded");
            node = node.job(&file.job);
        }
        signals.listen()?;
        let node = node.start().await?;
        if let Some((listener, metrics)) = served {
            tracing::info!("serving /metrics and /health at http://{}", listener.local_addr()?);
            tokio::spawn(axum::serve(listener, probes(&node, metrics)).into_future());
        }
        let client = node.client();
        match self.purge_older_than {
            Some(age) => drop(signals.first.run_until_cancelled(client.keep_purging(age)).await),
            None => signals.first.cancelled().await,
        }
        drain(node).await;
        Ok(())
    }
}

/// Leaves the cluster. If the database is out of reach, the others remove the node in their time.
pub(super) async fn drain(node: Node) {
    let mut draining = std::pin::pin!(node.drain());
    let drained = match tokio::time::timeout(QUICK_DRAIN, &mut draining).await {
        Ok(drained) => drained,
        Err(_) => {
            tracing::warn!("finishing the work in hand; a second Ctrl-C or SIGTERM exits at once");
            draining.await
        }
    };
    if let Err(error) = drained {
        tracing::warn!(%error, "the node could not leave the cluster, and will be removed from it");
    }
}

fn probes(node: &Node, metrics: PrometheusHandle) -> Router {
    let is_healthy = node.health_check();
    let health = {
        let is_healthy = is_healthy.clone();
        async move || match is_healthy() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "heartbeats are failing\n"),
        }
    };
    let scrape = async move || {
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        metrics::gauge!("rowcall_tasks").set(tasks as f64);
        metrics::gauge!("rowcall_healthy").set(u8::from(is_healthy()));
        ([("content-type", "text/plain; version=0.0.4")], metrics.render())
    };
    Router::new().route("/health", get(health)).route("/metrics", get(scrape))
}

/// With two definitions of one job, nothing would say which of them `launch` means.
fn load_all(paths: &[PathBuf]) -> Result<Vec<JobFile>> {
    let mut files = BTreeMap::<String, JobFile>::new();
    for given in paths {
        for path in if given.is_dir() { job_files_in(given)? } else { vec![given.clone()] } {
            let file = jobfile::load(&path)?;
            let manifest = file.job.manifest().clone();
            let twin = files.insert(manifest.name.clone(), file);
            if let Some(twin) = twin.filter(|twin| *twin.job.manifest() != manifest) {
                return Err(wrong_call(format!(
                    "{} and {} both define job {}; remove one, or give it another name",
                    twin.path.display(),
                    path.display(),
                    manifest.name
                )));
            }
        }
    }
    Ok(files.into_values().collect())
}

fn job_files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("{} cannot be read", folder.display()))?;
    // Editors keep their drafts and locks in hidden files.
    let visible = entries.iter().filter(|e| !e.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")));
    paths.sort();
    match paths.is_empty() {
        true => Err(wrong_call(format!("{} holds no job file (*.toml)", folder.display()))),
        false => Ok(paths),
    }
}
