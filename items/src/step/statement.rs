//! Cutting SQL into statements, and telling what each would do to a transaction.

use rowcall_core::sql::{Syntax, Token};

/// What a statement means for the transaction that it runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    /// It stays inside.
    None,
    /// It is DDL, which commits by itself on some databases.
    Definition,
    /// It begins or ends one.
    Control,
    /// It changes the connection for whoever uses it next.
    Setting,
}

#[derive(Debug)]
pub(super) struct Statement<'a> {
    tokens: Vec<Token<'a>>,
    /// Its keywords and bare names, in upper case.
    words: Vec<String>,
    syntax: Syntax,
}

const ROUTINES: [&str; 5] = ["TRIGGER", "PROCEDURE", "FUNCTION", "PACKAGE", "EVENT"];

/// The statements of `text`. A `;` in the body of a routine or a block ends nothing.
pub(super) fn split<'a>(text: &'a str, syntax: Syntax) -> Vec<Statement<'a>> {
    let empty = || Statement { tokens: Vec::new(), words: Vec::new(), syntax };
    let (mut statements, mut current, mut parentheses) = (Vec::new(), empty(), 0);
    for token in syntax.tokens(text) {
        match token {
            Token::Symbol(";") if parentheses <= 0 && !current.is_in_body() => {
                statements.push(std::mem::replace(&mut current, empty()));
                continue;
            }
            Token::Symbol("(") => parentheses += 1,
            Token::Symbol(")") => parentheses -= 1,
            Token::Word(word) => current.words.push(word.to_ascii_uppercase()),
            _ => {}
        }
        current.tokens.push(token);
    }
    statements.push(current);
    statements.retain(|statement| !statement.tokens.iter().all(|t| matches!(t, Token::Space(_))));
    statements
}

impl Statement<'_> {
    pub fn text(&self) -> String {
        self.tokens.iter().map(|token| token.text()).collect::<String>().trim().to_owned()
    }

    /// The start of it, for a message.
    pub fn opening(&self) -> String {
        let shown = self.tokens.iter().filter(|token| matches!(token, Token::Word(_))).take(3);
        shown.map(|token| token.text()).collect::<Vec<_>>().join(" ")
    }

    /// The names of its parameters. A routine has none: its `:new` and `:old` are its own.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        let is_routine = self.is_routine();
        self.tokens.iter().filter_map(move |token| match token {
            Token::Parameter(name) if !is_routine => Some(&name[1..]),
            _ => None,
        })
    }

    pub fn effect(&self) -> Effect {
        let has = |wanted: &[&str]| self.words.iter().any(|word| wanted.contains(&word.as_str()));
        let sets_variable =
            || self.tokens.contains(&Token::Symbol("@")) && !self.text().contains("@@");
        match (self.word(0), self.word(1)) {
            _ if self.is_block() && has(&["COMMIT", "ROLLBACK"]) => Effect::Control,
            _ if self.is_block() && has(&["IMMEDIATE"]) => Effect::Definition,
            _ if self.is_block() => Effect::None,
            ("BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT", _)
            | ("SAVEPOINT" | "RELEASE" | "XA" | "UNLOCK", _)
            | ("PREPARE" | "SET", "TRANSACTION") => Effect::Control,
            ("LOCK", _) if self.syntax.mysql_escapes => Effect::Control,
            ("SET", "CONSTRAINT" | "CONSTRAINTS") => Effect::None,
            ("SET", "LOCAL") if !self.syntax.mysql_escapes => Effect::None,
            ("SET", _) if sets_variable() && !has(&["AUTOCOMMIT"]) => Effect::None,
            ("SET" | "RESET" | "USE" | "DISCARD", _) | ("ALTER", "SESSION") => Effect::Setting,
            _ if self.syntax.is_definition(&self.text()) => Effect::Definition,
            _ => Effect::None,
        }
    }

    /// The table that an `INSERT`, `REPLACE`, `UPDATE` or `DELETE` names first.
    pub fn target(&self) -> Option<String> {
        const FILLERS: [&str; 7] =
            ["INTO", "FROM", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK"];
        let is_any = |token: &Token, words: &[&str]| {
            words.iter().any(|word| token.text().eq_ignore_ascii_case(word))
        };
        let mut tokens = self.tokens.iter().filter(|token| !matches!(token, Token::Space(_)));
        tokens.next().filter(|verb| is_any(verb, &["INSERT", "REPLACE", "UPDATE", "DELETE"]))?;
        let first = tokens.find(|token| !is_any(token, &FILLERS))?;
        match (first, tokens.next(), tokens.next()) {
            (Token::Symbol(_) | Token::Parameter(_), ..) => None,
            (_, Some(Token::Symbol(".")), Some(name)) => {
                Some(format!("{}.{}", first.text(), name.text()))
            }
            _ => Some(first.text().to_owned()),
        }
    }

    pub fn is_routine(&self) -> bool {
        let is_other = |word: &&str| ["TABLE", "VIEW", "INDEX", "AS"].contains(word);
        let mut head = self.words.iter().map(String::as_str).take(8).take_while(|w| !is_other(w));
        self.word(0) == "CREATE" && head.any(|word| ROUTINES.contains(&word))
    }

    fn word(&self, at: usize) -> &str {
        self.words.get(at).map_or("", String::as_str)
    }

    /// An anonymous block of PL/SQL, or MariaDB's like of it.
    fn is_block(&self) -> bool {
        match (self.word(0), self.word(1)) {
            ("BEGIN", "NOT") => self.syntax.mysql_escapes,
            ("BEGIN", "" | "TRANSACTION" | "WORK" | "IMMEDIATE" | "DEFERRED" | "EXCLUSIVE") => {
                false
            }
            ("BEGIN" | "DECLARE", _) => self.syntax.oracle_strings,
            _ => false,
        }
    }

    fn is_in_body(&self) -> bool {
        if !self.is_routine() && !self.is_block() {
            return false;
        }
        // PL/SQL has declarations before its BEGIN, and needs its last `;`.
        if self.syntax.oracle_strings {
            return true;
        }
        let (mut depth, mut follows_end) = (0, false);
        for token in self.tokens.iter().filter(|token| !matches!(token, Token::Space(_))) {
            let word = token.text().to_ascii_uppercase();
            match word.as_str() {
                "IF" | "LOOP" | "WHILE" | "REPEAT" | "FOR" if follows_end => depth += 1,
                "CASE" if follows_end => {}
                "BEGIN" | "CASE" => depth += 1,
                "END" => depth -= 1,
                _ => {}
            }
            follows_end = word == "END";
        }
        depth > 0
    }
}
