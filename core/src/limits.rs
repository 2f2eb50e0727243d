//! The stated limits, the same on every database.

use serde::Serialize;

use crate::Error;

/// The most bytes in the name of a job, version, step, partition, lock or node.
pub const NAME_BYTES: usize = 255;
/// The most bytes in a job's parameters, as JSON.
pub const PARAMS_BYTES: usize = 64 << 10;
/// The most bytes in a partition's input, a checkpoint, an intent or an output, as JSON.
pub const STATE_BYTES: usize = 4 << 20;
/// The most steps in a job.
pub const STEPS: usize = 1_000;
/// The most partitions in a step.
pub const PARTITIONS: usize = 10_000_000;
/// A stored error or reason is cut to this many bytes.
pub const MESSAGE_BYTES: usize = 4_000;
/// A partition fails when it has been dropped this often with no new checkpoint (R8).
pub const DROPS: u32 = 5;

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.trim().is_empty() || name.len() > NAME_BYTES || name.contains(char::is_control) {
        let shown = cut(name, 60);
        return Err(Error::Invalid(format!(
            "{what} {shown:?} must be 1 to {NAME_BYTES} bytes long, with no control characters"
        )));
    }
    Ok(())
}

/// The JSON to store for `what`, unless it is past the limit.
pub(crate) fn encode(what: &str, value: &impl Serialize, limit: usize) -> Result<String, Error> {
    let json = serde_json::to_string(value)
        .map_err(|error| Error::Invalid(format!("{what} cannot be stored as JSON: {error}")))?;
    if json.len() > limit {
        return Err(Error::Invalid(format!(
            "{what} would take {} bytes and the limit is {limit}: keep large data in a table or a file",
            json.len()
        )));
    }
    // A split holds millions of these, and a copy has no spare capacity.
    Ok(json.as_str().to_owned())
}

/// Text that every database can store as a message.
pub(crate) fn message(text: &str) -> String {
    cut(&text.replace('\0', "\u{fffd}"), MESSAGE_BYTES)
}

/// Cuts from the middle, since the start says where and the end says why.
pub(crate) fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let half = (bytes - '…'.len_utf8()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    format!("{}…{}", &text[..head], &text[tail..])
}
