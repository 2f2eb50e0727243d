//! Why an execution is stuck or has failed, and the commands that mend it.

use std::fmt;

use serde::Serialize;

use super::waiting::serves;
use super::{Elapsed, Waiting, conceal, conceal_json};
use crate::job::Doubt;
use crate::state::{ExecutionId, ExecutionStatus};
use crate::store::Store;
use crate::store::build::{is, partitions_of};
use crate::store::contract::Membership;
use crate::store::rows::{ExecutionRow, PartitionRow};
use crate::{PartitionStatus, Report, Result, StepReport, limits};

/// Past this many doubts in a step, the rest are only counted.
const DOUBTS_SPELLED_OUT: usize = 10;

/// Why an execution is stuck or has not completed, and what to do about it. Its texts quote errors
/// and names as they are stored, so whoever prints them must escape control characters
/// and [`conceal`] passwords.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What sort it is.
    pub kind: ProblemKind,
    /// The cause, in a sentence.
    pub why: String,
    /// The error that was stored, if there is one.
    pub error: Option<String>,
    /// The ways out, the likeliest first.
    pub remedies: Vec<Remedy>,
}

/// The sorts of [`Problem`]. The first four are those of [`Waiting`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ProblemKind {
    NoNode,
    NoSlot,
    Lock,
    SilentNode,
    InDoubt,
    Failed,
    Stopped,
    /// It did not complete, and a later execution has taken its place.
    Followed,
}

/// One thing that an operator can do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// When or why to do it, as words that lead up to the command.
    pub advice: String,
    /// The command, quoted for a POSIX shell. A word in capitals, or `***`, is for the operator to fill in.
    pub command: String,
}

impl Problem {
    fn new(kind: ProblemKind, why: String) -> Self {
        Self { kind, why, error: None, remedies: Vec::new() }
    }

    fn remedy(mut self, advice: impl Into<String>, arguments: impl fmt::Display) -> Self {
        self.remedies
            .push(Remedy { advice: advice.into(), command: format!("rowcall {arguments}") });
        self
    }
}

/// The cause on the first line, then the error and each remedy on an indented line.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.why)?;
        self.error.iter().try_for_each(|error| write!(f, "\n  {error}"))?;
        self.remedies.iter().try_for_each(|it| write!(f, "\n  {}: {}", it.advice, it.command))
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Problem::from(self).fmt(f)
    }
}

impl From<&Waiting> for Problem {
    fn from(waiting: &Waiting) -> Self {
        match waiting {
            Waiting::NoNode { job, version, execution } => Self::new(
                ProblemKind::NoNode,
                format!("It is waiting for a node that has job {job}, version {version}."),
            )
            .remedy("Start the application that has the job, or a worker", "worker JOB_FILE")
            .remedy(
                "If the job has changed since, stop it, and then restart it on the new version",
                format_args!("stop {execution}"),
            ),
            Waiting::NoSlot { step, slots } => Self::new(
                ProblemKind::NoSlot,
                format!(
                    "Step {step} is waiting for a slot: the nodes that have the job have {slots}, \
                     and none is free."
                ),
            )
            .remedy("Wait, or start another worker", "worker JOB_FILE"),
            Waiting::Lock { name, holder, is_held } => {
                let how = if *is_held { "holds" } else { "is ahead in the queue for" };
                let why = format!("It is waiting for execution {holder}, which {how} lock {name}.");
                Self::new(ProblemKind::Lock, why)
                    .remedy(
                        "It starts by itself when that one ends",
                        format_args!("status {holder}"),
                    )
                    .remedy("To make that one give way", format_args!("stop {holder}"))
            }
            Waiting::SilentNode { node, name, silent_ms, remove_after_ms } => Self::new(
                ProblemKind::SilentNode,
                format!(
                    "Node {node} ({name}) has been silent for {}. A live node removes it after \
                     about {}, and its work then moves on by itself.",
                    Elapsed(*silent_ms),
                    Elapsed(*remove_after_ms)
                ),
            )
            .remedy("See that another node is alive", "nodes"),
        }
    }
}

/// Only a NUL cannot be quoted, and no command line can hold one.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "VALUE".to_owned(), Into::into)
}

fn in_doubt(execution: ExecutionId, step: &str, doubt: &Doubt) -> Problem {
    let mut input = doubt.input.clone();
    conceal_json(&mut input);
    let has_input = !input.is_null() && input.as_object().is_none_or(|fields| !fields.is_empty());
    let work = match &doubt.keys[..] {
        [] if has_input => format!("the work on input {}", limits::cut(&input.to_string(), 300)),
        [] => "its work".to_owned(),
        keys => format!("the work on {}", limits::cut(&conceal(&keys.join(", ")), 300)),
    };
    let why = format!(
        "Step {step}, partition {}, is in doubt: {work} may or may not have happened.",
        doubt.partition
    );
    // With `=`, a name that starts with a dash is not taken for an option.
    let which = format!("--partition={}", quoted(&format!("{step}/{}", doubt.partition)));
    let (done, output) = match &doubt.output_type {
        Some(of) => (format!("If it happened (give its output, a {of})"), " --output JSON"),
        None => ("If it happened".to_owned(), ""),
    };
    Problem { error: doubt.error.clone(), ..Problem::new(ProblemKind::InDoubt, why) }
        .remedy(done, format_args!("resolve {execution} --done {which}{output}"))
        .remedy(
            "If it did not, and the process that ran it is dead",
            format_args!("resolve {execution} --retry {which}"),
        )
}

fn doubts_of(execution: ExecutionId, step: &StepReport) -> Vec<Problem> {
    let name = &step.row.name;
    let spelled = step.doubts.iter().take(DOUBTS_SPELLED_OUT);
    let mut problems: Vec<_> = spelled.map(|doubt| in_doubt(execution, name, doubt)).collect();
    let rest = (step.totals.in_doubt as usize).saturating_sub(DOUBTS_SPELLED_OUT);
    if rest > 0 {
        let why = format!("Step {name} has {rest} more in doubt, shown as these are resolved.");
        problems.push(Problem::new(ProblemKind::InDoubt, why));
    }
    problems
}

/// The arguments that run the same instance afresh.
fn launch_again(execution: &ExecutionRow) -> String {
    let mut params = serde_json::from_str(&execution.params).unwrap_or_default();
    conceal_json(&mut params);
    let params = crate::job::canonical(&params).into_iter();
    let params: String =
        params.map(|(name, value)| format!(" -p {}", quoted(&format!("{name}={value}")))).collect();
    let end_of_options = if execution.job.starts_with('-') { "-- " } else { "" };
    format!("launch --again{params} {end_of_options}{}", quoted(&execution.job))
}

impl Store<'_> {
    /// `tries` counts the executions of its generation.
    pub(crate) async fn problems(&mut self, report: &Report, tries: usize) -> Result<Vec<Problem>> {
        let Report { execution, steps, .. } = report;
        let id = execution.id;
        if matches!(execution.status, ExecutionStatus::Completed | ExecutionStatus::Abandoned) {
            return Ok(Vec::new());
        }
        if let Some(later) = report.followed_by {
            let why = format!("It is {}, and execution {later} has followed it.", execution.status);
            let followed = Problem::new(ProblemKind::Followed, why);
            let followed = followed.remedy("See how that went", format_args!("status {later}"));
            return Ok(vec![Problem { error: execution.error.clone(), ..followed }]);
        }
        let mut problems: Vec<Problem> = report.waiting.iter().map(Problem::from).collect();
        if execution.status == ExecutionStatus::Stopping {
            for problem in problems.iter_mut().filter(|it| it.kind == ProblemKind::NoNode) {
                let why = "It is stopping, and no live node has the job.";
                *problem = Problem::new(ProblemKind::NoNode, why.to_owned()).remedy(
                    "Any live node finishes the stop. If there is none, start one",
                    "worker JOB_FILE",
                );
            }
        }
        problems.extend(steps.iter().flat_map(|step| doubts_of(id, step)));
        if !execution.status.is_live() {
            problems.push(self.unfinished(report, tries).await?);
            return Ok(problems);
        }
        for step in steps.iter().filter(|step| step.totals.failed > step.totals.in_doubt) {
            problems.push(self.failing(step).await?);
        }
        Ok(problems)
    }

    /// A step of a live execution that has failed partitions.
    async fn failing(&mut self, step: &StepReport) -> Result<Problem> {
        let mut select = self.select::<PartitionRow>("partitions");
        select.and_where(partitions_of(step.row.id)).and_where(is(PartitionStatus::Failed));
        let first = self.fetch::<PartitionRow>(select.limit(1).take()).await?.pop();
        let why = format!(
            "{} partition(s) of step {} failed. The others go on; then the execution fails, and \
             can be restarted.",
            step.totals.failed, step.row.name
        );
        Ok(Problem {
            error: first.and_then(|it| it.error),
            ..Problem::new(ProblemKind::Failed, why)
        })
    }

    /// The last execution of its instance, failed or stopped.
    async fn unfinished(&mut self, report: &Report, tries: usize) -> Result<Problem> {
        let execution = &report.execution;
        let job = self.manifest(&execution.job).await?;
        let mut doubting = report.steps.iter().filter(|step| step.totals.in_doubt > 0);
        let has_doubts = doubting.clone().next().is_some();
        let reconciles = doubting.all(|step| {
            job.as_ref().and_then(|job| job.step(&step.row.name)).is_some_and(|it| it.reconciles)
        });
        // Resolving a doubt leaves the execution's error as it was.
        let was_in_doubt = execution.error.as_ref().is_some_and(|it| it.contains(": in doubt: "));
        let (kind, why, when) = match execution.status {
            ExecutionStatus::Stopped => (ProblemKind::Stopped, "It was stopped.", "To go on"),
            _ if has_doubts && reconciles => (
                ProblemKind::Failed,
                "It failed with work in doubt, which the job's reconcile hook can settle.",
                "To ask the hook and go on",
            ),
            _ if has_doubts => (
                ProblemKind::Failed,
                "It failed, and cannot go on while work is in doubt.",
                "Once every doubt is resolved, go on",
            ),
            _ if was_in_doubt => {
                (ProblemKind::Failed, "It failed, and its doubts have been resolved.", "To go on")
            }
            _ => (
                ProblemKind::Failed,
                "It failed.",
                "Mend what the error names (if that is the job, restart its nodes), then go on",
            ),
        };
        let error = execution.error.clone().filter(|_| !has_doubts);
        let mut problem = Problem { error, ..Problem::new(kind, why.to_owned()) };
        let limit = job.and_then(|job| job.restart_limit);
        if limit.is_some_and(|limit| tries > limit as usize) {
            problem.why.push_str(" Its restart limit allows no restart.");
            problem =
                problem.remedy(format!("{when} by running it afresh"), launch_again(execution));
        } else {
            let advice = match self.nodes().await?.iter().any(|node| serves(node, execution)) {
                true => format!("{when} from the last checkpoints"),
                false => format!(
                    "{when} from the last checkpoints: run the job as before, or start a node \
                     that has it and"
                ),
            };
            problem = problem.remedy(advice, format_args!("restart {}", execution.id));
        }
        Ok(match has_doubts {
            true => problem,
            false => problem.remedy("To give it up", format_args!("abandon {}", execution.id)),
        })
    }
}
