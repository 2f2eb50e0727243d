//! Tables of executions, nodes, jobs, partitions, skipped records and history.

use rowcall::{ExecutionRow, NodeRow, PartitionRow};
use rowcall::{HistoryEntry, NodeId, PartitionReport, PartitionStatus};
use rowcall::{PublishedJob, Report, SkippedRecord};

use super::execution::shown_if;
use super::table::{cells, table};
use super::values::{self, count, percent, span, time};
use crate::terminal::text;

/// The most that a cell shows of a text which can be read whole elsewhere.
const EXCERPT: usize = 60;

/// `reports` may hold more about some of them.
pub(crate) fn executions(rows: &[ExecutionRow], reports: &[Report], now: i64) -> String {
    let rows = rows.iter().map(|row| {
        let report = reports.iter().find(|report| report.execution.id == row.id);
        let is_in_doubt = report.is_some_and(|report| {
            report.followed_by.is_none() && report.steps.iter().any(|it| it.totals.in_doubt > 0)
        });
        let note = report.and_then(note).or(row.error.clone()).unwrap_or_default();
        cells![
            row.id,
            &row.job,
            text::short(&values::params(&row.params), EXCERPT),
            values::status(row.status, false),
            format!("{} ago", span((now - row.created_at).max(1000))),
            span(row.ended_at.unwrap_or(now) - row.created_at),
            text::short(if is_in_doubt { "in doubt" } else { &note }, EXCERPT),
        ]
    });
    table(">ID JOB PARAMETERS STATUS >LAUNCHED >TIME NOTE", rows)
}

fn note(report: &Report) -> Option<String> {
    if let Some(later) = report.followed_by {
        return Some(format!("followed by {later}"));
    }
    if !report.waiting.is_empty() {
        return report.problems.first().map(|problem| problem.why.clone());
    }
    let step = report.steps.iter().find(|step| step.row.status.is_live())?;
    let left = step.timing.left_ms.map(|left| format!(", {} left", span(left)));
    Some(format!("{} {}{}", step.row.name, percent(step.progress), left.unwrap_or_default()))
}

pub(crate) fn nodes(nodes: &[NodeRow], jobs: &[PublishedJob]) -> String {
    let rows = nodes.iter().map(|node| {
        let has = jobs.iter().filter(|job| job.nodes.contains(&node.id));
        cells![
            node.id,
            &node.name,
            values::status(node.apparent_status(), false),
            format!("{}/{}", node.running, node.slots),
            format!("{} ago", span(node.silent_ms())),
            span(node.heartbeat_at - node.started_at),
            has.map(|job| job.name.as_str()).collect::<Vec<_>>().join(", "),
        ]
    });
    table(">ID NAME STATUS >LOAD >HEARTBEAT >UP JOBS", rows)
}

pub(crate) fn jobs(jobs: &[PublishedJob]) -> String {
    let rows = jobs.iter().map(|job| {
        let nodes: Vec<String> = job.nodes.iter().map(NodeId::to_string).collect();
        let nodes = if nodes.is_empty() { "none".to_owned() } else { nodes.join(", ") };
        cells![&job.name, &job.version, time(job.published_at), nodes]
    });
    table("JOB VERSION PUBLISHED(UTC) NODES", rows)
}

pub(crate) fn partitions(partitions: &[PartitionReport], now: i64) -> String {
    let rows = partitions.iter().map(|PartitionReport { step, row, node, .. }| {
        let is_running = row.status == PartitionStatus::Claimed;
        let took = row.started_at.zip(row.ended_at.or(is_running.then_some(now)));
        let progress = f64::from(row.progress) / f64::from(PartitionRow::WHOLE);
        let name = node.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        cells![
            format!("{step}/{}", row.key()),
            values::status(row.status, row.is_in_doubt()),
            row.node_id.map(|id| format!("{id}{name}")).unwrap_or_default(),
            row.attempt,
            shown_if(progress > 0.0 && progress < 1.0, percent(progress)),
            count(row.read_count),
            count(row.skip_count),
            took.map(|(from, to)| span(to - from)).unwrap_or_default(),
            shown_if(!row.is_in_doubt(), text::short(row.error.as_deref().unwrap_or(""), EXCERPT)),
        ]
    });
    table("PARTITION STATUS NODE >ATTEMPTS >DONE >READ >SKIPPED >TIME ERROR", rows)
}

pub(crate) fn skips(records: &[SkippedRecord]) -> String {
    let rows = records.iter().map(|it| cells![&it.step, &it.position, &it.phase, &it.reason]);
    table("STEP RECORD PHASE REASON", rows)
}

pub(crate) fn history<'a>(entries: impl Iterator<Item = &'a HistoryEntry>) -> String {
    table("TIME(UTC) EVENT", entries.map(|entry| cells![time(entry.at), &entry.text]))
}
