use std::fmt;

/// One record is at fault, and those around it are not: the error to match in a skip predicate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct RecordError {
    /// The file that holds the record, or empty text.
    pub origin: String,
    /// The line on which the record starts, or 0.
    pub line: u64,
    /// The column at fault, if it is one column.
    pub column: Option<String>,
    /// What is wrong, and the remedy.
    pub reason: String,
    /// A value with two readings, or a column that the header lacks, is the fault of the whole file.
    pub(crate) is_of_file: bool,
}

impl RecordError {
    pub(crate) fn new(
        origin: &str,
        line: u64,
        column: Option<String>,
        reason: impl fmt::Display,
    ) -> Self {
        Self {
            origin: origin.to_owned(),
            line,
            column,
            reason: reason.to_string(),
            is_of_file: false,
        }
    }

    /// The fault of a whole file is not one that a skip predicate takes for a `RecordError`.
    pub(crate) fn into_failure(self) -> anyhow::Error {
        if self.is_of_file { anyhow::anyhow!("{self}") } else { self.into() }
    }
}

impl fmt::Display for RecordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            (!self.origin.is_empty()).then(|| self.origin.clone()),
            (self.line > 0).then(|| format!("line {}", self.line)),
            self.column.as_deref().map(|column| format!("column {}", excerpt(column))),
        ];
        let place: Vec<_> = place.into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.reason)
    }
}

/// Users' text as a message shows it: quoted, cut short, and with no control characters.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
