//! Values that may be written in more than one way. Unlike serde's untagged enums, these keep the
//! line and the wording of a mistake inside them.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{
    Deserialize, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};
use toml::Spanned;

/// A list, or one item with no brackets around it. Each item knows its place.
#[derive(Debug, Clone)]
pub(super) struct OneOrMany<T>(pub Vec<Spanned<T>>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> OneOrMany<T> {
    pub fn to_vec(&self) -> Vec<T> {
        self.0.iter().map(|item| item.get_ref().clone()).collect()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = Spanned::<Shape<T, T, Vec<Spanned<T>>>>::deserialize(deserializer)?;
        let span = whole.span();
        Ok(Self(match whole.into_inner() {
            Shape::Plain(one) | Shape::Table(one) => vec![Spanned::new(span, one)],
            Shape::List(many) => many,
        }))
    }
}

/// A word or a number that stands for a table with that one key, as `retry = 3` does.
#[derive(Debug, Clone)]
pub(super) enum ShortOr<Short, Long> {
    Short(Short),
    Long(Long),
}

impl<'de, S: Deserialize<'de>, L: Deserialize<'de>> Deserialize<'de> for ShortOr<S, L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Shape::<S, L, S>::deserialize(deserializer)? {
            Shape::Plain(short) | Shape::List(short) => Self::Short(short),
            Shape::Table(long) => Self::Long(long),
        })
    }
}

enum Shape<P, T, L> {
    Plain(P),
    Table(T),
    List(L),
}

struct ShapeVisitor<S>(PhantomData<S>);

impl<'de, P: Deserialize<'de>, T: Deserialize<'de>, L: Deserialize<'de>> Deserialize<'de>
    for Shape<P, T, L>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor::<Self>(PhantomData))
    }
}

impl<'de, P: Deserialize<'de>, T: Deserialize<'de>, L: Deserialize<'de>> Visitor<'de>
    for ShapeVisitor<Shape<P, T, L>>
{
    type Value = Shape<P, T, L>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, a whole number, a list or a table")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        P::deserialize(text.into_deserializer()).map(Shape::Plain)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        P::deserialize(number.into_deserializer()).map(Shape::Plain)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(Shape::Table)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        L::deserialize(SeqAccessDeserializer::new(list)).map(Shape::List)
    }
}

/// A length of time such as `500ms`, `90s` or `2h`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Period(pub Duration);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Literal::deserialize(deserializer)?.0;
        let period = humantime::parse_duration(&text).ok().filter(|period| !period.is_zero());
        period.map(Self).ok_or_else(|| {
            D::Error::custom(format!("{text:?} is no length of time such as \"500ms\" or \"2h\""))
        })
    }
}

/// A text, number, boolean or date, as it would be typed on a command line.
#[derive(Debug, Clone, serde::Serialize)]
pub(super) struct Literal(pub String);

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Float(number) => {
                let text = number.to_string();
                // TOML reads it as a float, which is sure to keep only so many digits.
                if text.replace(['-', '.'], "").trim_start_matches('0').len() > f64::DIGITS as usize
                {
                    return Err(D::Error::custom("put a number of so many digits in quotes"));
                }
                text
            }
            toml::Value::Boolean(flag) => flag.to_string(),
            toml::Value::Datetime(moment) => moment.to_string(),
            _ => return Err(D::Error::custom("expected one value, not a list or a table")),
        }))
    }
}
