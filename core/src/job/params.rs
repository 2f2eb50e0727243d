//! The schema of a job's parameters, and reading them from text.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::Manifest;
use crate::{Error, Result};

/// One parameter of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Param {
    /// Its name.
    pub name: String,
    /// How it is read from text.
    pub kind: ParamKind,
    /// Whether a launch must give it.
    pub required: bool,
    /// Whether another value makes another instance.
    pub identifying: bool,
    /// The value that it has when a launch from text does not give it.
    pub default: Option<Json>,
}

impl Param {
    /// A required, identifying parameter.
    pub fn new(name: impl Into<String>, kind: ParamKind) -> Self {
        Self { name: name.into(), kind, required: true, identifying: true, default: None }
    }
}

/// How a parameter is read from text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParamKind {
    /// As it is.
    Text,
    /// A whole number.
    Integer,
    /// Any finite number.
    Float,
    /// An exact number such as `-12.50`, stored as text with no zeros that say nothing.
    Decimal,
    /// `true` or `false`.
    Bool,
    /// Year, month and day.
    Date,
    /// One of these words.
    Choice(Vec<String>),
    /// JSON, for lists and nested values.
    Json,
}

impl ParamKind {
    /// The canonical value, or what was expected.
    pub fn parse(&self, text: &str) -> Result<Json, String> {
        let trimmed = text.trim();
        let value = match self {
            Self::Text => Some(text.into()),
            Self::Integer => (trimmed.parse::<i64>().map(Json::from).ok())
                .or_else(|| trimmed.parse::<u64>().map(Json::from).ok()),
            Self::Float => {
                trimmed.parse().ok().and_then(serde_json::Number::from_f64).map(Json::from)
            }
            Self::Decimal => plain_decimal(trimmed).map(Json::from),
            Self::Bool => trimmed.to_ascii_lowercase().parse::<bool>().ok().map(Json::from),
            // With two digits first, it could as well be a day.
            Self::Date if trimmed.find('-') != Some(4) => None,
            Self::Date => trimmed.parse::<chrono::NaiveDate>().ok().map(|d| d.to_string().into()),
            Self::Choice(words) => (words.iter().find(|word| *word == trimmed))
                .or_else(|| words.iter().find(|word| word.eq_ignore_ascii_case(trimmed)))
                .map(|word| word.as_str().into()),
            Self::Json => serde_json::from_str(text).ok(),
        };
        value.ok_or_else(|| match self {
            Self::Integer => "a whole number".to_owned(),
            Self::Float => "a number".to_owned(),
            Self::Decimal => {
                format!("a number such as 1234.50, of at most {DECIMAL_DIGITS} digits")
            }
            Self::Bool => "true or false".to_owned(),
            Self::Date => "a date such as 2026-01-31".to_owned(),
            Self::Choice(words) => format!("one of {}", words.join(", ")),
            Self::Text | Self::Json => "JSON".to_owned(),
        })
    }
}

/// What every database can compute with.
const DECIMAL_DIGITS: usize = 30;

/// One spelling for each number, so that `12.50` and `12.5` are one instance.
fn plain_decimal(text: &str) -> Option<String> {
    let unsigned = text.trim_prefix(['-', '+']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = is_digits(whole) && is_digits(fraction);
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let digits = whole.len() + fraction.len();
    let sign = if text.starts_with('-') && digits > 0 { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    (is_number && digits <= DECIMAL_DIGITS).then(|| format!("{sign}{whole:0>1}{point}{fraction}"))
}

impl Manifest {
    /// Reads `NAME=VALUE` pairs into the job's parameters, as a JSON object.
    pub fn parse_params(&self, pairs: &[(String, String)]) -> Result<Json> {
        let invalid = |why: String| Error::Invalid(format!("job {}: {why}", self.name));
        let mut values = Map::new();
        for (name, text) in pairs {
            let Some(param) = self.params.iter().find(|param| param.name == *name) else {
                let known: Vec<&str> = self.params.iter().map(|p| p.name.as_str()).collect();
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(invalid(format!("there is no parameter {name:?}; it takes {known}")));
            };
            let value = param.kind.parse(text).map_err(|wanted| {
                let text = crate::limits::cut(text, 80);
                invalid(format!("parameter {name} must be {wanted}, and is {text:?}"))
            })?;
            if values.insert(name.clone(), value).is_some() {
                return Err(invalid(format!("parameter {name} is given twice")));
            }
        }
        for Param { name, default, .. } in &self.params {
            if let Some(default) = default {
                values.entry(name).or_insert_with(|| default.clone());
            }
        }
        match self.params.iter().find(|param| param.required && !values.contains_key(&param.name)) {
            Some(Param { name, .. }) => {
                Err(invalid(format!("parameter {name} is missing; give it with `-p {name}=VALUE`")))
            }
            None => Ok(Json::Object(values)),
        }
    }
}
