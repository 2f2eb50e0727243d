//! Times the way from one fault to resumed work, with no other fault beside it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::cluster::{Cluster, REMOVE_AFTER, until};

/// Prints the times, and returns the targets that were missed.
pub async fn measure(cluster: &Cluster, seed: u64, end: Instant) -> Result<Vec<String>> {
    let mut random = Rng::with_seed(seed);
    let mut kinds = [
        ("KILL", REMOVE_AFTER + Duration::from_secs(2), Vec::new()),
        ("TERM", Duration::from_secs(1), Vec::new()),
    ];
    while Instant::now() < end {
        tokio::time::sleep(Duration::from_millis(random.u64(..300))).await;
        let mut worker = cluster.workers[random.usize(..cluster.workers.len())].lock().await;
        let id = format!("SELECT MAX(id) FROM rowcall_nodes WHERE name = '{}'", worker.name());
        let Some(node) = cluster.query(&id).await?.scalar()? else { continue };
        let mut work = Work { node, ..Work::default() };
        work.is_held_up(cluster).await?;
        if work.attempts.is_empty() {
            continue;
        }
        let (signal, _, times) = &mut kinds[random.usize(..2)];
        let (start, mut took) = (Instant::now(), Duration::ZERO);
        let watch = until("work to resume", async || {
            let is_held_up = work.is_held_up(cluster).await?;
            took = start.elapsed();
            Ok(!is_held_up)
        });
        tokio::try_join!(worker.restart(cluster, signal), watch)?;
        times.extend(work.has_moved(cluster).await?.then_some(took));
    }
    let mut missed = Vec::new();
    for (signal, target, mut times) in kinds {
        times.sort();
        ensure!(!times.is_empty(), "no SIG{signal} moved any work; give the run more seconds");
        let (count, median, most) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
        println!("{count:>8}  SIG{signal} to resumed work: median {median:.2?}, most {most:.2?}");
        missed
            .extend((most > target).then(|| format!("SIG{signal}: {most:.2?} is over {target:?}")));
    }
    Ok(missed)
}

/// What one node was seen to hold: partitions with their attempts, and executions with their epochs.
#[derive(Default)]
struct Work {
    node: i64,
    attempts: BTreeMap<i64, i64>,
    epochs: BTreeMap<i64, i64>,
}

impl Work {
    /// Whether any of its partitions or executions is still with it, or with nobody.
    async fn is_held_up(&mut self, cluster: &Cluster) -> Result<bool> {
        let partitions = "SELECT id, CASE WHEN status = 'CLAIMED' THEN node_id END, attempt \
                          FROM rowcall_partitions WHERE status IN ('PENDING', 'CLAIMED')";
        let executions =
            "SELECT id, master_id, epoch FROM rowcall_executions WHERE status = 'STARTED'";
        let mut is_held_up = false;
        for (live, held) in [(partitions, &mut self.attempts), (executions, &mut self.epochs)] {
            for row in cluster.query(live).await?.rows {
                let (id, owner) = (row.get(0)?, row.get::<Option<i64>>(1)?);
                if owner == Some(self.node) {
                    held.insert(id, row.get(2)?);
                }
                is_held_up |=
                    held.contains_key(&id) && owner.is_none_or(|owner| owner == self.node);
            }
        }
        Ok(is_held_up)
    }

    /// Whether another node took any of it over. It may have finished it between two looks.
    async fn has_moved(&self, cluster: &Cluster) -> Result<bool> {
        for (table, turn, held) in
            [("partitions", "attempt", &self.attempts), ("executions", "epoch", &self.epochs)]
        {
            for (id, seen) in held {
                let later =
                    format!("SELECT id FROM rowcall_{table} WHERE id = {id} AND {turn} > {seen}");
                if !cluster.query(&later).await?.rows.is_empty() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
