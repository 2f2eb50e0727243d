//! `rowcall nodes`, `jobs`, `partitions`, `history` and `skips`.

use anyhow::Result;
use clap::Args;
use rowcall::{ExecutionId, HistoryFilter, NodeId, PartitionFilter, PartitionStatus};
use serde_json::json;

use super::pages::Pages;
use crate::options::Options;
use crate::view::lists;

pub(super) async fn nodes(options: &Options) -> Result<()> {
    let client = options.client().await?;
    let (nodes, jobs) = (client.nodes().await?, client.jobs().await?);
    let described = nodes.iter().map(|node| {
        let has = jobs.iter().filter(|job| job.nodes.contains(&node.id));
        let mut described = json!(node);
        described["jobs"] =
            has.map(|job| json!({ "name": job.name, "version": job.version })).collect();
        described["silent_ms"] = node.silent_ms().into();
        described["live"] = node.is_live().into();
        described
    });
    options.print(&described.collect::<Vec<_>>(), || match nodes.is_empty() {
        true => "No nodes. Start one with `rowcall worker JOB_FILE`.".to_owned(),
        false => lists::nodes(&nodes, &jobs),
    })
}

pub(super) async fn jobs(options: &Options) -> Result<()> {
    let jobs = options.client().await?.jobs().await?;
    options.print(&jobs, || match jobs.is_empty() {
        true => "No jobs. A node publishes its jobs when it starts.".to_owned(),
        false => lists::jobs(&jobs),
    })
}

#[derive(Args)]
pub(crate) struct Partitions {
    /// The execution
    id: ExecutionId,
    /// Only those of this step
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// Only those with these statuses
    #[arg(long, value_delimiter = ',')]
    status: Vec<PartitionStatus>,
    /// Only those of the node with this id
    #[arg(long, value_name = "ID")]
    node: Option<NodeId>,
    /// Only those that were claimed more than once
    #[arg(long)]
    retried: bool,
    #[command(flatten)]
    pages: Pages,
}

impl Partitions {
    pub(super) async fn run(self, options: &Options) -> Result<()> {
        let client = options.client().await?;
        let step = self.step.as_deref();
        let filter =
            PartitionFilter { statuses: self.status, node: self.node, retried: self.retried };
        let fetch = async |paging| client.partitions(self.id, step, &filter, paging).await;
        self.pages
            .print(options, "No such partitions.", fetch, async |page| {
                lists::partitions(&page.items, page.now)
            })
            .await
    }
}

#[derive(Args)]
pub(crate) struct History {
    /// The execution
    id: ExecutionId,
    /// Leave out claims and steals
    #[arg(long)]
    notable: bool,
    #[command(flatten)]
    pages: Pages,
}

impl History {
    pub(super) async fn run(self, options: &Options) -> Result<()> {
        let (client, filter) = (options.client().await?, HistoryFilter { notable: self.notable });
        let fetch = async |paging| client.history(self.id, filter, paging).await;
        let none = "No history.";
        self.pages.print(options, none, fetch, async |page| lists::history(page.items.iter())).await
    }
}

#[derive(Args)]
pub(crate) struct Skips {
    /// The execution
    id: ExecutionId,
    /// Only those of this step
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    #[command(flatten)]
    pages: Pages,
}

impl Skips {
    pub(super) async fn run(self, options: &Options) -> Result<()> {
        let client = options.client().await?;
        let fetch = async |paging| client.skips(self.id, self.step.as_deref(), paging).await;
        let none = "No skipped records.";
        self.pages.print(options, none, fetch, async |page| lists::skips(&page.items)).await
    }
}
