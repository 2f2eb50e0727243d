//! Integers, exact decimals and floats.

use std::borrow::Cow;

use super::{DecimalMark, Spelling, SpellingError};

/// Covers every float, and keeps `1e999999999` from becoming a gigabyte of zeros.
const MAX_EXPONENT: u32 = 1000;

impl Spelling {
    /// A whole number. `12.0` and `1.2e3` are whole; `12.5` is refused.
    #[inline]
    pub fn integer(&self, text: &str) -> Result<i128, SpellingError> {
        match text.parse::<i64>() {
            Ok(integer) => Ok(integer.into()),
            Err(_) => self.respelled_integer(text),
        }
    }

    /// An exact decimal as `-?digits(.digits)?`, with no leading zeros, and with the trailing zeros
    /// that were written. Text that is already so is borrowed.
    #[inline]
    pub fn decimal<'a>(&self, text: &'a str) -> Result<Cow<'a, str>, SpellingError> {
        if matches!(self.mark, DecimalMark::Unstated | DecimalMark::Point) && is_canonical(text) {
            return Ok(Cow::Borrowed(text));
        }
        respell(text, self.mark).map(Cow::Owned)
    }

    /// A floating-point number, `NaN` and `Infinity` included.
    pub fn float(&self, text: &str) -> Result<f64, SpellingError> {
        if !text.bytes().any(|byte| byte.is_ascii_digit())
            && let Ok(special) = text.trim().parse()
        {
            return Ok(special);
        }
        let decimal = self.decimal(text)?;
        let is_zero = || decimal.bytes().all(|byte| !matches!(byte, b'1'..=b'9'));
        match decimal.parse::<f64>() {
            Ok(float) if float.is_finite() && (float != 0.0 || is_zero()) => Ok(float),
            _ => Err(SpellingError::new(text, "is out of range for a floating-point number")),
        }
    }

    fn respelled_integer(&self, text: &str) -> Result<i128, SpellingError> {
        // Where a whole number is expected, `2.000` is as likely two thousand as two.
        let mark =
            if self.mark == DecimalMark::Unstated { DecimalMark::Doubtful } else { self.mark };
        let decimal = respell(text, mark)?;
        let (whole, fraction) = decimal.split_once('.').unwrap_or((&decimal, ""));
        if fraction.bytes().any(|digit| digit != b'0') {
            return Err(SpellingError::new(text, "is not a whole number"));
        }
        whole.parse().map_err(|_| SpellingError::new(text, "is too large for an integer"))
    }
}

#[inline]
fn is_canonical(text: &str) -> bool {
    let unsigned = text.trim_prefix('-').as_bytes();
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let fraction_is_plain = match &unsigned[whole..] {
        [] => true,
        [b'.', digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    fraction_is_plain && (whole == 1 || (whole > 1 && unsigned[0] != b'0'))
}

fn respell(text: &str, mark: DecimalMark) -> Result<String, SpellingError> {
    let no_number = || {
        SpellingError::new(
            text,
            match mark {
                DecimalMark::Comma => "is not a number with a decimal comma",
                DecimalMark::Point => "is not a number with a decimal point",
                _ => "is not a number",
            },
        )
    };
    let ascii: String = text.trim().chars().map(plain_char).collect();
    let (negative, unsigned) = split_sign(&ascii);
    let (digits, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((digits, exponent)) => {
            (digits, Some(exponent.parse::<i32>().map_err(|_| no_number())?))
        }
        None => (unsigned, None),
    };
    let with_point = split_at_mark(digits, '.', ',');
    let with_comma = split_at_mark(digits, ',', '.');
    let (whole, fraction) = match (mark, with_point, with_comma) {
        (DecimalMark::Point, reading, _) | (DecimalMark::Comma, _, reading) => reading,
        (_, Some(point), Some(comma)) if point != comma => {
            let has_point = digits.contains('.');
            if exponent.is_none() && (mark == DecimalMark::Doubtful || !has_point) {
                let remedy = "is ambiguous: set `decimal_comma` to true if a comma starts the \
                              decimals, or to false if a point does";
                return Err(SpellingError::new(text, remedy));
            }
            Some(if has_point { point } else { comma })
        }
        (_, point, comma) => point.or(comma),
    }
    .ok_or_else(no_number)?;
    let exponent = exponent.unwrap_or(0);
    if exponent.unsigned_abs() > MAX_EXPONENT {
        return Err(SpellingError::new(text, "has an exponent that is out of range"));
    }
    Ok(assemble(negative, &whole, fraction, exponent as isize))
}

fn plain_char(c: char) -> char {
    match c {
        '\u{2212}' | '\u{2013}' => '-',
        '\u{a0}' | '\u{202f}' | '\u{2009}' => ' ',
        '\u{2019}' => '\'',
        // The full-width forms of ASCII, as East Asian keyboards type them.
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        _ => c,
    }
}

/// Takes off `-5`, `5-` or the accountant's `(5)`.
fn split_sign(text: &str) -> (bool, &str) {
    let negative = (text.strip_prefix('-').or_else(|| text.strip_suffix('-')))
        .or_else(|| text.strip_circumfix('(', ')'));
    let positive = || text.strip_prefix('+').or_else(|| text.strip_suffix('+')).unwrap_or(text);
    (negative.is_some(), negative.unwrap_or_else(positive).trim())
}

/// The whole and the fractional digits, if `text` is a number with that decimal mark.
fn split_at_mark(text: &str, mark: char, thousands: char) -> Option<(String, &str)> {
    let all_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    if !all_digits(fraction) || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()) else {
        return Some((whole.to_owned(), fraction));
    };
    let groups: Vec<_> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return None };
    let middle_is = |len| middle.iter().all(|group| group.len() == len);
    // India groups by two above the thousands: 12,34,567.
    let in_lakhs = separator == ',' && first.len() <= 2 && middle_is(2);
    let grouped = [thousands, ' ', '\''].contains(&separator)
        && groups.iter().all(|group| all_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (middle_is(3) || in_lakhs);
    grouped.then(|| (groups.concat(), fraction))
}

fn assemble(negative: bool, whole: &str, fraction: &str, exponent: isize) -> String {
    let zeros = |count: isize| "0".repeat(count.max(0).unsigned_abs());
    let point = whole.len() as isize + exponent;
    let digits =
        [&zeros(-point), whole, fraction, &zeros(exponent - fraction.len() as isize)].concat();
    let (whole, fraction) = digits.split_at(point.max(0).unsigned_abs());
    let whole = whole.trim_start_matches('0');
    [
        if negative { "-" } else { "" },
        if whole.is_empty() { "0" } else { whole },
        if fraction.is_empty() { "" } else { "." },
        fraction,
    ]
    .concat()
}
