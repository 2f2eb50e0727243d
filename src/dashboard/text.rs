//! Numbers, times and stored text, as they are shown.

use std::fmt::{self, Write};

use askama::filters::{Escaper, Html};
use serde_json::Value as Json;

use crate::limits::PARAMS_BYTES;
use crate::{Elapsed, PartitionStatus, conceal, conceal_json};
use crate::{ExecutionRow, PartitionRow};

/// Escapes everything that a template prints. Beyond HTML, it masks passwords, and spells out the
/// characters that turn text around or that a terminal would obey when they are pasted.
#[derive(Clone, Copy)]
pub(crate) struct AsText;

impl Escaper for AsText {
    fn write_escaped_str<W: Write>(&self, mut page: W, text: &str) -> fmt::Result {
        conceal(text).chars().try_for_each(|c| match c {
            '\n' | '\t' => page.write_char(c),
            '\0'..='\u{1f}'
            | '\u{7f}'..='\u{9f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                write!(page, "{}", c.escape_default())
            }
            _ => Html.write_escaped_char(&mut page, c),
        })
    }
}

/// A number of milliseconds: a length of time, or a moment since 1970.
pub(super) trait Millis: Copy + Into<i64> {
    fn span(self) -> String {
        Elapsed(self.into()).to_string()
    }

    fn utc(self, format: &str) -> String {
        let moment = chrono::DateTime::from_timestamp_millis(self.into()).unwrap_or_default();
        moment.format(format).to_string()
    }

    fn moment(self) -> String {
        self.utc("%Y-%m-%d %H:%M:%S")
    }
}

impl Millis for i64 {}

pub(super) trait Count: Copy + Into<u64> {
    /// With commas between the thousands.
    fn grouped(self) -> String {
        match self.into() {
            small @ ..1000 => small.to_string(),
            large => format!("{},{:03}", (large / 1000).grouped(), large % 1000),
        }
    }
}

impl Count for u32 {}
impl Count for u64 {}

pub(super) trait Ratio: Copy + Into<f64> {
    fn rate(self) -> String {
        match self.into() {
            slow @ ..10.0 => format!("{slow:.2}"),
            fast => (fast.round() as u64).grouped(),
        }
    }

    /// Rounded down, so that only what is whole shows 100.
    fn percent(self) -> u32 {
        (self.into() * 100.0) as u32
    }
}

impl Ratio for f64 {}

pub(super) trait Stored: AsRef<str> {
    /// Passwords are masked first, since one that is cut in two would not be found.
    fn excerpt(&self) -> String {
        let text = conceal(self.as_ref());
        let end = text.floor_char_boundary(160);
        format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
    }

    /// JSON, unless there is too much to search for passwords at each refresh.
    fn json(&self) -> Json {
        let mut json = match self.as_ref() {
            text if text.len() > PARAMS_BYTES => format!("{} bytes", text.len()).into(),
            text => serde_json::from_str(text).unwrap_or_default(),
        };
        conceal_json(&mut json);
        json
    }
}

impl Stored for String {}

pub(super) trait Described {
    /// Names and values.
    fn parameters(&self) -> Vec<(String, String)>;
}

impl Described for ExecutionRow {
    fn parameters(&self) -> Vec<(String, String)> {
        let Json::Object(params) = self.params.json() else { return Vec::new() };
        let shown = |(name, value)| match value {
            Json::String(text) => (name, text.excerpt()),
            other => (name, other.to_string().excerpt()),
        };
        params.into_iter().map(shown).collect()
    }
}

pub(super) trait Timed {
    /// Its start and its end, or nothing if it has not run.
    fn times(&self) -> Option<(i64, Option<i64>)>;

    fn took(&self, now: &i64) -> String {
        self.times().map(|(from, to)| (to.unwrap_or(*now) - from).span()).unwrap_or_default()
    }
}

impl Timed for ExecutionRow {
    fn times(&self) -> Option<(i64, Option<i64>)> {
        Some((self.started_at?, self.ended_at))
    }
}

impl Timed for PartitionRow {
    fn times(&self) -> Option<(i64, Option<i64>)> {
        // One that was released keeps the time of its last claim.
        let has_run = self.ended_at.is_some() || self.status == PartitionStatus::Claimed;
        Some((self.started_at.filter(|_| has_run)?, self.ended_at))
    }
}
