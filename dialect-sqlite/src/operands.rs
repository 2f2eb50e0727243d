//! Comparing numbers with parameters that travel as text.

use rowcall_core::sql::{Cell, Token};

use crate::driver::SYNTAX;

const NUMERIC_FUNCTIONS: [&str; 11] =
    ["abs", "avg", "coalesce", "count", "ifnull", "length", "max", "min", "round", "sum", "total"];

/// SQLite converts text to compare it with a column, but takes it for greater than any sum or other
/// computed number. So a decimal that faces one is cast. Elsewhere text stays text.
pub(crate) fn cast_decimals(statement: &str, cells: &[Cell<'_>]) -> String {
    let mut cells = cells.iter();
    let tokens: Vec<Token> = SYNTAX.tokens(statement).collect();
    let mut code: Vec<Piece> = (tokens.iter().enumerate())
        .filter(|(_, token)| !matches!(token, Token::Space(_)))
        .map(|(at, token)| {
            let cell = (token.text() == "?").then(|| cells.next().copied()).flatten();
            Piece { at, text: token.text(), cell, is_alias: false }
        })
        .collect();
    // A name that the statement gives to a computed number is one too.
    let names_a_number = |at: &usize| code[at - 1].is(&["as"]) && ends_in_a_number(&code[..at - 1]);
    let aliases: Vec<&str> =
        (1..code.len()).filter(names_a_number).map(|at| code[at].text).collect();
    code.iter_mut().for_each(|piece| piece.is_alias = piece.is(&aliases));
    let mut texts: Vec<&str> = tokens.iter().map(|token| token.text()).collect();
    for (index, piece) in code.iter().enumerate() {
        if matches!(piece.cell, Some(Cell::Text(text)) if is_decimal(text))
            && (follows_a_number(&code[..index]) || precedes_a_number(&code[index + 1..]))
        {
            texts[piece.at] = "CAST(? AS NUMERIC)";
        }
    }
    texts.concat()
}

struct Piece<'a> {
    at: usize,
    text: &'a str,
    cell: Option<Cell<'a>>,
    is_alias: bool,
}

impl Piece<'_> {
    fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.text))
    }

    fn compares(&self) -> bool {
        self.is(&["<", ">", "=", "!"])
    }

    fn is_number(&self) -> bool {
        match self.cell {
            Some(Cell::Text(text)) => is_decimal(text),
            Some(cell) => matches!(cell, Cell::Int(_) | Cell::Float(_)),
            None => self.is_alias || self.text.bytes().all(|byte| byte.is_ascii_digit()),
        }
    }
}

/// Leading zeros make it a code, such as `007`.
fn is_decimal(text: &str) -> bool {
    let unsigned = text.trim_prefix('-');
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    unsigned.splitn(2, '.').all(is_digits)
        && !matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// Whether the code ends with a computed number and a comparison.
fn follows_a_number(mut code: &[Piece]) -> bool {
    if let [rest @ .., between, _, and] = code
        && between.is(&["between"])
        && and.is(&["and"])
    {
        code = rest;
    } else {
        let is_operator = |piece: &&Piece| piece.compares() || piece.is(&["between"]);
        match code.iter().rev().take_while(is_operator).count() {
            0 => return false,
            length => code = &code[..code.len() - length],
        }
    }
    ends_in_a_number(code)
}

fn ends_in_a_number(code: &[Piece]) -> bool {
    match code {
        [.., last] if last.is(&[")"]) => {
            let mut depth = 0;
            let open = code.iter().rposition(|piece| {
                depth += i32::from(piece.is(&[")"])) - i32::from(piece.is(&["("]));
                depth == 0
            });
            open.is_some_and(|open| {
                starts_a_number(&code[open..]) || starts_a_number(&code[open.saturating_sub(1)..])
            })
        }
        [.., operator, _, dot, _] if dot.is(&["."]) && is_arithmetic(operator) => true,
        [.., operator, _] if is_arithmetic(operator) => true,
        [.., last] => last.is_number(),
        [] => false,
    }
}

/// Whether the code starts with a comparison and a computed number.
fn precedes_a_number(code: &[Piece]) -> bool {
    let length = code.iter().take_while(|piece| piece.compares()).count();
    length > 0 && starts_a_number(&code[length..])
}

fn starts_a_number(code: &[Piece]) -> bool {
    match code {
        [open, select, rest @ ..] if open.is(&["("]) && select.is(&["select"]) => {
            starts_a_number(rest)
        }
        [open, rest @ ..] if open.is(&["("]) => starts_a_number(rest),
        [name, open, ..] if open.is(&["("]) => name.is(&NUMERIC_FUNCTIONS),
        [_, dot, _, operator, ..] if dot.is(&["."]) && is_arithmetic(operator) => true,
        [_, operator, ..] if is_arithmetic(operator) => true,
        [_, dot, name, ..] if dot.is(&["."]) && name.is_alias => true,
        [first, ..] => first.is_number(),
        [] => false,
    }
}

fn is_arithmetic(piece: &Piece) -> bool {
    piece.is(&["+", "-", "*", "/", "%"])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn casts(statement: &str, text: &str) -> usize {
        cast_decimals(statement, &[Cell::Text(text), Cell::Text(text)]).matches("CAST").count()
    }

    #[test]
    fn a_decimal_that_faces_a_computed_number_is_cast() {
        for statement in [
            "(SELECT SUM(amount) FROM tx) <= ?",
            "HAVING sum(t.amount) > ?",
            "? < (SELECT count(*) FROM tx)",
            "WHERE a.debit - a.credit <> ?",
            "WHERE abs(x) = ?",
            "WHERE ? >= 10",
            "SELECT SUM(amount) AS total FROM tx GROUP BY account HAVING total > ?",
            "SELECT * FROM (SELECT debit - credit AS net FROM tx) q WHERE ? < q.net",
        ] {
            assert_eq!(casts(statement, "100.00"), 1, "{statement}");
        }
        assert_eq!(casts("sum(x) BETWEEN ? AND ?", "-5"), 2);
        assert_eq!(casts("? > ?", "5"), 2);
    }

    #[test]
    fn other_text_stays_text() {
        for statement in [
            "WHERE code = ?",
            "SET t.code = ?",
            "trim(code) > ?",
            "(q.k) > (?)",
            "VALUES (1, ?)",
            "SELECT trim(code) AS c FROM t WHERE c = ?",
        ] {
            assert_eq!(casts(statement, "1.10"), 0, "{statement}");
        }
        assert_eq!(casts("max(code) = ?", "007"), 0);
    }
}
