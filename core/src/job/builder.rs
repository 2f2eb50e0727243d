//! Building a job.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context as _, bail};
use serde_json::Value as Json;

use super::definition::{Declaration, Definition, ParamRules, Params, Step};
use super::manifest::fingerprint;
use super::{Event, Listener, Manifest, Param, Placement, Schedule, Scheduled, State};
use super::{StepBuilder, StepShape, Tick, Transferability, probe};
use crate::error::describe;
use crate::{Error, Result, StepResult, limits};

/// A job whose parameters are a `P`. Cheap to clone.
pub struct Job<P = ()> {
    pub(crate) definition: Arc<Definition>,
    params: PhantomData<fn(P)>,
}

impl<P> Clone for Job<P> {
    fn clone(&self) -> Self {
        Self::from_definition(self.definition.clone())
    }
}

impl<P> std::fmt::Debug for Job<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.manifest().fmt(f)
    }
}

impl<P> Job<P> {
    pub(crate) fn from_definition(definition: Arc<Definition>) -> Self {
        Self { definition, params: PhantomData }
    }

    /// Its name, version, parameters and steps.
    pub fn manifest(&self) -> &Manifest {
        &self.definition.manifest
    }
}

impl<P: State> Job<P> {
    /// Starts a job. `P` is a struct with a field for each parameter, or `()`.
    pub fn builder(name: impl Into<String>) -> JobBuilder<P> {
        static BUILDERS: AtomicU64 = AtomicU64::new(0);
        let manifest = Manifest {
            name: name.into(),
            version: "1".to_owned(),
            params: probe::params_of::<P>(),
            steps: Vec::new(),
            restart_limit: None,
        };
        JobBuilder {
            id: BUILDERS.fetch_add(1, Ordering::Relaxed),
            manifest,
            steps: Vec::new(),
            rules: Rules { checks: Vec::new(), locks: Vec::new() },
            listeners: Vec::new(),
            schedules: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// Reads parameters from `NAME=VALUE` pairs, as a command line gives them.
    pub fn parse_params(&self, pairs: &[(String, String)]) -> Result<P> {
        let json = self.manifest().parse_params(pairs)?.to_string();
        decode_params(&json).map_err(|failure| self.invalid(&failure))
    }

    /// Validates parameters, and returns them as JSON.
    pub(crate) fn admit(&self, params: &P) -> Result<Json> {
        let json = encode_params(params).map_err(|failure| self.invalid(&failure))?;
        self.definition
            .params
            .admit(&json.to_string())
            .map_err(|failure| self.invalid(&failure))?;
        Ok(json)
    }

    fn invalid(&self, failure: &crate::Failure) -> Error {
        Error::Invalid(format!("job {}: {}", self.manifest().name, describe(failure)))
    }
}

/// A job that is being defined. Mistakes are reported by [`build`](Self::build).
pub struct JobBuilder<P = ()> {
    pub(super) id: u64,
    manifest: Manifest,
    pub(super) steps: Vec<Step>,
    rules: Rules<P>,
    listeners: Vec<Listener>,
    schedules: Vec<Scheduled>,
    pub(super) faults: Vec<String>,
}

impl<P: State> JobBuilder<P> {
    /// Starts a step. It runs after every step before it, unless it says otherwise.
    pub fn step(&mut self, name: impl Into<String>, kind: Transferability) -> StepBuilder<'_, P> {
        StepBuilder { job: self, settings: Declaration::new(name.into(), kind) }
    }

    /// An execution stays with nodes of its version. The default is `1`.
    pub fn version(&mut self, version: impl Into<String>) -> &mut Self {
        self.manifest.version = version.into();
        self
    }

    /// Declares a parameter that `P` does not show, as when `P` is a map, or replaces one.
    pub fn param(&mut self, param: Param) -> &mut Self {
        self.manifest.params.retain(|other| other.name != param.name);
        self.manifest.params.push(param);
        self
    }

    /// Another value of this parameter does not make another instance, and a restart may change it.
    pub fn non_identifying(&mut self, name: &str) -> &mut Self {
        match self.manifest.params.iter_mut().find(|param| param.name == name) {
            Some(param) => param.identifying = false,
            None => self.faults.push(format!("there is no parameter {name:?}")),
        }
        self
    }

    /// Checks the parameters before anything runs.
    pub fn validate(
        &mut self,
        check: impl Fn(&P) -> StepResult<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.rules.checks.push(Box::new(check));
        self
    }

    /// How often an instance may be restarted. With 0 the job is not restartable.
    pub fn restart_limit(&mut self, restarts: u32) -> &mut Self {
        self.manifest.restart_limit = Some(restarts);
        self
    }

    /// Holds a named lock from start to end. Executions that need a held lock queue.
    pub fn lock(&mut self, name: impl Into<String>) -> &mut Self {
        let name = name.into();
        self.lock_by(move |_| name.clone())
    }

    /// Holds a lock whose name depends on the parameters.
    pub fn lock_by(&mut self, name: impl Fn(&P) -> String + Send + Sync + 'static) -> &mut Self {
        self.rules.locks.push(Box::new(name));
        self
    }

    /// One execution of this job at a time, whatever its parameters. The others queue.
    pub fn one_at_a_time(&mut self) -> &mut Self {
        self.lock(limits::cut(&format!("job:{}", self.manifest.name), limits::NAME_BYTES))
    }

    /// Launches the job once at each tick, however many nodes have it.
    pub fn schedule(
        &mut self,
        schedule: Schedule,
        params: impl Fn(Tick) -> P + Send + Sync + 'static,
    ) -> &mut Self {
        let params = Arc::new(move |tick| encode_params(&params(tick)));
        self.schedules.push(Scheduled { schedule, params });
        self
    }

    /// Calls `listener` for each [`Event`] of the job. It must not block.
    pub fn listen(&mut self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) -> &mut Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Checks the definition and finishes it.
    pub fn build(mut self) -> Result<Job<P>> {
        limits::check_name("the job name", &self.manifest.name)?;
        let name = self.manifest.name.clone();
        let invalid = |why: String| Error::Invalid(format!("job {name}: {why}"));
        self.check().map_err(|failure| invalid(describe(&failure)))?;
        self.manifest.steps = self.steps.iter().map(|step| shape(step, &self.steps)).collect();
        Ok(Job::from_definition(Arc::new(Definition {
            id: self.id,
            key: self.manifest.key(),
            indexes: self.manifest.steps.iter().map(|step| step.name.clone()).zip(0..).collect(),
            manifest: self.manifest,
            steps: self.steps,
            params: Arc::new(self.rules),
            listeners: self.listeners,
            schedules: self.schedules,
        })))
    }

    fn check(&self) -> StepResult<()> {
        if let Some(fault) = self.faults.first() {
            bail!("{fault}");
        }
        limits::check_name("the version", &self.manifest.version)?;
        if !(1..=limits::STEPS).contains(&self.steps.len()) {
            bail!("it has {} steps, and must have 1 to {}", self.steps.len(), limits::STEPS);
        }
        for (index, Step { settings, .. }) in self.steps.iter().enumerate() {
            let name = &settings.name;
            limits::check_name("the step name", name)?;
            if self.steps[..index].iter().any(|earlier| earlier.settings.name == *name) {
                bail!("two steps are named {name}");
            }
            if settings.retry.is_some() && settings.transferability == Transferability::AtMostOnce {
                bail!("step {name} runs at most once, so it cannot be retried");
            }
            if settings.max_running == Some(0) || settings.placement == Placement::FixedNodes(0) {
                bail!("step {name} is limited to 0 partitions or nodes, so it could never run");
            }
        }
        self.schedules.iter().try_for_each(|scheduled| scheduled.check(&self.manifest))
    }
}

fn shape(step: &Step, steps: &[Step]) -> StepShape {
    let Declaration { name, transferability, revision, reconcile, .. } = &step.settings;
    // Naming only the nearest keeps the manifest of a long chain of steps small.
    let mut implied = vec![false; step.follows.len()];
    let mut after = Vec::new();
    for (index, earlier) in steps[..implied.len()].iter().enumerate().rev() {
        if step.follows[index] && !implied[index] {
            after.push(earlier.settings.name.clone());
            implied.iter_mut().zip(&earlier.follows).for_each(|(flag, follows)| *flag |= follows);
        }
    }
    let form = (transferability, step.splitter.is_some(), step.work.is_task(), revision);
    let signature = fingerprint(&format!("{:?} {} {} {}", form.0, form.1, form.2, form.3), 8);
    StepShape { name: name.clone(), after, signature, reconciles: reconcile.is_some() }
}

type Rule<P, Out> = Box<dyn Fn(&P) -> Out + Send + Sync>;

struct Rules<P> {
    checks: Vec<Rule<P, StepResult<()>>>,
    locks: Vec<Rule<P, String>>,
}

impl<P: State> ParamRules for Rules<P> {
    fn decode(&self, json: &str) -> StepResult<Params> {
        Ok(Arc::new(decode_params::<P>(json)?))
    }

    fn respell(&self, json: &str) -> StepResult<Json> {
        encode_params(&decode_params::<P>(json)?)
    }

    fn admit(&self, json: &str) -> StepResult<Vec<String>> {
        let params: P = decode_params(json)?;
        self.checks.iter().try_for_each(|check| check(&params))?;
        let mut locks: Vec<String> = self.locks.iter().map(|name| name(&params)).collect();
        locks.iter().try_for_each(|name| limits::check_name("the lock name", name))?;
        locks.sort();
        locks.dedup();
        Ok(locks)
    }
}

fn encode_params<P: State>(params: &P) -> StepResult<Json> {
    match serde_json::to_value(params).context("the parameters cannot be stored")? {
        Json::Null => Ok(Json::Object(Default::default())),
        object @ Json::Object(_) => Ok(object),
        _ => bail!("the parameters must be a struct with named fields, a map, or `()`"),
    }
}

fn decode_params<P: State>(json: &str) -> StepResult<P> {
    let unit = (json == "{}").then(|| serde_json::from_str("null").ok()).flatten();
    unit.map_or_else(|| serde_json::from_str(json).context("the parameters are not valid"), Ok)
}
