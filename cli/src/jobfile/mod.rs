//! Job files: a job as TOML, checked in full before anything runs.

mod export;
mod fault;
mod forms;
mod import;
mod options;
mod params;
mod partition;
mod rewrite;
mod schedule;
mod scope;
mod settings;
mod spec;
mod step;

use std::path::{Path, PathBuf};

use rowcall::{Client, ExecutionId, Job, StepResult};
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub use fault::JobFileError;
use fault::{At, Checked};
pub use params::Params;
use spec::JobSpec;

/// A job that was read from a file.
#[derive(Debug, Clone)]
pub struct JobFile {
    /// The job. Its parameters are read with [`Job::parse_params`].
    pub job: Job<Params>,
    /// The file that it was read from.
    pub path: PathBuf,
    /// The steps whose partitions are slices of files.
    readers: Vec<String>,
}

/// Reads and checks a job file. It touches no database and no data file.
pub fn load(path: &Path) -> Result<JobFile, JobFileError> {
    let text = std::fs::read_to_string(path).map_err(|error| JobFileError::unread(path, &error))?;
    let text = text.trim_prefix('\u{feff}');
    parse(path, text).map_err(|fault| fault.in_file(path, text))
}

impl JobFile {
    /// A file that a completed execution read, and that is no longer what it read.
    pub async fn changed_input(
        &self,
        client: &Client,
        execution: ExecutionId,
    ) -> StepResult<Option<PathBuf>> {
        import::changed_input(client, execution, &self.readers).await
    }
}

fn parse(path: &Path, text: &str) -> Checked<JobFile> {
    let mut keys = toml::de::DeTable::parse(text)?;
    options::gather(keys.get_mut());
    let spec = JobSpec::deserialize(toml::Deserializer::from(keys))?;
    let mut job = Job::<Params>::builder(spec.name.get_ref());
    job.version(version(text, spec.version.as_ref())?);
    let params = params::declare(&mut job, &spec.params)?;
    let names = scope::Scope::of_params(&params);
    if let Some(limit) = spec.restart_limit {
        job.restart_limit(limit);
    }
    if spec.one_at_a_time {
        job.one_at_a_time();
    }
    for lock in &spec.locks.0 {
        let name = names.template(lock.get_ref()).at(lock)?;
        job.lock_by(move |params| name.fill(&params.0));
    }
    for schedule in &spec.schedule.0 {
        schedule::add(&mut job, schedule, &params)?;
    }
    let steps = spec.step.0.iter().map(toml::Spanned::get_ref);
    let readers = steps
        .filter(|step| step.import.is_some() || step.rewrites().next().is_some())
        .map(|step| step.name.to_string())
        .collect();
    let mut flow = step::Flow::new(names);
    for step in spec.step.0 {
        flow.add(&mut job, step)?;
    }
    Ok(JobFile { job: job.build().at(&spec.name)?, path: path.to_owned(), readers })
}

/// Follows what the file means, and not its comments, spacing or order of keys. So two nodes with
/// different SQL never share an execution, whether or not anyone raised `version`.
fn version(text: &str, declared: Option<&forms::Literal>) -> Checked<String> {
    let mut meaning = serde_json::json!(toml::from_str::<toml::Table>(text)?);
    meaning.sort_all_objects();
    let hash = hex::encode(&Sha256::digest(meaning.to_string())[..4]);
    Ok(declared.map_or(hash.clone(), |declared| format!("{}+{hash}", declared.0)))
}
