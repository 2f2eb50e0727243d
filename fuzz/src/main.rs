//! The first byte of an input picks a parser. None may panic or hang, and some must do more.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use rowcall::items::file::{Input, InputOptions};
use rowcall::items::step::Script;
use rowcall::items::{Record, RecordError, Spelling};
use rowcall::sql::{Syntax, Token};

static FOLDER: LazyLock<tempfile::TempDir> =
    LazyLock::new(|| tempfile::tempdir().expect("a folder"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((parser, rest)) = input.split_first() else { return };
    let mut lines = rest.splitn(2, |byte| *byte == b'\n');
    let (options, body) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    match parser {
        b'c' => file("in.csv", options, body),
        b'l' => file("in.jsonl", options, body),
        b'J' => file("in.json", options, body),
        b'x' => file("in.xml", options, body),
        b'v' => value(&String::from_utf8_lossy(options), &String::from_utf8_lossy(body)),
        b's' => sql(&String::from_utf8_lossy(rest)),
        b'j' => drop(rowcall_cli::jobfile::load(&saved("job.toml", rest))),
        _ => {}
    }
});

fn saved(name: &str, content: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, content).expect("a file");
    path
}

/// However it is sliced, a file gives the same records, lines and errors.
fn file(name: &str, options: &[u8], content: &[u8]) {
    let Ok(options) = serde_json::from_slice::<InputOptions>(options) else { return };
    let path = saved(name, content);
    let read = |slices: usize| -> Option<Vec<Result<(u64, Record), RecordError>>> {
        let options = InputOptions { slices: Some(slices), ..options.clone() };
        let input = Input::new(&path).with(options).ok()?;
        let slices = input.slices(1).ok()?;
        let records = slices.into_iter().flat_map(|slice| input.records(slice));
        let placed = records.map(|record| match record {
            Ok(record) => Ok((record.line(), record)),
            Err(error) => {
                Err(error.downcast().expect("the first pass finds a whole file's faults"))
            }
        });
        Some(placed.collect())
    };
    assert_eq!(read(1), read(5));
}

/// What is read from any spelling reads the same from its canonical one.
fn value(date_format: &str, text: &str) {
    let (plain, canonical) = (Spelling::default(), Spelling::canonical());
    let stated = plain.clone().decimal_comma(true).date_format(date_format).ok();
    for spelling in [plain.clone(), plain.doubting_points()].into_iter().chain(stated) {
        if let Ok(decimal) = spelling.decimal(text) {
            assert_eq!(canonical.decimal(&decimal).as_deref(), Ok(&*decimal));
        }
        if let Ok(date) = spelling.date(text) {
            assert_eq!(canonical.date(&date.to_string()), Ok(date));
        }
        if let Ok(moment) = spelling.timestamp(text) {
            assert_eq!(canonical.timestamp(&moment.to_string()), Ok(moment));
        }
        drop((spelling.integer(text), spelling.float(text), spelling.time(text)));
    }
}

/// The tokens of a statement, joined, are the statement.
fn sql(text: &str) {
    for flags in 0..16 {
        let syntax = Syntax {
            mysql_escapes: flags & 1 > 0,
            postgres_strings: flags & 2 > 0,
            oracle_strings: flags & 4 > 0,
            bracket_identifiers: flags & 8 > 0,
            ..Syntax::STANDARD
        };
        assert_eq!(syntax.tokens(text).map(Token::text).collect::<String>(), text);
        drop((
            syntax.name_parts(text, str::to_owned),
            syntax.trim_end(text),
            syntax.is_definition(text),
        ));
    }
    let script = Script::new(text);
    drop((script.check(), script.parameters(), rowcall::conceal(text)));
}
