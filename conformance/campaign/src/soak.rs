//! Watches what long-lived workers use.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::cluster::Cluster;

pub const LONG_LIVED: usize = 2;
const INTERVAL: Duration = Duration::from_secs(5);
/// What `usage` in worker.sh prints, and the growth that is only noise.
const GAUGES: [(&str, u64); 5] =
    [("KiB resident", 2048), ("threads", 3), ("open files", 6), ("connections", 3), ("tasks", 8)];

/// Prints each gauge's median in each quarter of the run, and returns those that grew. The first
/// quarter is left for pools and caches to fill.
pub async fn watch(cluster: &Cluster, end: Instant) -> Result<Vec<String>> {
    let mut samples = vec![Vec::<Vec<u64>>::new(); LONG_LIVED];
    while Instant::now() + INTERVAL < end {
        tokio::time::sleep(INTERVAL).await;
        for (worker, samples) in cluster.workers.iter().zip(&mut samples) {
            let worker = worker.lock().await;
            let usage = worker.host.run("usage").await?;
            samples.push(usage.lines().map(str::parse).collect::<Result<_, _>>()?);
            cluster.journal.note(&format!("usage of {}: {:?}", worker.name(), samples.last()));
        }
    }
    let mut grown = Vec::new();
    for (worker, samples) in samples.iter().enumerate() {
        ensure!(samples.len() >= 4, "too few samples; give the run more seconds");
        for (gauge, (name, noise)) in GAUGES.into_iter().enumerate() {
            let medians = [0, 1, 2, 3].map(|quarter| {
                let part = &samples[samples.len() * quarter / 4..samples.len() * (quarter + 1) / 4];
                let mut values: Vec<u64> = part.iter().map(|sample| sample[gauge]).collect();
                values.sort();
                values[values.len() / 2]
            });
            let line = format!("{name} of worker {worker}, by quarter: {medians:?}");
            println!("{:>8}  {line}", samples.len());
            grown.extend((medians[3] > medians[1] + noise).then_some(line));
        }
    }
    Ok(grown)
}
