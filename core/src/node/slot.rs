//! A claimed partition's wait for a slot, and its run in it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::life::Life;
use crate::job::scope::Scope;
use crate::run::{Attempt, Finish};
use crate::state::{ExecutionId, StepId};
use crate::store::contract::{Ending, Fence};
use crate::store::rows::ClaimedRow;

/// A partition that was claimed ahead is given back if the ones before it turn out to be long.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) type StepKey = (ExecutionId, StepId);

pub(super) struct Done {
    pub(super) step: StepKey,
    pub(super) fence: Fence,
    pub(super) finish: Finish,
    /// How long it ran, if it did.
    pub(super) took: Option<Duration>,
}

pub(super) async fn run(
    life: Arc<Life>,
    slots: Arc<Semaphore>,
    scope: Arc<Scope>,
    row: ClaimedRow,
    seed: u64,
) -> Done {
    let step = (scope.venue.execution.id, scope.step_id);
    let Ok(Ok(_slot)) = timeout(LONGEST_WAIT, slots.acquire()).await else {
        return Done {
            step,
            fence: (&row).into(),
            finish: Finish::End(Ending::Released),
            took: None,
        };
    };
    let span = tracing::info_span!(
        "partition",
        job = scope.venue.execution.job,
        execution = step.0.0,
        step = scope.step().settings.name,
        partition = row.seq,
    );
    let (began, drops) = (Instant::now(), row.drops);
    let mut attempt = Attempt::new(scope.clone(), life.owner(), life.health.clone(), row, seed);
    let finish = attempt.run().instrument(span.clone()).await;
    match &finish {
        Finish::End(Ending::Failed(error)) => {
            tracing::warn!(parent: &span, error, "partition failed")
        }
        Finish::Lost(reason) => {
            tracing::warn!(parent: &span, reason, "dropped the work in hand");
            // Without a pause, a short outage elsewhere would use up all its tries at once.
            let _ = timeout(life.node.settings.heartbeat * drops, scope.stopping.cancelled()).await;
        }
        _ => {}
    }
    Done { step, fence: attempt.fence, finish, took: Some(began.elapsed()) }
}
