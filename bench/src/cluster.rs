//! rowcall's coordination, through the library and on its defaults. Each node has a pool of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rowcall::{Job, Node, Settings, Transferable};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::measure::{idle_statements, query, spread};

pub const LATENCY_SAMPLES: usize = 300;
pub const LATENCY_PAUSE: Duration = Duration::from_millis(15);

async fn node(url: &str, job: &Job, slots: usize) -> Result<Node> {
    Ok(Node::builder(rowcall::connect(url).await?).job(job).concurrency(slots).start().await?)
}

fn default_slots() -> usize {
    Settings::default().concurrency
}

/// A job of `count` partitions that each sleep for `pause`, and count themselves in `runs`.
fn sleepers(count: usize, pause: Duration, runs: &Arc<AtomicUsize>) -> Result<Job> {
    let (mut job, runs) = (Job::<()>::builder("sleepers"), runs.clone());
    job.step("sleep", Transferable).split(move |_| async move { Ok(0..count) }).task(
        move |_, _| {
            runs.fetch_add(1, Ordering::Relaxed);
            async move {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                Ok(())
            }
        },
    );
    Ok(job.build()?)
}

/// Seconds from launch to completion, if each of `count` partitions ran once.
async fn run(master: &Node, job: &Job, runs: &AtomicUsize, count: usize) -> Result<f64> {
    let began = Instant::now();
    master.client().launch_again(job, &()).await?.wait().await?;
    let seconds = began.elapsed().as_secs_f64();
    let runs = runs.swap(0, Ordering::Relaxed);
    ensure!(runs == count, "{count} partitions ran {runs} times");
    Ok(seconds)
}

pub async fn no_op(url: &str, count: usize) -> Result<Vec<f64>> {
    let runs = Arc::default();
    let job = sleepers(count, Duration::ZERO, &runs)?;
    Ok(vec![run(&node(url, &job, default_slots()).await?, &job, &runs, count).await?])
}

/// The median and p99 from the partitioner's return to the code on another node, and one idle
/// node's statements a second.
pub async fn latency(url: &str) -> Result<Vec<f64>> {
    let (ready, mut instants) = mpsc::unbounded_channel();
    let started = ready.clone();
    let mut job = Job::<()>::builder("latency");
    job.step("one", Transferable)
        .split(move |_| {
            std::future::ready(ready.send(Instant::now()).map(|()| [0]).map_err(Into::into))
        })
        .task(move |_, _| std::future::ready(started.send(Instant::now()).map_err(Into::into)));
    let job = job.build()?;
    let (master, _worker) = (node(url, &job, 0).await?, node(url, &job, default_slots()).await?);
    let mut times = Vec::new();
    for _ in 0..LATENCY_SAMPLES {
        sleep(LATENCY_PAUSE).await;
        master.client().launch_again(&job, &()).await?.wait().await?;
        let ready = instants.try_recv()?;
        times.push(instants.try_recv()? - ready);
    }
    Ok([spread(&times), vec![idle_statements(url).await? / 2.0]].concat())
}

/// The median time of a job of `count` no-op steps, in milliseconds.
pub async fn steps(url: &str, count: usize, launches: usize) -> Result<Vec<f64>> {
    let (mut job, runs) = (Job::<()>::builder("ten-steps"), Arc::<AtomicUsize>::default());
    for step in 0..count {
        let runs = runs.clone();
        job.step(format!("step {step}"), Transferable).task(move |_| {
            runs.fetch_add(1, Ordering::Relaxed);
            async { Ok(()) }
        });
    }
    let job = job.build()?;
    let (node, mut times) = (node(url, &job, default_slots()).await?, Vec::new());
    for _ in 0..launches {
        times.push(Duration::from_secs_f64(run(&node, &job, &runs, count).await?));
    }
    Ok(spread(&times))
}

/// The share of the ideal throughput, the nodes that were unreachable, and connections for each idle
/// node.
pub async fn many_nodes(url: &str, slots: usize) -> Result<Vec<f64>> {
    const NODES: usize = 200;
    const PARTITIONS: usize = 20_000;
    let (pause, runs) = (Duration::from_millis(100), Arc::default());
    let job = sleepers(PARTITIONS, pause, &runs)?;
    let mut nodes = Vec::new();
    for _ in 0..NODES {
        nodes.push(node(url, &job, slots).await?);
        // Each also holds the connection that it started with for some seconds.
        sleep(Duration::from_millis(150)).await;
    }
    // The connections that were used to start are closed once they have been idle for a while.
    sleep(Duration::from_secs(12)).await;
    let others = "SELECT count(*) - 1 FROM pg_stat_activity \
                  WHERE datname = current_database() AND backend_type = 'client backend'";
    let connections: i64 = query(url, others).await?.scalar()?;
    let seconds = run(&nodes[0], &job, &runs, PARTITIONS).await?;
    let ideal = pause.as_secs_f64() * PARTITIONS as f64 / (NODES * slots) as f64;
    let lost = "SELECT count(*) FROM rowcall_events WHERE kind IN ('unreachable', 'removed')";
    let lost: i64 = query(url, lost).await?.scalar()?;
    Ok(vec![ideal / seconds, lost as f64, connections as f64 / NODES as f64])
}

/// The time that four nodes take when one is ten times slower, over the ideal time.
pub async fn slow_node(url: &str) -> Result<Vec<f64>> {
    const PARTITIONS: usize = 1_000;
    let (pauses, runs) = ([50, 50, 50, 500].map(Duration::from_millis), Arc::default());
    let mut nodes = Vec::new();
    for pause in pauses {
        nodes.push(node(url, &sleepers(PARTITIONS, pause, &runs)?, default_slots()).await?);
    }
    let seconds =
        run(&nodes[0], &sleepers(PARTITIONS, Duration::ZERO, &runs)?, &runs, PARTITIONS).await?;
    let ideal_rate: f64 =
        pauses.iter().map(|pause| default_slots() as f64 / pause.as_secs_f64()).sum();
    Ok(vec![seconds * ideal_rate / PARTITIONS as f64])
}
