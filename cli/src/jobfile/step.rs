//! Adding the steps of a file to its job.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use rowcall::items::step::{Command, Script};
use rowcall::items::table::Values;
use rowcall::{Context, JobBuilder, Output, StepRef, StepResult, Tally, limits};
use toml::Spanned;

use super::fault::{At, Checked, Fault, require};
use super::forms::OneOrMany;
use super::partition::Split;
use super::scope::Scope;
use super::settings::Settings;
use super::spec::StepSpec;
use super::{Params, export, import, rewrite};

type Job = JobBuilder<Params>;

/// It leaves room for what the steps of a chain add to the name.
const NAME_BYTES: usize = limits::NAME_BYTES - ".publish".len();

/// The steps so far.
pub(super) struct Flow {
    params: Scope,
    steps: Vec<Added>,
}

struct Added {
    name: String,
    /// What later steps wait for.
    last: StepRef,
    /// The steps that it waits for, directly or not.
    follows: BTreeSet<usize>,
    outputs: Option<(Output<Values>, Vec<String>)>,
}

impl Flow {
    pub fn new(params: Scope) -> Self {
        Self { params, steps: Vec::new() }
    }

    pub fn add(&mut self, job: &mut Job, step: Spanned<StepSpec>) -> Checked<()> {
        let spec = step.get_ref();
        let added = self.build(job, spec).map_err(|fault| fault.in_step(spec.name.get_ref()))?;
        self.steps.push(added);
        Ok(())
    }

    fn build(&self, job: &mut Job, spec: &StepSpec) -> Checked<Added> {
        let name = spec.name.get_ref().clone();
        let too_many = format!("a job takes at most {} steps", limits::STEPS);
        require(self.steps.len() < limits::STEPS, &spec.name, too_many)?;
        let is_new = self.steps.iter().all(|earlier| earlier.name != name);
        require(is_new, &spec.name, "an earlier step has the same name")?;
        require(!name.trim().is_empty(), &spec.name, "its name is empty")?;
        let is_short = name.len() <= NAME_BYTES;
        require(is_short, &spec.name, format_args!("its name is longer than {NAME_BYTES} bytes"))?;
        check_keys(spec)?;
        let after = spec.after.as_ref().map(|after| self.find(after)).transpose()?;
        let follows: BTreeSet<usize> = match &after {
            None => (0..self.steps.len()).collect(),
            Some(direct) => {
                let indirect = direct.iter().flat_map(|at| &self.steps[*at].follows);
                direct.iter().chain(indirect).copied().collect()
            }
        };
        let mut scope = self.params.clone();
        for (step, names) in follows.iter().filter_map(|at| self.steps[*at].outputs.as_ref()) {
            scope.add_outputs(*step, names).at(&spec.name)?;
        }
        let after = after.map(|after| after.iter().map(|at| self.steps[*at].last).collect());
        let settings = Settings::new(spec, scope, after)?;
        let mut outputs = None;
        let last = match spec {
            StepSpec { sql: Some(statements), .. } => sql(job, &settings, statements)?,
            StepSpec { command: Some(words), .. } => command(job, &settings, words)?,
            StepSpec { import: Some(file), .. } => import::add(job, &settings, file)?,
            StepSpec { export: Some(file), .. } => export::add(job, &settings, file)?,
            StepSpec { check: Some(condition), .. } => check(job, &settings, condition)?,
            StepSpec { query: Some(text), .. } => {
                outputs.insert(query(job, &settings, text)?).0.into()
            }
            _ => match spec.rewrites().next() {
                Some((kind, files)) => rewrite::add(job, &settings, kind, files)?,
                None => return Err(Fault::new(&spec.name, NO_WORK)),
            },
        };
        Ok(Added { name, last, follows, outputs })
    }

    fn find(&self, names: &OneOrMany<String>) -> Checked<Vec<usize>> {
        let find = |name: &Spanned<String>| {
            let found = self.steps.iter().position(|step| step.name == *name.get_ref());
            found.ok_or_else(|| format!("no step above it is named {name}")).at(name)
        };
        names.0.iter().map(find).collect()
    }
}

const NO_WORK: &str = "it needs exactly one of `sql`, `import`, `export`, `command`, `query`, `check`, \
     `sort`, `split`, `merge`";

/// Refuses a key that this kind of step would ignore.
fn check_keys(spec: &StepSpec) -> Checked<()> {
    fn only_if<T>(key: Option<&Spanned<T>>, applies: bool, why: &str) -> Checked<()> {
        key.map_or(Ok(()), |place| require(applies, place, why))
    }
    let (imports, exports) = (spec.import.is_some(), spec.export.is_some());
    let (has_sql, has_command) = (spec.sql.is_some(), spec.command.is_some());
    let works =
        [has_sql, has_command, imports, exports, spec.query.is_some(), spec.check.is_some()];
    let runs = has_sql || has_command;
    let rewrites = spec.rewrites().count();
    let reads_files = imports || rewrites > 0;
    require(works.iter().filter(|given| **given).count() + rewrites == 1, &spec.name, NO_WORK)?;
    only_if(spec.partition.as_ref(), runs, "`partition` is for `sql` and `command` steps")?;
    only_if(
        spec.chunk.as_ref(),
        reads_files || exports,
        "`chunk` is for `import`, `export`, `sort`, `split` and `merge` steps",
    )?;
    only_if(
        spec.skip_limit.as_ref(),
        reads_files,
        "`skip_limit` is for `import`, `sort`, `split` and `merge` steps",
    )?;
    let outputs = spec.outputs.as_ref().and_then(|names| names.0.first());
    only_if(outputs, spec.query.is_some(), "`outputs` is for `query` steps")
}

fn sql(job: &mut Job, settings: &Settings, statements: &OneOrMany<String>) -> Checked<StepRef> {
    let (split, scope) = Split::of(settings)?;
    require(!statements.0.is_empty(), &settings.spec.name, "`sql` lists no statement")?;
    for statement in &statements.0 {
        Script::new(statement.get_ref()).check().at(statement)?;
        scope.check_sql(statement.get_ref()).at(statement)?;
    }
    let script = Script::of(statements.to_vec());
    split.iter().try_for_each(|split| split.check_use(&script))?;
    Ok(tasks(job, settings, split, move |cx, values| {
        let script = script.clone().bind_all(values);
        async move { script.run(&cx).await }
    }))
}

fn command(
    job: &mut Job,
    settings: &Settings,
    words: &Spanned<Vec<Spanned<String>>>,
) -> Checked<StepRef> {
    let (split, scope) = Split::of(settings)?;
    let Some((program, arguments)) = words.get_ref().split_first() else {
        return Err(Fault::new(words, "`command` is a list that starts with the program"));
    };
    let arguments = arguments.iter().map(|word| scope.argument(word.get_ref()).at(word));
    let (program, arguments) =
        (Command::new(program.get_ref()), arguments.collect::<Checked<Vec<_>>>()?);
    Ok(tasks(job, settings, split, move |cx, values| {
        let command = program.clone().args(arguments.iter().map(|word| word.fill(&values)));
        async move { command.bind_all(values).run(&cx).await }
    }))
}

/// Runs `task` once, or once for each partition, with the values that it may use.
///
/// Only the split is the step's revision, so SQL that failed can be corrected and run again.
fn tasks<T: Tally, Fut: Future<Output = StepResult<T>> + Send + 'static>(
    job: &mut Job,
    settings: &Settings,
    split: Option<Split>,
    task: impl Fn(Context<Params>, Values) -> Fut + Send + Sync + 'static,
) -> StepRef {
    let (step, scope) = (settings.first(job, settings.name()), settings.scope.clone());
    let run = move |cx: Context<Params>, own: Values| {
        let call =
            scope.values(&cx).map(|values| task(cx, values.into_iter().chain(own).collect()));
        async move { call?.await }
    };
    let Some(split) = split.map(Arc::new) else {
        return step.task(move |cx| run(cx, Values::new())).into();
    };
    let (step, given) = (step.revision(split.revision()), split.clone());
    let parts = step.partitioned(move |cx| split.partitioner(&cx)).task(move |cx, stored| {
        let own = given.values(&cx, stored);
        run(cx, own)
    });
    // With no output, the master need not read every partition at the end.
    if size_of::<T>() == 0 { parts.done().into() } else { parts.sum().into() }
}

fn query(
    job: &mut Job,
    settings: &Settings,
    text: &Spanned<String>,
) -> Checked<(Output<Values>, Vec<String>)> {
    let scope = settings.scope.clone();
    scope.check_sql(text.get_ref()).at(text)?;
    let declared = settings.spec.outputs.clone().unwrap_or_default();
    require(!declared.0.is_empty(), text, "a `query` needs `outputs`: the columns to pass on")?;
    let mut later = scope.clone();
    declared.0.iter().try_for_each(|name| later.declare(name.get_ref()).at(name))?;
    let (text, names) = (text.get_ref().clone(), declared.to_vec());
    let output = settings.first(job, settings.name()).task(move |cx| {
        let (query, names) = (scope.query(&cx, &text), names.clone());
        async move { query?.row(&cx.untyped(), &names).await }
    });
    Ok((output, declared.to_vec()))
}

fn check(job: &mut Job, settings: &Settings, condition: &Spanned<String>) -> Checked<StepRef> {
    let (scope, text) = (settings.scope.clone(), condition.get_ref().clone());
    scope.check_sql(&text).at(condition)?;
    let step = settings.first(job, settings.name()).task(move |cx| {
        let (scope, text) = (scope.clone(), text.clone());
        async move {
            let (values, used) = (scope.values(&cx)?, Script::new(&text).parameters());
            let shown = values.iter().filter(|(name, _)| used.contains(*name));
            let shown: String = shown.map(|(name, value)| format!(", {name} = {value}")).collect();
            let holds = scope.query(&cx, &text)?.holds(&cx.untyped()).await?;
            ensure!(holds, "the check does not hold: {}{shown}", text.trim());
            Ok(())
        }
    });
    Ok(step.into())
}
