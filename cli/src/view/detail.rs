//! What `status ID` shows.

use anyhow::Result;
use console::style;
use rowcall::{Client, ExecutionId, HistoryEntry, HistoryFilter, Paging, Report};
use rowcall::{PartitionFilter, PartitionReport, PartitionStatus, Totals};

use super::{execution, lists};

/// How many partitions, and entries of the history, are shown.
const EXCERPT: u32 = 8;

/// A report with the partitions and the history that matter most.
pub(crate) struct Detail {
    pub(crate) report: Report,
    partitions: Vec<PartitionReport>,
    history: Vec<HistoryEntry>,
    has_more_history: bool,
}

impl Detail {
    pub(crate) async fn read(client: &Client, id: ExecutionId) -> Result<Self> {
        use PartitionStatus::{Claimed, Completed, Failed, Pending, Stopped};
        let report = client.report(id).await?;
        let mut partitions: Vec<PartitionReport> = Vec::new();
        let any = |count: fn(&Totals) -> u32| report.steps.iter().any(|it| count(&it.totals) > 0);
        let most_telling_first = [
            (any(|totals| totals.failed), None, vec![Failed], false),
            (any(|totals| totals.claimed), None, vec![Claimed], false),
            (true, None, vec![Pending, Stopped, Completed], true),
            (true, main_step(&report), Vec::new(), false),
        ];
        for (may_exist, step, statuses, retried) in most_telling_first {
            if may_exist && partitions.len() < EXCERPT as usize {
                let filter = PartitionFilter { statuses, retried, node: None };
                let mut more =
                    client.partitions(id, step, &filter, Paging::first(EXCERPT)).await?.items;
                more.retain(|new| partitions.iter().all(|old| old.row.id != new.row.id));
                partitions.extend(more);
            }
        }
        partitions.truncate(EXCERPT as usize);
        partitions.sort_by_key(|partition| partition.row.id);
        let latest =
            |notable| client.history(id, HistoryFilter { notable }, Paging::first(EXCERPT));
        let mut history = latest(false).await?;
        let has_more_history = history.next.is_some();
        if has_more_history {
            history = latest(true).await?;
        }
        Ok(Self { report, partitions, history: history.items, has_more_history })
    }

    /// The problems come last, where the eye lands.
    pub(crate) fn parts(&self) -> [String; 5] {
        let report = &self.report;
        let with_rest = |table: String, has_more: bool, command: &str| match has_more {
            true => {
                let hint = format!("All of them: rowcall {command} {}", report.execution.id);
                format!("{table}\n{}", style(hint).dim())
            }
            false => table,
        };
        let partitions = lists::partitions(&self.partitions, report.now);
        let all: u64 =
            report.steps.iter().filter_map(|step| step.row.partition_count).map(u64::from).sum();
        [
            format!("{}\n{}", execution::headline(report), execution::origin(report)),
            format!("{}\n{}", execution::steps(report), execution::time_spent(report))
                .trim_end()
                .into(),
            with_rest(partitions, all > self.partitions.len() as u64, "partitions"),
            with_rest(lists::history(self.history.iter().rev()), self.has_more_history, "history"),
            execution::problems(report),
        ]
    }
}

/// The step whose partitions matter most.
fn main_step(report: &Report) -> Option<&str> {
    let steps = report.steps.iter().map(|step| &step.row);
    let unfinished =
        steps.clone().find(|step| step.partition_count.is_some() && !step.status.is_done());
    let step = unfinished.or_else(|| steps.rev().max_by_key(|step| step.partition_count));
    step.map(|step| step.name.as_str())
}
