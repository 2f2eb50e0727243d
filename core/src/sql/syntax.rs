//! Just enough lexing of users' SQL to tell parameters and keywords from strings and comments.

/// The lexical habits of a database.
#[derive(Debug, Clone, Copy)]
pub struct Syntax {
    /// The character that quotes an identifier.
    pub identifier_quote: char,
    /// A backslash escapes in strings, and `#` starts a comment.
    pub mysql_escapes: bool,
    /// `$tag$ … $tag$` and `E'…'` are strings, and block comments nest.
    pub postgres_strings: bool,
    /// `q'[…]'` is a string.
    pub oracle_strings: bool,
    /// `[name]` is an identifier.
    pub bracket_identifiers: bool,
    /// Rows are limited with `FETCH FIRST` and not with `LIMIT`.
    pub fetch_first: bool,
}

/// A piece of a statement. The pieces, joined, are the statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, a bare name or a number.
    Word(&'a str),
    /// `:name`, with its colon.
    Parameter(&'a str),
    /// A string or a quoted name, with its quotes.
    Quoted(&'a str),
    /// White space or a comment.
    Space(&'a str),
    /// Punctuation.
    Symbol(&'a str),
}

impl<'a> Token<'a> {
    /// The text as it was written.
    pub fn text(self) -> &'a str {
        let (Self::Word(text)
        | Self::Parameter(text)
        | Self::Quoted(text)
        | Self::Space(text)
        | Self::Symbol(text)) = self;
        text
    }
}

impl Syntax {
    /// Double quotes, `LIMIT`, and no extension.
    pub const STANDARD: Self = Self {
        identifier_quote: '"',
        mysql_escapes: false,
        postgres_strings: false,
        oracle_strings: false,
        bracket_identifiers: false,
        fetch_first: false,
    };

    /// Quotes a name, whatever it holds.
    pub fn quote(&self, name: &str) -> String {
        let quote = self.identifier_quote;
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    /// Quotes names and joins them with commas.
    pub(crate) fn quote_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        names.into_iter().map(|name| self.quote(name.as_ref())).collect::<Vec<_>>().join(", ")
    }

    /// The clause that limits a query to so many rows.
    pub fn limit(&self, rows: usize) -> String {
        match self.fetch_first {
            true => format!("FETCH FIRST {rows} ROWS ONLY"),
            false => format!("LIMIT {rows}"),
        }
    }

    /// The one or two parts of a table's name, unquoted. Bare parts go through `fold`.
    pub fn name_parts(&self, name: &str, fold: fn(&str) -> String) -> Option<Vec<String>> {
        let part = |token: &Token<'_>| match token {
            Token::Word(bare) => Some(fold(bare)),
            Token::Quoted(quoted) => {
                let quote = quoted.get(..1)?;
                Some(quoted.get(1..quoted.len() - 1)?.replace(&quote.repeat(2), quote))
            }
            _ => None,
        };
        match &self.tokens(name.trim()).collect::<Vec<_>>()[..] {
            [table] => Some(vec![part(table)?]),
            [schema, Token::Symbol("."), table] => Some(vec![part(schema)?, part(table)?]),
            _ => None,
        }
    }

    /// A statement without the `;` or the comment that may end it, to stand inside another.
    pub fn trim_end(&self, sql: &str) -> String {
        let mut tokens: Vec<Token> = self.tokens(sql).collect();
        while tokens.pop_if(|last| matches!(last, Token::Space(_) | Token::Symbol(";"))).is_some() {
        }
        tokens.into_iter().map(Token::text).collect()
    }

    /// Whether a statement is DDL, or something else that commits by itself where DDL does.
    pub fn is_definition(&self, sql: &str) -> bool {
        const VERBS: &str = "ALTER ANALYZE CHECK COMMENT CREATE DROP FLUSH GRANT OPTIMIZE PURGE \
            RENAME REPAIR REVOKE TRUNCATE";
        let mut words = self.tokens(sql).filter(|token| matches!(token, Token::Word(_)));
        let mut next = || words.next().map(|word| word.text().to_uppercase()).unwrap_or_default();
        let (verb, object) = (next(), next());
        VERBS.split(' ').any(|known| known == verb) && object != "TEMPORARY"
    }

    /// Cuts a statement into tokens. An unclosed string or comment runs to the end.
    pub fn tokens<'a>(&self, sql: &'a str) -> impl Iterator<Item = Token<'a>> + use<'a> {
        let syntax = *self;
        let mut rest = sql;
        let mut after_number = false;
        std::iter::from_fn(move || {
            let token = syntax.first_token(rest, after_number)?;
            rest = &rest[token.text().len()..];
            after_number = matches!(token, Token::Word(word) if word.parse::<u64>().is_ok());
            Some(token)
        })
    }

    fn first_token<'a>(&self, sql: &'a str, after_number: bool) -> Option<Token<'a>> {
        let first = sql.chars().next()?;
        if let Some(length) = self.space_length(sql, first) {
            return Some(Token::Space(&sql[..length]));
        }
        if let Some(length) = self.quoted_length(sql, first) {
            return Some(Token::Quoted(&sql[..length]));
        }
        Some(match first {
            ':' if sql.starts_with("::") => Token::Symbol(&sql[..2]),
            // After a number, the colon is that of an array slice such as `[1:n]`.
            ':' if !after_number && sql[1..].starts_with(is_name_start) => {
                Token::Parameter(&sql[..=run_length(&sql[1..], is_name_part)])
            }
            _ if is_name_part(first) => {
                Token::Word(&sql[..run_length(sql, |c| is_name_part(c) || c == '$')])
            }
            _ => Token::Symbol(&sql[..first.len_utf8()]),
        })
    }

    fn space_length(&self, sql: &str, first: char) -> Option<usize> {
        let dashes = sql.strip_prefix("--").is_some_and(|rest| {
            !self.mysql_escapes || rest.chars().next().is_none_or(char::is_whitespace)
        });
        if first.is_whitespace() {
            Some(run_length(sql, char::is_whitespace))
        } else if dashes || (self.mysql_escapes && first == '#') {
            Some(length_through(sql, 1, "\n"))
        } else if sql.starts_with("/*") {
            Some(block_comment_length(sql, self.postgres_strings))
        } else {
            None
        }
    }

    fn quoted_length(&self, sql: &str, first: char) -> Option<usize> {
        let prefixes_string = sql[first.len_utf8()..].starts_with('\'');
        match first {
            '\'' | '"' => Some(string_length(sql, self.mysql_escapes)),
            '`' if !self.postgres_strings => Some(string_length(sql, false)),
            '[' if self.bracket_identifiers => Some(length_through(sql, 1, "]")),
            'e' | 'E' if self.postgres_strings && prefixes_string => {
                Some(1 + string_length(&sql[1..], true))
            }
            'q' | 'Q' if self.oracle_strings && prefixes_string => {
                let open = sql[2..].chars().next()?;
                let pairs = [('[', ']'), ('(', ')'), ('{', '}'), ('<', '>')];
                let close = pairs.iter().find(|pair| pair.0 == open).map_or(open, |pair| pair.1);
                Some(length_through(sql, 2 + open.len_utf8(), &format!("{close}'")))
            }
            '$' if self.postgres_strings => {
                let tag = sql.get(..run_length(&sql[1..], is_name_part) + 2)?;
                tag.ends_with('$').then(|| length_through(sql, tag.len(), tag))
            }
            _ => None,
        }
    }
}

fn is_name_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn run_length(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn length_through(text: &str, from: usize, end: &str) -> usize {
    text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
}

/// The length of the string that the first byte opens. A doubled quote stays inside it.
fn string_length(text: &str, backslash_escapes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        let is_quote = bytes[at] == bytes[0];
        if is_quote && bytes.get(at + 1) != Some(&bytes[0]) {
            return at + 1;
        }
        at += if is_quote || (backslash_escapes && bytes[at] == b'\\') { 2 } else { 1 };
    }
    text.len()
}

fn block_comment_length(text: &str, nests: bool) -> usize {
    let (mut at, mut depth) = (2, 1);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"*/" if depth == 1 => return at + 2,
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const POSTGRES: Syntax = Syntax { postgres_strings: true, ..Syntax::STANDARD };
    const MYSQL: Syntax = Syntax { mysql_escapes: true, ..Syntax::STANDARD };
    const ORACLE: Syntax = Syntax { oracle_strings: true, ..Syntax::STANDARD };
    const SQLITE: Syntax = Syntax { bracket_identifiers: true, ..Syntax::STANDARD };

    fn parameters(syntax: Syntax, sql: &str) -> Vec<&str> {
        syntax.tokens(sql).filter(|t| matches!(t, Token::Parameter(_))).map(Token::text).collect()
    }

    #[test]
    fn colons_in_casts_strings_and_comments_are_not_parameters() {
        let sql = ":a::date ':x' 'it''s :x' \":x\" -- :x\n /* /* :x */ :x */ $t$ :x $t$ \
                   E'\\' :x' v[1:x] '\\' :b";
        assert_eq!(parameters(POSTGRES, sql), [":a", ":b"]);
        assert_eq!(parameters(MYSQL, "'\\' :x' `:x` # :x\n 1--:a @v := :b"), [":a", ":b"]);
        assert_eq!(parameters(ORACLE, "q'[it's :x]' :a"), [":a"]);
        assert_eq!(parameters(SQLITE, "[:x] /* /* */ :a"), [":a"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
        })]
        #[test]
        fn tokens_join_to_the_statement(sql in r#"[:'"`$qEé1a\\\[\]/*#\n -]{0,16}"#) {
            for syntax in [POSTGRES, MYSQL, ORACLE, SQLITE] {
                prop_assert_eq!(&syntax.tokens(&sql).map(Token::text).collect::<String>(), &sql);
            }
        }
    }
}
