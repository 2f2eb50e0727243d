//! The errors of the library, and those of user code.

use crate::sql::{DbError, DbErrorKind};
use crate::state::{ExecutionId, ExecutionStatus};

/// An error in user code. `?` turns any error into one.
pub type Failure = anyhow::Error;

/// What user code returns.
pub type StepResult<T> = Result<T, Failure>;

/// What the library returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from the library.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The database could not be reached, or refused a statement.
    #[error(transparent)]
    Database(#[from] DbError),

    /// A job's definition, its parameters or a setting is wrong.
    #[error("{0}")]
    Invalid(String),

    /// The tables are missing, or of a version that this build does not know.
    #[error("{0}")]
    Schema(String),

    /// The state of the job does not allow what was asked.
    #[error("{0}")]
    Refused(String),

    /// Non-transferable work may or may not have happened.
    #[error(
        "job {job}, execution {execution}: step {step} is in doubt in {partitions} partition(s). \
         Find out whether the work happened (`rowcall status {execution}` names it), then run \
         `rowcall resolve {execution} --done` if it did, or `--retry` if it did not"
    )]
    InDoubt { job: String, execution: ExecutionId, step: String, partitions: u64 },

    /// The instance has completed, and its history has been purged.
    #[error("job {job} has already run with these parameters; use `--again` to run it afresh")]
    AlreadyRun { job: String },

    /// There is no such execution.
    #[error("there is no execution {0}; `rowcall status` lists them")]
    UnknownExecution(ExecutionId),

    /// An execution that was waited for ended without completing.
    #[error("job {job}, execution {execution}, is {status}{}", after_colon(.reason))]
    NotCompleted {
        job: String,
        execution: ExecutionId,
        status: ExecutionStatus,
        reason: Option<String>,
    },

    /// Another node has become the execution's master, or it has ended (R9).
    #[error("this node is no longer the master of execution {0}")]
    Deposed(ExecutionId),

    /// The partition has been written by someone else, so the work in hand is dropped (R1).
    #[error("this node no longer owns the partition")]
    Fenced,
}

fn after_colon(reason: &Option<String>) -> String {
    reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
}

impl Error {
    /// What the database error means, if this is one.
    pub fn db_kind(&self) -> Option<DbErrorKind> {
        match self {
            Self::Database(error) => Some(error.kind()),
            _ => None,
        }
    }
}

/// What a long tasklet returns when it gives way to [`Context::stopping`](crate::Context::stopping).
/// Its transaction is rolled back, and the partition is stopped or handed on, not failed.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the work was interrupted by a stop or a drain")]
pub struct Interrupted;

/// Put on a non-transferable tasklet's error with `.context(NotBegun)`, it says that the work
/// certainly did not happen. The partition then fails and is not in doubt.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("the work did not begin")]
pub struct NotBegun;

/// The error of a chunk or partition that ran past its timeout. A retry policy can match it.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("it ran past its timeout of {0:?}")]
pub struct TimedOut(pub std::time::Duration);

/// Runs user code, and turns a panic into its failure.
pub(crate) async fn contained<T>(work: impl Future<Output = StepResult<T>>) -> StepResult<T> {
    use futures_util::FutureExt;
    std::panic::AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(anyhow::anyhow!("panicked: {}", text.unwrap_or("no message")))
    })
}

/// A failure and its causes as rowcall stores them, less the causes that an outer message quotes.
pub fn describe(failure: &Failure) -> String {
    let mut text = failure.to_string();
    for cause in failure.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    crate::limits::message(&text)
}
