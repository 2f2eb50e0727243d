//! The names that a step may use, as `:name` in SQL and `{name}` in a path, and their values.

use anyhow::{bail, ensure};
use rowcall::items::step::Script;
use rowcall::items::table::{Query, Scalar, Values};
use rowcall::{Context, Output, Param, ParamKind, StepResult};

use super::Params;

/// The job's parameters, the outputs of the steps that this one waits for, and its partition's values.
#[derive(Clone, Default)]
pub(super) struct Scope {
    names: Vec<String>,
    /// The parameters that are stored as text and bound as numbers.
    decimals: Vec<String>,
    outputs: Vec<Output<Values>>,
}

impl Scope {
    pub fn of_params(params: &[Param]) -> Self {
        let name = |param: &Param| param.name.clone();
        let decimals = params.iter().filter(|param| param.kind == ParamKind::Decimal);
        Self {
            names: params.iter().map(name).collect(),
            decimals: decimals.map(name).collect(),
            outputs: Vec::new(),
        }
    }

    pub fn declare(&mut self, name: &str) -> StepResult<()> {
        ensure!(is_name(name), "{name:?} is no name: use letters, digits and `_`, a letter first");
        // The environment of a command has them in upper case.
        let is_taken = self.names.iter().any(|other| other.to_uppercase() == name.to_uppercase());
        ensure!(!is_taken, "the name {name} is already that of a parameter or an output");
        self.names.push(name.to_owned());
        Ok(())
    }

    pub fn add_outputs(&mut self, step: Output<Values>, names: &[String]) -> StepResult<()> {
        self.outputs.push(step);
        names.iter().try_for_each(|name| self.declare(name))
    }

    pub fn knows(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// An optional parameter that is not given, and an output of a skipped step, are NULL.
    pub fn values(&self, cx: &Context<Params>) -> StepResult<Values> {
        let mut values: Values =
            self.names.iter().map(|name| (name.clone(), Scalar::Null)).collect();
        values.extend(cx.params().0.iter().map(|(name, value)| match value {
            Scalar::Text(text) if self.decimals.contains(name) => {
                (name.clone(), Scalar::Decimal { decimal: text.clone() })
            }
            _ => (name.clone(), value.clone()),
        }));
        for step in &self.outputs {
            values.extend(cx.output_if_run(*step)?.unwrap_or_default());
        }
        Ok(values)
    }

    /// Refuses SQL with a parameter that has no value here.
    pub fn check_sql(&self, sql: &str) -> StepResult<()> {
        let used = Script::new(sql).parameters();
        used.iter().try_for_each(|name| self.check_known(name, &format!(":{name}")))
    }

    /// A query with every value of this scope bound.
    pub fn query(&self, cx: &Context<Params>, sql: &str) -> StepResult<Query> {
        Ok(Query::new(sql).bind_all(self.values(cx)?))
    }

    /// Reads text in which `{name}` is to be filled in, and `{{` and `}}` are braces.
    pub fn template(&self, text: &str) -> StepResult<Template> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            pieces.push(Piece::Text(rest[..at].to_owned()));
            rest = match (after.strip_prefix(brace), after.split_once('}')) {
                (Some(after), _) => {
                    pieces.push(Piece::Text(brace.to_owned()));
                    after
                }
                (None, Some((name, after))) if brace == "{" && is_name(name) => {
                    self.check_known(name, &format!("{{{name}}}"))?;
                    pieces.push(Piece::Name(name.to_owned()));
                    after
                }
                _ => bail!("{text:?} has a brace that is no `{{name}}`: double it to keep it"),
            };
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Template(pieces))
    }

    /// Reads an argument of a command. Other braces are its own, as those of `awk` and `find` are.
    pub fn argument(&self, text: &str) -> StepResult<Template> {
        let (mut pieces, mut kept) = (Vec::new(), 0);
        for (at, _) in text.match_indices('{').filter(|(at, _)| !text[..*at].ends_with('$')) {
            let name = text[at + 1..].split_once('}').map_or("", |(name, _)| name);
            if self.knows(name) {
                ensure!(
                    !text.contains(char::is_whitespace),
                    "{{{name}}} is not filled into an argument with spaces, where a shell might run \
                     its value: read the variable ROWCALL_PARAM_{} instead",
                    name.to_uppercase()
                );
                pieces
                    .extend([Piece::Text(text[kept..at].to_owned()), Piece::Name(name.to_owned())]);
                kept = at + name.len() + 2;
            }
        }
        pieces.push(Piece::Text(text[kept..].to_owned()));
        Ok(Template(pieces))
    }

    pub fn check_known(&self, name: &str, written: &str) -> StepResult<()> {
        let known = if self.names.is_empty() { "none".to_owned() } else { self.names.join(", ") };
        ensure!(
            self.knows(name),
            "{written} has no value: declare it in `params`, or in the `outputs` of a step that \
             this one waits for. The names here are: {known}"
        );
        Ok(())
    }
}

fn is_name(text: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    text.starts_with(|c: char| is_part(c) && !c.is_numeric()) && text.chars().all(is_part)
}

/// Text with names to fill in.
#[derive(Clone, Debug)]
pub(super) struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Name(String),
}

impl Template {
    pub fn fill(&self, values: &Values) -> String {
        let filled = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Name(name) => values.get(name).map(Scalar::to_string).unwrap_or_default(),
        });
        filled.collect()
    }
}
