//! One execution: how it stands, its steps, and what to do about it.

use console::style;
use indicatif::HumanCount;
use rowcall::{ExecutionStatus, Problem, Report, Status, StepReport};

use super::paragraphs;
use super::table::{cells, table};
use super::values::{self, count, counted, percent, span};
use crate::terminal::text;

/// A command that would end past this column gets a line of its own.
const LINE_WIDTH: usize = 96;

/// What `run` prints at its end.
pub(crate) fn summary(report: &Report) -> String {
    paragraphs([headline(report), steps(report), problems(report)])
}

pub(crate) fn headline(report: &Report) -> String {
    let row = &report.execution;
    let took = span(row.ended_at.unwrap_or(report.now) - row.created_at);
    let when = match row.status {
        ExecutionStatus::Stopping => "once the chunks in hand are committed".to_owned(),
        ExecutionStatus::Completed => format!("in {took}"),
        status if status.is_live() => format!("for {took}"),
        _ => format!("after {took}"),
    };
    let instance = format!("{} {}", row.job, values::params(&row.params));
    format!(
        "Execution {} of {}: {} {when}",
        row.id,
        style(text::short(&instance, 300)).bold(),
        values::colour(row.status.as_str()).apply_to(row.status),
    )
}

/// The second line of `status ID`.
pub(crate) fn origin(report: &Report) -> String {
    let row = &report.execution;
    let master = row.master_id.filter(|_| row.status.is_live());
    format!(
        "Launched {} UTC, version {}{}",
        values::time(row.created_at),
        text::line(&row.job_version),
        master.map(|node| format!(", led by node {node}")).unwrap_or_default()
    )
}

pub(crate) fn steps(report: &Report) -> String {
    let is_split = report.steps.iter().any(|step| step.row.partition_count > Some(1));
    let rows = report.steps.iter().map(|step| {
        let StepReport { row, totals, timing, .. } = step;
        let has_begun = row.started_at.is_some();
        let parts = row.partition_count.filter(|_| is_split);
        let took = timing.splitting_ms + timing.waiting_ms + timing.running_ms;
        cells![
            &row.name,
            values::status(row.status, totals.in_doubt > 0),
            shown_if(has_begun && !row.status.is_done(), percent(step.progress)),
            parts.map(|all| format!("{}/{all}", totals.completed)).unwrap_or_default(),
            count(totals.read),
            count(totals.written),
            count(totals.filtered),
            count(totals.skipped),
            shown_if(has_begun, span(took)),
            rate(step).unwrap_or_default(),
            timing.left_ms.map(span).unwrap_or_default(),
        ]
    });
    let headers =
        "STEP STATUS >DONE >PARTITIONS >READ >WRITTEN >FILTERED >SKIPPED >TIME >RATE >LEFT";
    table(headers, rows)
}

/// Where the time of all steps went. `--json` has it for each.
pub(crate) fn time_spent(report: &Report) -> String {
    let sum = |part: fn(&StepReport) -> i64| span(report.steps.iter().map(part).sum());
    let line = format!(
        "Time in steps: {} splitting, {} waiting for a node, {} running",
        sum(|step| step.timing.splitting_ms),
        sum(|step| step.timing.waiting_ms),
        sum(|step| step.timing.running_ms),
    );
    shown_if(report.steps.iter().any(|step| step.row.started_at.is_some()), line)
}

/// The words beside a progress bar.
pub(super) fn pace(step: &StepReport) -> String {
    let StepReport { row, totals, timing, .. } = step;
    let all = row.partition_count.filter(|all| *all > 1);
    let parts = [
        timing.left_ms.map(|left| format!("{} left", span(left))),
        (totals.read > 0).then(|| counted(totals.read, "item")),
        rate(step),
        (totals.skipped > 0).then(|| format!("{} skipped", count(totals.skipped))),
        all.map(|all| format!("{}/{all} partitions", totals.completed)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn rate(step: &StepReport) -> Option<String> {
    let rate = step.timing.items_per_second.or(step.timing.partitions_per_second)?;
    let unit = if step.timing.items_per_second.is_some() { "" } else { " partitions" };
    Some(match rate {
        100.0.. => format!("{}{unit}/s", HumanCount(rate as u64)),
        1.0.. => format!("{rate:.1}{unit}/s"),
        _ => format!("{:.1}{unit}/min", rate * 60.0),
    })
}

/// What is wrong, each with the commands that mend it, and whether records were skipped.
pub(crate) fn problems(report: &Report) -> String {
    let skipped: u64 = report.steps.iter().map(|step| step.totals.skipped).sum();
    let command = style(pasteable(&format!("rowcall skips {}", report.execution.id))).cyan();
    let skips = format!("It skipped {}: {command}", counted(skipped, "record"));
    paragraphs(
        [shown_if(skipped > 0, skips)].into_iter().chain(report.problems.iter().map(problem)),
    )
}

/// A command to suggest, with the `--db` and `--prefix` of this one, so that it cannot reach another
/// database's execution of the same number.
pub(crate) fn pasteable(command: &str) -> String {
    let mut arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let mut options = String::new();
    while let Some(argument) = arguments.next() {
        let (name, value) =
            argument.split_once('=').map_or((&*argument, None), |(n, v)| (n, Some(v.to_owned())));
        if matches!(name, "--db" | "--prefix") {
            let value = text::line(&value.or_else(|| arguments.next()).unwrap_or_default());
            options += &format!(" {name} {}", shlex::try_quote(&value).unwrap_or_default());
        }
    }
    let (head, tail) = command.split_at(command.find(" -- ").unwrap_or(command.len()));
    format!("{}{options}{}", text::line(head), text::line(tail))
}

fn problem(problem: &Problem) -> String {
    let mut lines = vec![style(text::line(&problem.why)).yellow().bold().to_string()];
    lines.extend(problem.error.iter().map(|error| format!("  | {}", text::lines(error, "  | "))));
    for remedy in &problem.remedies {
        let (advice, command) = (text::line(&remedy.advice), pasteable(&remedy.command));
        let gap = if advice.len() + command.len() > LINE_WIDTH { "\n    " } else { " " };
        lines.push(format!("  {advice}:{gap}{}", style(command).cyan()));
    }
    lines.join("\n")
}

pub(super) fn shown_if(is_shown: bool, text: String) -> String {
    if is_shown { text } else { String::new() }
}
