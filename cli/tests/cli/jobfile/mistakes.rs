//! What is refused before anything runs, and what makes a version.

use rowcall::StepResult;
use rowcall_cli::jobfile::{self, JobFile, JobFileError};

pub fn load(text: &str) -> StepResult<JobFile> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    Ok(jobfile::load(file.path())?)
}

/// The mistake is on the line that ends in `#!`.
#[track_caller]
fn refused(text: &str, why: &str) {
    let error: JobFileError = load(text).expect_err(text).downcast().unwrap();
    let line = text.lines().position(|line| line.ends_with("#!")).unwrap() + 1;
    assert!(error.message.contains(why) && error.line == Some(line), "{text}\n{error}");
}

#[test]
fn the_first_step_past_the_limit_is_refused() {
    let step = |n| {
        format!("[[step]]\nname = 's{n}'{}\nsql = 'SELECT 1'\n", if n == 1001 { " #!" } else { "" })
    };
    refused(
        &format!("name = 'job'\n{}", (1..=3000).map(step).collect::<String>()),
        "at most 1000 steps",
    );
}

#[test]
fn a_mistake_in_a_step_names_its_line() {
    let import = "import.file = 'a.csv'\nimport.table = 't'";
    let cases = [
        ("sql = 'SELECT 1'\nretries = 3 #!", "unknown key `retries`"),
        ("sql = ['SELECT 1',\n'SELECT :night'] #!", ":night has no value"),
        ("sql = 'BEGIN; DELETE FROM t; COMMIT' #!", "controls the transaction"),
        ("sql = 'SELECT :lo' #!", ":lo has no value"),
        ("sql = 'SELECT 1'\nwhen = ':n > 0' #!", ":n has no value"),
        ("sql = 'SELECT 1'\nafter = 'later' #!", "no step above it is named later"),
        ("sql = 'SELECT 1'\nchunk = 5 #!", "`chunk` is for"),
        ("sql = 'SELECT :value'\npartition.values = [12345678901234567.89] #!", "in quotes"),
        ("sql = 'SELECT 1'\ntimeout = 5 #!", "no length of time"),
        ("sql = 'SELECT 1'\nretry = { times = 1, backof = '1s' } #!", "unknown key `backof`"),
        ("sql = 'SELECT 1'\nplacement = 'anywhere' #!", "least_loaded"),
        ("sql = 'SELECT 1'\npartition = { count = 0 } #!", "nonzero"),
        (
            "sql = 'SELECT :lo'\npartition.range = { table = 't', column = 'id' } #!",
            "never uses :hi",
        ),
        ("sql = 'SELECT :lo, :hi'\npartition.range = { table = 't' } #!", "`table` and `column`"),
        ("sql = 'SELECT :lo, :hi'\npartition.ranges = [[1, 5], [7, 9]] #!", "a gap"),
        ("sql = 'SELECT :value'\npartition.distinct = { table = 't', colum = 'c' } #!", "colum"),
        ("sql = 'SELECT :value'\npartition.values = ['a', 'a'] #!", "listed twice"),
        ("command = ['true'] #!", "must say `transferable"),
        ("command = ['true']\ntransferable = false\nretry = 2 #!", "at most once"),
        ("command = ['sh', '-c', 'echo {day}'] #!\ntransferable = true", "ROWCALL_PARAM_DAY"),
        ("query = 'SELECT 1 AS day'\noutputs = ['day'] #!", "already that of a parameter"),
        ("import = { file = '{night}.csv', table = 't' } #!", "{night} has no value"),
        ("import = { file = 'a.csv' } #!", "missing key `table`"),
        (&format!("{import}\nimport.mode = 'merge' #!"), "upsert"),
        (&format!("{import}\nimport.seperator = ';' #!"), "unknown key `seperator`"),
        (&format!("{import}\nimport.key = 'id' #!"), "`key` is for"),
        (&format!("{import}\nimport.time_zone = 'Mars' #!"), "not a time zone"),
        (&format!("{import}\npartition = {{ count = 2 }} #!"), "`partition` is for"),
        ("import = { file = 'a.csv', table = 't', encoding = 'latin-99' } #!", "no `encoding`"),
        ("export = { query = 'SELECT 1', file = 'a.csv' } #!", "missing key `key`"),
    ];
    for (step, why) in cases {
        refused(
            &format!("name = 'job'\nparams = ['day']\n\n[[step]]\nname = 'work'\n{step}\n"),
            why,
        );
    }
}

#[test]
fn a_mistake_in_the_job_names_its_line() {
    let cases = [
        ("parameters = [] #!", "unknown key `parameters`"),
        ("params = ['a b'] #!", "is no name"),
        ("params = ['day',\n'DAY'] #!", "already"),
        ("params = [{ name = 'n', type = 'integer', default = 'x' }] #!", "must be a whole number"),
        ("locks = ['day-{day}'] #!", "{day} has no value"),
        ("version = #!", "quoted"),
        ("[schedule]\ncron = 'often' #!\nzone = 'UTC'", "not a cron expression"),
        ("[schedule]\ncron = '0 2 * * *'\nzone = 'CEST' #!", "not a time zone"),
        ("params = ['day']\n[[schedule]] #!\ncron = '0 2 * * *'\nzone = 'UTC'", "no value for day"),
        ("[[step]]\nname = 'idle' #!", "exactly one of"),
        (
            "[[step]]\nname = 'a'\nsql = 'SELECT 1'\n[[step]]\nname = 'a' #!\nsql = 'SELECT 1'",
            "same name",
        ),
    ];
    for (head, why) in cases {
        refused(&format!("name = 'job'\n{head}\n[[step]]\nname = 'work'\nsql = 'SELECT 1'\n"), why);
    }
}

#[test]
fn the_version_follows_the_meaning_and_a_revision_the_split() -> StepResult<()> {
    let shape = |step: &str| {
        let manifest =
            load(&format!("name = 'job'\n[[step]]\nname = 'work'\n{step}"))?.job.manifest().clone();
        StepResult::Ok((manifest.version, manifest.steps[0].signature.clone()))
    };
    let first = shape("sql = 'SELECT 1'\npartition = { count = 2 }")?;
    assert_eq!(
        shape("# a comment\r\npartition.count = 2\r\nsql = \"SELECT 1\"  # another")?,
        first
    );
    let corrected = shape("sql = 'SELECT 2'\npartition = { count = 2 }")?;
    assert!(corrected.0 != first.0 && corrected.1 == first.1);
    assert_ne!(shape("sql = 'SELECT 1'\npartition = { count = 3 }")?.1, first.1);
    Ok(())
}
