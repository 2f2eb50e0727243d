//! The page of one execution.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;

use super::chart::Chart;
use super::page::{Place, Subject};
use super::text::{Count, Described, Millis, Ratio, Stored, Timed};
use crate::Waiting;
use crate::{Client, ExecutionId, HistoryEntry, HistoryFilter, Paging, PartitionFilter};
use crate::{PartitionReport, PartitionStatus, ProblemKind, Report, SkippedRecord, StepReport};

/// The rows of each list on this page. The rest are a link away.
const GLIMPSE: u32 = 8;

#[derive(Template)]
#[template(path = "execution.html")]
struct ExecutionPage {
    place: Place,
    report: Report,
    chart: Chart,
    /// The failed and running partitions, by step.
    unfinished: Vec<(String, Vec<PartitionReport>)>,
    skips: Vec<SkippedRecord>,
    history: Vec<HistoryEntry>,
}

impl ExecutionPage {
    fn total(&self, count: fn(&StepReport) -> u64) -> u64 {
        self.report.steps.iter().map(count).sum()
    }

    fn skipped(&self) -> u64 {
        self.total(|step| step.totals.skipped)
    }

    fn tiles(&self) -> [(&'static str, String); 5] {
        let partitions = self.total(|step| step.row.partition_count.unwrap_or(0).into());
        let completed = self.total(|step| step.totals.completed.into());
        let took = Some(self.report.execution.took(&self.report.now)).filter(|it| !it.is_empty());
        [
            ("Run time", took.unwrap_or_else(|| "not started".to_owned())),
            ("Partitions done", format!("{} of {}", completed.grouped(), partitions.grouped())),
            ("Items read", self.total(|step| step.totals.read).grouped()),
            ("Items written", self.total(|step| step.totals.written).grouped()),
            ("Items skipped", self.skipped().grouped()),
        ]
    }

    fn label(&self, kind: &ProblemKind) -> &'static str {
        heading(*kind)
    }

    /// The other execution that a problem is about.
    fn linked(&self, kind: &ProblemKind) -> Option<ExecutionId> {
        let holder = |waiting: &Waiting| match waiting {
            Waiting::Lock { holder, .. } if *kind == ProblemKind::Lock => Some(*holder),
            _ => None,
        };
        self.report.followed_by.or_else(|| self.report.waiting.iter().find_map(holder))
    }

    fn is_grave(&self, kind: &ProblemKind) -> bool {
        matches!(kind, ProblemKind::Failed | ProblemKind::InDoubt)
    }
}

pub(super) fn heading(kind: ProblemKind) -> &'static str {
    match kind {
        ProblemKind::NoNode => "No node",
        ProblemKind::NoSlot => "No free slot",
        ProblemKind::Lock => "Lock",
        ProblemKind::SilentNode => "Silent node",
        ProblemKind::InDoubt => "In doubt",
        ProblemKind::Failed => "Failed",
        ProblemKind::Stopped => "Stopped",
        ProblemKind::Followed => "Followed",
        _ => "Problem",
    }
}

pub(super) async fn execution(
    place: Place,
    State(client): State<Client>,
    Path(Subject { id }): Path<Subject>,
) -> Response {
    let page = async {
        let (report, few) = (client.report(id).await?, Paging::first(GLIMPSE));
        let mut unfinished = Vec::new();
        for StepReport { row, totals, .. } in &report.steps {
            let status = match (totals.failed, totals.claimed) {
                (0, 0) => continue,
                (0, _) => PartitionStatus::Claimed,
                _ => PartitionStatus::Failed,
            };
            let filter = PartitionFilter { statuses: vec![status], ..PartitionFilter::default() };
            let partitions = client.partitions(id, Some(&row.name), &filter, few).await?.items;
            unfinished.push((row.name.clone(), partitions));
        }
        Ok(ExecutionPage {
            place: place.clone(),
            chart: Chart::new(client.timeline(id).await?, &report),
            skips: client.skips(id, None, few).await?.items,
            history: client
                .history(id, HistoryFilter { notable: true }, Paging::first(20))
                .await?
                .items,
            report,
            unfinished,
        })
    };
    place.show(page).await
}
