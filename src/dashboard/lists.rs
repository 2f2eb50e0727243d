//! The pages that are one long list, with filters.

use std::str::FromStr;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};

use super::page::{Pager, Place, Subject};
use super::text::{Count, Described, Millis, Stored, Timed};
use crate::ExecutionRow;
use crate::{Client, Error, ExecutionFilter, ExecutionId, ExecutionStatus, HistoryEntry};
use crate::{HistoryFilter, Paging, PartitionFilter, PartitionReport, PartitionStatus, Result};
use crate::{SkippedRecord, Status};

const ROWS: u32 = 50;

/// The query string of any list. A form sends an empty value for "any".
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Filters {
    #[serde(skip_serializing)]
    after: Option<i64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    job: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    step: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    hours: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retried: bool,
}

impl Filters {
    fn paging(&self) -> Paging {
        Paging { after: self.after, limit: ROWS }
    }

    fn pager(&self, next: Option<i64>) -> Pager {
        Pager::new(self, self.after, next)
    }
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(name: &str, value: &str) -> Result<Option<T>> {
    let parsed = Some(value).filter(|value| !value.is_empty()).map(str::parse).transpose();
    parsed.map_err(|why| Error::Invalid(format!("{name} is {value:?}: {why}")))
}

#[derive(Template)]
#[template(path = "executions.html")]
struct Executions {
    place: Place,
    filters: Filters,
    pager: Pager,
    now: i64,
    jobs: Vec<String>,
    executions: Vec<ExecutionRow>,
}

pub(super) async fn executions(
    place: Place,
    State(client): State<Client>,
    Query(filters): Query<Filters>,
) -> Response {
    let page = async {
        let hours = parsed::<u32>("hours", &filters.hours)?;
        let filter = ExecutionFilter {
            job: parsed("job", &filters.job)?,
            statuses: Vec::from_iter(parsed("status", &filters.status)?),
            since: hours.map(|hours| Duration::from_hours(hours.into())),
            latest: false,
        };
        let found = client.executions(&filter, filters.paging()).await?;
        let mut jobs: Vec<String> = client.jobs().await?.into_iter().map(|job| job.name).collect();
        jobs.dedup();
        let (pager, now, executions) = (filters.pager(found.next), found.now, found.items);
        Ok(Executions { place: place.clone(), filters, pager, now, jobs, executions })
    };
    place.show(page).await
}

#[derive(Template)]
#[template(path = "partitions.html")]
struct Partitions {
    place: Place,
    id: ExecutionId,
    filters: Filters,
    pager: Pager,
    now: i64,
    partitions: Vec<PartitionReport>,
}

pub(super) async fn partitions(
    place: Place,
    State(client): State<Client>,
    Path(Subject { id }): Path<Subject>,
    Query(filters): Query<Filters>,
) -> Response {
    let page = async {
        let statuses = Vec::from_iter(parsed("status", &filters.status)?);
        let filter = PartitionFilter { statuses, retried: filters.retried, node: None };
        let found = client.partitions(id, Some(&filters.step), &filter, filters.paging()).await?;
        let (pager, now, partitions) = (filters.pager(found.next), found.now, found.items);
        Ok(Partitions { place: place.clone(), id, filters, pager, now, partitions })
    };
    place.show(page).await
}

#[derive(Template)]
#[template(path = "skips.html")]
struct Skips {
    place: Place,
    id: ExecutionId,
    pager: Pager,
    skips: Vec<SkippedRecord>,
}

pub(super) async fn skips(
    place: Place,
    State(client): State<Client>,
    Path(Subject { id }): Path<Subject>,
    Query(filters): Query<Filters>,
) -> Response {
    let page = async {
        let step = Some(filters.step.as_str()).filter(|step| !step.is_empty());
        let found = client.skips(id, step, filters.paging()).await?;
        Ok(Skips { place: place.clone(), id, pager: filters.pager(found.next), skips: found.items })
    };
    place.show(page).await
}

#[derive(Template)]
#[template(path = "history.html")]
struct History {
    place: Place,
    id: ExecutionId,
    pager: Pager,
    history: Vec<HistoryEntry>,
}

pub(super) async fn history(
    place: Place,
    State(client): State<Client>,
    Path(Subject { id }): Path<Subject>,
    Query(filters): Query<Filters>,
) -> Response {
    let page = async {
        let found = client.history(id, HistoryFilter::default(), filters.paging()).await?;
        let (pager, history) = (filters.pager(found.next), found.items);
        Ok(History { place: place.clone(), id, pager, history })
    };
    place.show(page).await
}
