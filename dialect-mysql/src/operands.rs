//! Keeping arithmetic on parameters exact.

use rowcall_core::sql::{Cell, Token};

use crate::driver::SYNTAX;

/// Decimals travel as text, and MariaDB computes with text in floating point. So a decimal that is
/// an operand is cast. Elsewhere text stays text, since `007` may be a name.
pub(crate) fn cast_decimals(statement: &str, cells: &[Cell<'_>]) -> String {
    let is_operator = |token: Option<&Token<'_>>| {
        matches!(token, Some(Token::Symbol("+" | "-" | "*" | "/" | "%")))
    };
    let is_code = |token: &&Token<'_>| !matches!(token, Token::Space(_));
    let tokens: Vec<_> = SYNTAX.tokens(statement).collect();
    let (mut text, mut cells) = (String::with_capacity(statement.len()), cells.iter());
    for (at, token) in tokens.iter().enumerate() {
        if *token == Token::Symbol("?")
            && let Some(Cell::Text(value)) = cells.next()
            && let Some(scale) = scale(value)
            && (is_operator(tokens[..at].iter().rfind(is_code))
                || is_operator(tokens[at + 1..].iter().find(is_code)))
        {
            text += &format!("CAST(? AS DECIMAL(65, {scale}))");
        } else {
            text += token.text();
        }
    }
    text
}

/// The digits after the point, if the text is a number that a `DECIMAL` holds.
fn scale(text: &str) -> Option<usize> {
    let unsigned = text.trim_prefix(['-', '+']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let fits = (1..=65).contains(&digits().count()) && fraction.len() <= 30;
    (fits && digits().all(|digit| digit.is_ascii_digit())).then_some(fraction.len())
}
