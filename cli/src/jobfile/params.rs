//! The parameters that a job file declares.

use rowcall::items::table::Values;
use rowcall::{JobBuilder, Param, ParamKind};
use serde::{Deserialize, Serialize};

use super::fault::{At, Checked, require};
use super::forms::{Literal, OneOrMany, ShortOr};
use super::scope::Scope;

/// The parameters of a job from a file, by name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Params(pub(super) Values);

#[derive(Deserialize, Clone, Default)]
#[serde(deny_unknown_fields)]
pub(super) struct ParamSpec {
    name: String,
    #[serde(rename = "type")]
    kind: Option<Kind>,
    choices: Option<Vec<String>>,
    default: Option<Literal>,
    #[serde(default)]
    optional: bool,
    identifying: Option<bool>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    Integer,
    Float,
    Decimal,
    Boolean,
    Date,
}

pub(super) fn declare(
    job: &mut JobBuilder<Params>,
    specs: &OneOrMany<ShortOr<String, ParamSpec>>,
) -> Checked<Vec<Param>> {
    let (mut params, mut taken) = (Vec::new(), Scope::default());
    for place in &specs.0 {
        let spec = match place.get_ref().clone() {
            ShortOr::Short(name) => ParamSpec { name, ..ParamSpec::default() },
            ShortOr::Long(spec) => spec,
        };
        taken.declare(&spec.name).at(place)?;
        let kind = match (spec.choices, spec.kind.unwrap_or(Kind::Text)) {
            (Some(choices), kind) => {
                let is_text = matches!(kind, Kind::Text) && !choices.is_empty();
                require(is_text, place, "`choices` lists the words that a text parameter may be")?;
                ParamKind::Choice(choices)
            }
            (None, Kind::Text) => ParamKind::Text,
            (None, Kind::Integer) => ParamKind::Integer,
            (None, Kind::Float) => ParamKind::Float,
            (None, Kind::Decimal) => ParamKind::Decimal,
            (None, Kind::Boolean) => ParamKind::Bool,
            (None, Kind::Date) => ParamKind::Date,
        };
        let default = spec.default.map(|Literal(text)| kind.parse(&text)).transpose();
        let wrong = |wanted| format!("the default of parameter {} must be {wanted}", spec.name);
        let default = default.map_err(wrong).at(place)?;
        let param = Param {
            required: default.is_none() && !spec.optional,
            identifying: spec.identifying.unwrap_or(true),
            default,
            ..Param::new(spec.name, kind)
        };
        job.param(param.clone());
        params.push(param);
    }
    Ok(params)
}
