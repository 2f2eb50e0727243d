//! `rowcall status`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use console::Term;
use rowcall::ExecutionRow;
use rowcall::{Client, ExecutionFilter, ExecutionId, ExecutionStatus, Listing};

use super::pages::Pages;
use crate::exit::Exit;
use crate::options::{Options, duration};
use crate::terminal::print;
use crate::view::detail::Detail;
use crate::view::{lists, paragraphs};

/// How many unfinished executions of a page are looked into for their note.
const LOOKED_INTO: usize = 30;
const WATCH_PAUSE: Duration = Duration::from_secs(1);
const NONE: &str = "No executions.";

#[derive(Args)]
pub(crate) struct Status {
    /// The execution to show
    #[arg(conflicts_with_all = ["job", "status", "since", "latest", "limit", "after"])]
    id: Option<ExecutionId>,
    /// Keep showing it; with an ID, until it ends, and then exit as `run` does
    #[arg(long, short)]
    watch: bool,
    /// Only executions of this job
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Only those with these statuses, such as failed,stopped
    #[arg(long, value_delimiter = ',')]
    status: Vec<ExecutionStatus>,
    /// Only those launched within this time, such as 12h
    #[arg(long, value_name = "AGE", value_parser = duration)]
    since: Option<Duration>,
    /// Leave out those that a restart or a fresh run has followed
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    pages: Pages,
}

impl Status {
    pub(super) async fn run(self, options: &Options) -> Result<Exit> {
        let client = options.client().await?;
        let Self { id, watch: is_watched, job, status, since, latest, pages } = self;
        let filter = ExecutionFilter { job, statuses: status, since, latest };
        let fetch = async |paging| client.executions(&filter, paging).await;
        match (id, is_watched) {
            (None, false) => {
                pages.print(options, NONE, fetch, async |p| list(&client, p).await).await?
            }
            (None, true) => {
                let frame = async || {
                    let page = fetch(pages.screen()).await?;
                    let table = list(&client, &page).await;
                    Ok((options.render(&page.items, || table)?, None))
                };
                watch(options, frame).await?;
            }
            (Some(id), false) => {
                let detail = Detail::read(&client, id).await?;
                options.print(&detail.report, || paragraphs(detail.parts()))?;
            }
            (Some(id), true) => {
                let frame = async || {
                    let detail = Detail::read(&client, id).await?;
                    let (status, mut parts) = (detail.report.execution.status, detail.parts());
                    if status.is_live() {
                        // The problems move up, since a low window cuts off the end.
                        parts[1..].rotate_right(1);
                    }
                    let exit = (!status.is_live()).then(|| Exit::of_status(status));
                    Ok((options.render(&detail.report, || paragraphs(parts))?, exit))
                };
                return watch(options, frame).await;
            }
        }
        Ok(Exit::Done)
    }
}

async fn list(client: &Client, page: &Listing<ExecutionRow>) -> String {
    let mut reports = Vec::new();
    let unfinished = page.items.iter().filter(|row| row.status != ExecutionStatus::Completed);
    for row in unfinished.take(LOOKED_INTO) {
        // Its row is worth showing without the note.
        reports.extend(client.report(row.id).await);
    }
    if page.items.is_empty() {
        NONE.to_owned()
    } else {
        lists::executions(&page.items, &reports, page.now)
    }
}

/// Shows frames until one comes with an exit code. It waits out an outage of the database.
async fn watch(
    options: &Options,
    frame: impl AsyncFn() -> Result<(String, Option<Exit>)>,
) -> Result<Exit> {
    let (screen, mut drawn) = (Term::stdout(), 0);
    let redraws = screen.is_term() && !options.json;
    loop {
        let began = Instant::now();
        let (mut text, exit) = match frame().await {
            Err(error) if is_outage(&error) => {
                tracing::warn!(%error, "the database is out of reach");
                drawn = 0;
                tokio::time::sleep(WATCH_PAUSE).await;
                continue;
            }
            frame => frame?,
        };
        if redraws {
            screen.clear_last_lines(drawn)?;
            if exit.is_none() {
                text = fitted(&text, &screen);
            }
            drawn = text.split('\n').count();
        } else if !options.json && exit.is_none() {
            text.push('\n');
        }
        let is_read = print(&text)?;
        if exit.is_some() || !is_read {
            return Ok(exit.unwrap_or(Exit::Stopped));
        }
        tokio::time::sleep(WATCH_PAUSE.max(began.elapsed() * 4).min(WATCH_PAUSE * 10)).await;
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(rowcall::Error::db_kind).is_some_and(|kind| kind.is_outage())
}

/// Lines that wrapped or scrolled away could not be drawn over.
fn fitted(text: &str, screen: &Term) -> String {
    let (height, width) = screen.size();
    let lines = text.lines().take(usize::from(height).saturating_sub(1));
    lines.map(|line| console::truncate_str(line, width.into(), "…")).collect::<Vec<_>>().join("\n")
}
