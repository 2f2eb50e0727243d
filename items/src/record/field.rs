//! One field as a serde value, read by its file's spelling.

use std::any::type_name;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{Deserializer, Error as _, Visitor};

use super::Value;
use super::deserialize::Error;
use crate::spelling::{Spelling, SpellingError};

pub(super) struct Field<'a> {
    pub value: Value<'a>,
    pub spelling: &'a Spelling,
}

impl<'a> Field<'a> {
    fn text(&self) -> Result<&'a str, Error> {
        self.value.text().ok_or_else(|| Error::custom("a value is required"))
    }

    fn read<T>(
        &self,
        read: fn(&Spelling, &'a str) -> Result<T, SpellingError>,
    ) -> Result<T, Error> {
        Ok(read(self.spelling, self.text()?)?)
    }

    /// The canonical text for a date or a decimal, or `None` if `T` is neither.
    ///
    /// Such types all ask serde for a string, so only their names tell them from text. Going by name
    /// serves chrono, jiff, rust_decimal and bigdecimal alike, and depends on none of them.
    fn canonical<T>(&self) -> Result<Option<String>, Error> {
        let path = type_name::<T>();
        let Some((krate, path)) = path.split_once("::") else { return Ok(None) };
        if !["chrono", "jiff", "rust_decimal", "bigdecimal"].contains(&krate) {
            return Ok(None);
        }
        Ok(Some(match path.split('<').next().and_then(|path| path.rsplit("::").next()) {
            Some("Decimal" | "BigDecimal") => self.read(Spelling::decimal)?.into_owned(),
            Some("NaiveDate" | "Date") => self.read(Spelling::date)?.to_string(),
            Some("NaiveTime") => self.read(Spelling::time)?.to_string(),
            Some("NaiveDateTime" | "DateTime" | "Timestamp") => {
                self.read(Spelling::timestamp)?.to_string()
            }
            _ => return Ok(None),
        }))
    }

    fn json(&self) -> Result<serde_json::Deserializer<serde_json::de::StrRead<'a>>, Error> {
        self.text().map(serde_json::Deserializer::from_str)
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            let integer = self.read(Spelling::integer)?;
            match (i64::try_from(integer), u64::try_from(integer)) {
                (Ok(integer), _) => visitor.visit_i64(integer),
                (_, Ok(integer)) => visitor.visit_u64(integer),
                _ => visitor.visit_i128(integer),
            }
        }
    )*};
}

/// A field that is to fill a list, a map or a struct holds it as JSON.
macro_rules! nested {
    ($($method:ident($($arg:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value, Error> {
            let mut json = self.json()?;
            let value = json.$method($($arg,)* visitor).map_err(Error::custom)?;
            json.end().map(|()| value).map_err(Error::custom)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Field<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Some(canonical) = self.canonical::<V::Value>()? {
            return visitor.visit_string(canonical);
        }
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Number(_) | Value::Json(_) => {
                self.json()?.deserialize_any(visitor).map_err(Error::custom)
            }
        }
    }

    /// A `String` has no NULL, so an empty field is empty text.
    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.canonical::<V::Value>()? {
            Some(canonical) => visitor.visit_string(canonical),
            None => visitor.visit_borrowed_str(self.value.text().unwrap_or_default()),
        }
    }

    /// A file with every field in quotes spells a missing number `""`.
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let holds_text =
            || ["String", "str", "Value"].iter().any(|name| type_name::<V::Value>().contains(name));
        match self.value {
            Value::Null => visitor.visit_none(),
            Value::Text(text) if text.trim().is_empty() && !holds_text() => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.read(Spelling::boolean)?)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(self.read(Spelling::float)?)
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Json(_) => self.deserialize_seq(visitor),
            _ => visitor.visit_borrowed_bytes(self.text()?.as_bytes()),
        }
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Value::Json(_) = self.value {
            return self.json()?.deserialize_enum(name, variants, visitor).map_err(Error::custom);
        }
        let text = self.text()?;
        let variant = super::Header::position_among(variants, text).map_or(text, |n| variants[n]);
        visitor.visit_enum(BorrowedStrDeserializer::new(variant))
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }
    same_as!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    same_as!(deserialize_f64: deserialize_f32);
    same_as!(deserialize_bytes: deserialize_byte_buf);
    same_as!(deserialize_unit: deserialize_ignored_any);
    nested! {
        deserialize_seq()
        deserialize_map()
        deserialize_tuple(len: usize)
        deserialize_unit_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }
}
