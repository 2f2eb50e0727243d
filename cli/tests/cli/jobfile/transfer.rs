//! Import and export.

use rowcall::StepResult;
use rowcall_conformance::{Backend, Scratch, on_backends, on_every_backend};

use crate::support::Site;

/// Imports `in*.csv` into `people`, and exports the table to `out.csv`.
fn job(site: &Site<'_>, options: &str, more: &str) {
    let export = "[[step]]\nname = 'out'\nexport = { query = 'SELECT * FROM people', key = 'id', file = 'out.csv', line_ending = 'lf' }";
    let import = format!("import = {{ file = 'in*.csv', table = 'people'{options} }}");
    site.one_step_job("", &format!("{import}\n{more}\n{export}"));
}

async fn a_table_with_rows_needs_a_mode(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.write("in.csv", "id,First Name\n007, é\n1,NA\n");
    job(&site, "", "");
    site.rowcall("run job.toml").await.exits(0);
    assert_eq!(site.read("out.csv").replace('"', ""), "id,First Name\n007, é\n1,NA\n");

    site.write("in.csv", "FIRST_NAME;id\nb;2\n");
    site.rowcall("run job.toml --again").await.exits(1).prints("already holds rows");
    job(&site, ", mode = 'append'", "");
    site.rowcall("run job.toml").await.exits(0);
    assert_eq!(site.number("SELECT COUNT(*) FROM people").await?, 3);

    job(&site, ", mode = 'replace'", "");
    site.write("in.csv", "id,age\n3,4\n");
    site.rowcall("run job.toml --again").await.exits(1).prints("\"age\"");
    assert_eq!(site.number("SELECT COUNT(*) FROM people").await?, 3);
    site.write("in.csv", "id\n3\n");
    site.rowcall("run job.toml").await.exits(1).prints("of table people is missing");
    job(&site, ", mode = 'replace', ignore = 'first name'", "");
    site.rowcall("run job.toml").await.exits(0);
    assert_eq!(site.read("out.csv"), "id,First Name\n3,\n");
    Ok(())
}

async fn a_corrected_line_resumes_and_replaces_only_once(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.execute("CREATE TABLE people (id NUMERIC(9), pay NUMERIC(9, 2))").await?;
    site.execute("INSERT INTO people VALUES (99, 0)").await?;
    site.write("in.csv", "id,pay\n1,1.50\n2,-2\n3,3.125\n4,4\n");
    job(&site, ", mode = 'replace'", "chunk = 2");
    site.rowcall("run job.toml")
        .await
        .exits(1)
        .prints("in.csv, line 4, column \"pay\": \"3.125\" would be rounded");
    assert_eq!(site.number("SELECT SUM(id) FROM people").await?, 3);
    site.write("in.csv", "id,pay\n1,1.50\n2,-2\n3,3.12\n4,4\n");
    site.rowcall("run job.toml").await.exits(0);
    assert_eq!(site.read("out.csv"), "id,pay\n1,1.50\n2,-2.00\n3,3.12\n4,4.00\n");
    Ok(())
}

async fn an_upsert_takes_files_in_order_and_skips_up_to_its_limit(
    scratch: &Scratch,
) -> StepResult<()> {
    let site = Site::new(scratch);
    site.execute("CREATE TABLE people (id NUMERIC(9) PRIMARY KEY, pay NUMERIC(9) CHECK (pay > 0))")
        .await?;
    site.write("in1.csv", "id,pay\n1,1\n2,2\n1,3\nx,4\n");
    site.write("in2.csv", "id,pay\n2,5\n3,0\n4,6,7\n");
    job(&site, ", mode = 'upsert', slices = 3", "skip_limit = 2");
    site.rowcall("run job.toml").await.exits(1).prints("skip limit of 2");
    job(&site, ", mode = 'upsert', slices = 3", "skip_limit = 3");
    site.rowcall("run job.toml").await.exits(0);
    assert_eq!(site.read("out.csv"), "id,pay\n1,3\n2,5\n");
    site.rowcall("skips 2")
        .await
        .exits(0)
        .prints("in1.csv, line 5")
        .prints("in2.csv, line 3")
        .prints("in2.csv, line 4");
    Ok(())
}

on_every_backend!(
    a_table_with_rows_needs_a_mode,
    a_corrected_line_resumes_and_replaces_only_once,
    an_upsert_takes_files_in_order_and_skips_up_to_its_limit,
);

async fn a_failed_export_leaves_the_old_file(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.write("in.csv", "id,name\n1,a\n,b\n");
    site.write("out.csv", "old");
    job(&site, "", "");
    site.rowcall("run job.toml").await.exits(1).prints("the key id is NULL");
    assert_eq!(site.read("out.csv"), "old");
    site.write("job.toml", site.read("job.toml").replace("key = 'id'", "key = 'name'"));
    site.rowcall("run job.toml").await.exits(0);
    assert_eq!(site.read("out.csv"), "id,name\n1,a\n,b\n");
    Ok(())
}
on_backends!(a_failed_export_leaves_the_old_file: sqlite = Sqlite);

async fn a_missing_option_is_not_skipped_as_a_bad_record(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.execute("CREATE TABLE people (id NUMERIC(9), born DATE)").await?;
    site.write("in.csv", "id,born\n1,25/03/2026\n2,03/04/2026\n");
    job(&site, "", "skip_limit = 10");
    site.rowcall("run job.toml").await.exits(1).prints("line 3").prints("set `date_format`");
    assert_eq!(site.number("SELECT COUNT(*) FROM people").await?, 0);
    Ok(())
}

async fn money_as_text_compares_as_a_number(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.execute("CREATE TABLE tx (amount NUMERIC(9, 2))").await?;
    site.execute("INSERT INTO tx VALUES (250.50)").await?;
    site.one_step_job("params = ['limit']", "check = '(SELECT SUM(amount) FROM tx) <= :limit'");
    site.rowcall("run job.toml -p limit=100.00").await.exits(1);
    site.rowcall("run job.toml -p limit=1000.00").await.exits(0);
    Ok(())
}

async fn a_decimal_parameter_is_exact_and_has_one_spelling(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    // SQLite keeps 15 digits.
    let whole = if scratch.backend() == Backend::Sqlite { "12" } else { "1234567890123456789" };
    site.execute("CREATE TABLE tx (amount NUMERIC(25, 2))").await?;
    site.execute(&format!("INSERT INTO tx VALUES ({whole}.50)")).await?;
    site.execute("CREATE VIEW sums AS SELECT SUM(amount) AS total FROM tx").await?;
    let check = "check = 'SELECT 1 FROM sums WHERE total BETWEEN :least AND :least + 1'";
    site.one_step_job("params = [{ name = 'least', type = 'decimal' }]", check);
    site.rowcall(&format!("run job.toml -p least={whole}.51")).await.exits(1);
    site.rowcall(&format!("run job.toml -p least={whole}.50")).await.exits(0);
    site.rowcall(&format!("run job.toml -p least=0{whole}.5")).await.exits(0).says("nothing runs");
    site.rowcall("run job.toml -p least=12,5").await.exits(2).says("such as 1234.50");

    site.one_step_job(
        "params = [{ name = 'amount', type = 'decimal' }]",
        "check = ':amount / 8 = 12.5'",
    );
    site.rowcall("run job.toml -p amount=100.00").await.exits(0);
    let long = site.rowcall("run job.toml -p amount=99999999999999.99").await.exits(1);
    long.prints(if scratch.backend() == Backend::Sqlite {
        "SQLite would change"
    } else {
        "does not hold"
    });
    Ok(())
}
on_backends!(a_decimal_parameter_is_exact_and_has_one_spelling: sqlite = Sqlite, postgres = Postgres, mysql = MySql, mariadb = MariaDb);

async fn an_empty_file_replaces_nothing_unless_it_may(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.execute("CREATE TABLE people (id INTEGER)").await?;
    site.execute("INSERT INTO people VALUES (1)").await?;
    let replace = |file: &str, more: &str| {
        site.write(file, "\n");
        site.one_step_job(
            "",
            &format!("import = {{ file = '{file}', table = 'people', mode = 'replace'{more} }}"),
        );
    };
    let fields = ", fields = [{ name = 'id', width = 3 }]";
    for (file, more) in
        [("in.csv", ""), ("in.json", ""), ("in.jsonl", ""), ("in.xml", ""), ("in.txt", fields)]
    {
        replace(file, more);
        site.rowcall("run job.toml --again").await.exits(1).prints("allow_empty");
        assert_eq!(site.number("SELECT COUNT(*) FROM people").await?, 1, "{file}");
    }
    replace("in.jsonl", ", allow_empty = true");
    site.rowcall("run job.toml --again").await.exits(0);
    assert_eq!(site.number("SELECT COUNT(*) FROM people").await?, 0);
    Ok(())
}
on_backends!(an_empty_file_replaces_nothing_unless_it_may: sqlite = Sqlite);

on_backends!(a_missing_option_is_not_skipped_as_a_bad_record: sqlite = Sqlite);
on_backends!(money_as_text_compares_as_a_number: sqlite = Sqlite, postgres = Postgres);
