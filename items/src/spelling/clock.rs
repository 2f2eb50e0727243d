//! Times of day, and offsets from UTC.

use chrono::{FixedOffset, NaiveTime};

use super::{Spelling, SpellingError};

impl Spelling {
    /// A time of day: `14:30`, `14:30:05.25` or `2:30 PM`.
    pub fn time(&self, text: &str) -> Result<NaiveTime, SpellingError> {
        match time_and_offset(text.trim()) {
            Some((time, None)) => Ok(time),
            _ => Err(SpellingError::new(text, "is not a time of day such as 14:30:00")),
        }
    }
}

/// Reads all of `text` as a time of day and, if one follows, an offset.
pub(super) fn time_and_offset(text: &str) -> Option<(NaiveTime, Option<FixedOffset>)> {
    let mut rest = text;
    let mut hour = take_number(&mut rest, 1, 2)?;
    let minute = take_sixtieths(&mut rest)?;
    let (mut second, mut nanos) = (0, 0);
    if rest.starts_with(':') {
        second = take_sixtieths(&mut rest)?;
        if let Some(fraction) = rest.strip_prefix(['.', ',']) {
            rest = fraction;
            nanos = take_number(&mut rest, 1, 9)?;
            nanos *= 10u32.pow(9 - (fraction.len() - rest.len()) as u32);
        }
    }
    rest = rest.trim_start();
    if let Some((half, after)) = rest.split_at_checked(2)
        && let Some(afternoon) =
            ["am", "pm"].iter().position(|name| name.eq_ignore_ascii_case(half))
    {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * afternoon as u32)?;
        rest = after.trim_start();
    }
    let offset = if rest.is_empty() { None } else { Some(offset(rest)?) };
    Some((NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?, offset))
}

/// Zone names other than UTC's are left unread: `CST` and `IST` each name several.
fn offset(text: &str) -> Option<FixedOffset> {
    if ["Z", "UTC", "GMT"].iter().any(|name| name.eq_ignore_ascii_case(text)) {
        return FixedOffset::east_opt(0);
    }
    let mut rest = text.strip_prefix(['+', '-'])?;
    let mut seconds = 3600 * take_number(&mut rest, 2, 2)?;
    for unit in [60, 1] {
        if !rest.is_empty() {
            rest = rest.trim_prefix(':');
            seconds += unit * take_number(&mut rest, 2, 2).filter(|&n| n < 60)?;
        }
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    FixedOffset::east_opt(sign * seconds as i32).filter(|_| rest.is_empty())
}

fn take_sixtieths(rest: &mut &str) -> Option<u32> {
    *rest = rest.strip_prefix(':')?;
    take_number(rest, 2, 2)
}

/// Takes from `least` to `most` digits off the front of `rest`.
#[inline]
pub(super) fn take_number(rest: &mut &str, least: usize, most: usize) -> Option<u32> {
    let digits = rest.bytes().take(most).take_while(u8::is_ascii_digit);
    let (count, number) =
        digits.fold((0, 0), |(count, n), digit| (count + 1, n * 10 + u32::from(digit - b'0')));
    *rest = &rest[count..];
    (count >= least).then_some(number)
}
