//! Running one process, and summing several runs up.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rowcall::sql::{Rows, Sql};
use wait4::Wait4;

#[derive(Clone)]
pub struct Sample {
    pub seconds: f64,
    pub megabytes: f64,
    /// What a `--one` process printed.
    pub figures: Vec<f64>,
}

/// A measurement that this binary makes in a process of its own.
pub fn one(name: &str, url: &str, arguments: &[&str]) -> Result<Sample> {
    timed(Command::new(std::env::current_exe()?).args(["--one", name, url]).args(arguments))
}

/// From the start of the process to its exit.
pub fn timed(command: &mut Command) -> Result<Sample> {
    let log = tempfile::NamedTempFile::new()?;
    let began = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(log.reopen()?).spawn()?;
    // Only the start is kept, since later children would start with this one's peak of memory.
    let (mut stdout, mut output) = (child.stdout.take().context("no standard output")?, Vec::new());
    stdout.by_ref().take(4096).read_to_end(&mut output)?;
    std::io::copy(&mut stdout, &mut std::io::sink())?;
    let output = String::from_utf8_lossy(&output);
    let ended = child.wait4()?;
    let seconds = began.elapsed().as_secs_f64();
    let program = command.get_program();
    ensure!(
        ended.status.success(),
        "{program:?} failed: {output}{}",
        std::fs::read_to_string(log.path())?
    );
    let figures = output.split_whitespace().map_while(|word| word.parse().ok()).collect();
    Ok(Sample { seconds, megabytes: ended.rusage.maxrss as f64 / 1e6, figures })
}

/// The value below which this share of the values lie.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
}

pub fn median(samples: &[Sample], figure: impl Fn(&Sample) -> f64) -> f64 {
    quantile(samples.iter().map(figure), 0.5)
}

/// The median and the 99th percentile, in milliseconds.
pub fn spread(times: &[Duration]) -> Vec<f64> {
    [0.5, 0.99]
        .map(|share| quantile(times.iter().map(|time| time.as_secs_f64() * 1e3), share))
        .into()
}

pub async fn execute(url: &str, statements: &[&str]) -> Result<()> {
    let mut session = rowcall::connect(url).await?.dialect().acquire().await?;
    for statement in statements {
        session.execute(&Sql::new(*statement)).await?;
    }
    Ok(())
}

pub async fn query(url: &str, text: &str) -> Result<Rows> {
    Ok(rowcall::connect(url).await?.dialect().acquire().await?.query(&Sql::new(text)).await?)
}

/// The transactions a second that PostgreSQL sees while nothing is asked of its other clients. An
/// idle client's statements are each one.
pub async fn idle_statements(url: &str) -> Result<f64> {
    const WATCH: Duration = Duration::from_secs(15);
    let count = async || {
        let text = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()";
        anyhow::Ok(query(url, text).await?.scalar::<i64>()?)
    };
    // A backend may take this long to report what it did before it went idle.
    tokio::time::sleep(Duration::from_secs(12)).await;
    let (first, second) = (count().await?, count().await?);
    tokio::time::sleep(WATCH).await;
    Ok((count().await? - second - (second - first)) as f64 / WATCH.as_secs_f64())
}
