//! Whether a number survives its column. Numbers here are spelled `-?digits(.digits)?`.

use std::fmt::LowerExp;

use super::page::Slot;

/// Any number with this many digits survives a trip through a float of 64 bits.
const DOUBLE_DIGITS: usize = f64::DIGITS as usize;

/// The digits before and after the point, with no zeros that say nothing.
#[inline]
fn parts(decimal: &str) -> (&str, &str) {
    let unsigned = decimal.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    (whole.trim_start_matches('0'), fraction.trim_end_matches('0'))
}

/// The digits from the first to the last that is not zero.
pub(super) fn significant(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}

#[inline]
pub(super) fn check_decimal(
    decimal: &str,
    precision: Option<u32>,
    scale: Option<i32>,
) -> Result<(), String> {
    let (whole, fraction) = parts(decimal);
    let Some(scale) = scale.map(i64::from) else { return Ok(()) };
    let zeros = |digits: &str, rest: &str| (digits.len() - rest.len()) as i64;
    // A scale may be negative, or greater than the precision.
    let (before, after) = match (whole, fraction) {
        ("", "") => return Ok(()),
        ("", _) => (-zeros(fraction, fraction.trim_start_matches('0')), fraction.len() as i64),
        (_, "") => (whole.len() as i64, -zeros(whole, whole.trim_end_matches('0'))),
        _ => (whole.len() as i64, fraction.len() as i64),
    };
    match precision.map(|precision| i64::from(precision) - scale) {
        _ if after > scale => Err(format!("would be rounded: the column keeps {scale} decimal(s)")),
        Some(room) if before > room => {
            Err(format!("is too large: the column keeps {room} digit(s) before the point"))
        }
        _ => Ok(()),
    }
}

/// SQLite has no decimals. It stores an integer if it can, and otherwise a float.
pub(super) fn for_sqlite(decimal: &str) -> Result<Slot, String> {
    let integer = decimal.split('.').next().filter(|_| parts(decimal).1.is_empty());
    if let Some(Ok(integer)) = integer.map(str::parse) {
        return Ok(Slot::Int(integer));
    }
    as_float(decimal).map(Slot::Float).ok_or_else(|| {
        "would be changed, since SQLite keeps decimals as floats: use a TEXT column, or whole \
         cents in an INTEGER"
            .to_owned()
    })
}

/// The float that reads as this decimal, if there is one.
pub(in crate::table) fn as_float(decimal: &str) -> Option<f64> {
    let (whole, fraction) = parts(decimal);
    decimal.parse().ok().filter(|float: &f64| {
        whole.len() + fraction.len() <= DOUBLE_DIGITS
            || parts(&float.to_string()) == (whole, fraction)
    })
}

/// Whether the float has every digit that was written. `0.1` and `0.10000000000000001` both pass.
pub(super) fn keeps_digits(number: &str, float: impl LowerExp, safe_digits: u32) -> bool {
    if number.len() <= safe_digits as usize && !number.contains(['e', 'E']) {
        return true;
    }
    let written = significant(number);
    let decimals = written.len().saturating_sub(1).min(usize::from(u16::MAX - 1));
    significant(&format!("{float:e}")) == written
        || significant(&format!("{float:.decimals$e}")) == written
}

/// The first number in a JSON document that would lose digits as an integer or a float of 64 bits.
pub(super) fn inexact_in_json(json: &str) -> Option<&str> {
    let (mut in_string, mut escaped) = (false, false);
    let is_outside_number = |c: char| {
        let was_in_string = in_string;
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        was_in_string || !(c.is_ascii_digit() || "+-.eE".contains(c))
    };
    let mut numbers =
        json.split(is_outside_number).filter(|run| run.ends_with(|c: char| c.is_ascii_digit()));
    numbers.find(|number| {
        let is_integer = number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
        let as_float = || number.parse::<f64>().map(|float| significant(&format!("{float:e}")));
        !is_integer && as_float() != Ok(significant(number))
    })
}
