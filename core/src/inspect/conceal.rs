//! Keeping passwords in parameters and errors off the screen.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value as Json;

const MASK: &str = "***";
const SECRET_NAMES: [&str; 4] = ["password", "passwd", "pwd", "secret"];

/// What comes before a password, then the password: in a URL, and as `NAME=VALUE`.
static IN_URL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^\s:/]*:)(?:\S*|[^\n@/]*)@"));
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    let names = SECRET_NAMES.join("|");
    pattern(&format!(r#"(?i)((?:{names})=)(?:\{{(?:[^}}]|\}}\}})*\}}|"[^"]*"|'[^']*'|[^\s;&]+)"#))
});

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The text with `***` for each password in a URL or in `password=...`.
pub fn conceal(text: &str) -> String {
    if !text.contains(['@', '=']) {
        return text.to_owned();
    }
    let text = IN_URL.replace_all(text, format!("${{1}}{MASK}@"));
    ASSIGNED.replace_all(&text, format!("${{1}}{MASK}")).into_owned()
}

/// The same for each text in JSON, and for each field that is named like a password.
pub fn conceal_json(value: &mut Json) {
    match value {
        Json::String(text) => *text = conceal(text),
        Json::Array(items) => items.iter_mut().for_each(conceal_json),
        Json::Object(fields) => {
            for (name, value) in fields {
                let name = name.to_ascii_lowercase();
                match SECRET_NAMES.iter().any(|secret| name.ends_with(secret)) {
                    true => *value = MASK.into(),
                    false => conceal_json(value),
                }
            }
        }
        _ => {}
    }
}
