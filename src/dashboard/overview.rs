//! The front page, and the page of nodes.

use askama::Template;
use axum::extract::State;
use axum::response::Response;

use super::page::Place;
use super::text::{Count, Described, Millis, Ratio, Stored, Timed};
use crate::{Client, ExecutionFilter, ExecutionStatus, Paging, ProblemKind};
use crate::{ExecutionRow, NodeRow};
use crate::{PublishedJob, Report, Result, StepReport};

/// The most live executions, and the most unfinished ones, that the front page diagnoses.
const DIAGNOSED: u32 = 12;

struct Cluster {
    nodes: Vec<NodeRow>,
    jobs: Vec<PublishedJob>,
}

impl Cluster {
    async fn read(client: &Client) -> Result<Self> {
        Ok(Self { nodes: client.nodes().await?, jobs: client.jobs().await? })
    }

    fn jobs_of(&self, node: &NodeRow) -> Vec<&PublishedJob> {
        self.jobs.iter().filter(|job| job.nodes.contains(&node.id)).collect()
    }

    fn live(&self) -> impl Iterator<Item = &NodeRow> {
        self.nodes.iter().filter(|node| node.is_live())
    }

    fn slots(&self) -> u32 {
        self.live().map(|node| node.slots).sum()
    }

    fn busy(&self) -> u32 {
        self.live().map(|node| node.running).sum()
    }
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    place: Place,
    now: i64,
    troubled: Vec<Report>,
    moving: Vec<Report>,
    /// There are more than [`DIAGNOSED`].
    has_more: bool,
    cluster: Cluster,
    executions: Vec<ExecutionRow>,
}

impl Overview {
    fn current<'a>(&self, report: &'a Report) -> Option<&'a StepReport> {
        report.steps.iter().find(|step| step.row.status.is_live())
    }

    fn label(&self, kind: &ProblemKind) -> &'static str {
        super::execution::heading(*kind)
    }
}

pub(super) async fn overview(place: Place, State(client): State<Client>) -> Response {
    let page = async {
        let (mut reports, mut has_more) = (Vec::new(), false);
        let unfinished = [ExecutionStatus::Failed, ExecutionStatus::Stopped];
        for statuses in [ExecutionStatus::LIVE.to_vec(), unfinished.to_vec()] {
            let filter = ExecutionFilter { statuses, latest: true, ..ExecutionFilter::default() };
            let found = client.executions(&filter, Paging::first(DIAGNOSED)).await?;
            has_more |= found.next.is_some();
            for execution in found.items {
                reports.push(client.report(execution.id).await?);
            }
        }
        let (moving, troubled) = reports.into_iter().partition(|it| it.problems.is_empty());
        let recent = client.executions(&ExecutionFilter::default(), Paging::first(10)).await?;
        let (now, executions, cluster) = (recent.now, recent.items, Cluster::read(&client).await?);
        Ok(Overview { place: place.clone(), now, troubled, moving, has_more, cluster, executions })
    };
    place.show(page).await
}

#[derive(Template)]
#[template(path = "nodes.html")]
struct Nodes {
    place: Place,
    cluster: Cluster,
}

pub(super) async fn nodes(place: Place, State(client): State<Client>) -> Response {
    let page = async { Ok(Nodes { place: place.clone(), cluster: Cluster::read(&client).await? }) };
    place.show(page).await
}
