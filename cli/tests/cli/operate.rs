//! Lists, stopping, migrations and retention.

use rowcall::StepResult;
use rowcall_conformance::{Scratch, on_backends, on_every_backend};
use serde_json::{Value as Json, json};

use crate::support::{HELD_COMMAND, Site};

on_every_backend!(lists_are_filtered_and_paged, the_printed_migration_makes_tables_that_work);
on_backends!(partitions_of_every_step_are_listed: sqlite = Sqlite);
on_backends!(a_long_list_comes_whole: sqlite = Sqlite);
on_backends!(a_stopped_run_exits_3_and_shows_how_far_it_came: sqlite = Sqlite);
on_backends!(a_purged_instance_still_does_not_run_again: sqlite = Sqlite);
on_backends!(options_come_from_the_environment: sqlite = Sqlite);

/// The job fails unless `ok` is `yes`.
const PICKY: &str = "command = ['sh', '-c', 'test $ROWCALL_PARAM_OK = yes']\ntransferable = true";

fn column(list: &Json, name: &str) -> Json {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

async fn lists_are_filtered_and_paged(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.one_step_job("params = ['ok']", &format!("{PICKY}\npartition = {{ count = 3 }}"));
    for (ok, code) in [("no", 1), ("no", 1), ("yes", 0)] {
        site.rowcall(&format!("run job.toml -p ok={ok}")).await.exits(code);
    }
    for (filter, ids) in [
        ("", json!([3, 2, 1])),
        ("--status failed,stopped", json!([2, 1])),
        ("--status failed --latest", json!([2])),
        ("--job job --since 1h --limit 2", json!([3, 2])),
        ("--after 2", json!([1])),
        ("--job other", json!([])),
    ] {
        assert_eq!(column(&site.json(&format!("status {filter}")).await, "id"), ids, "{filter}");
    }
    site.rowcall("status -n 2").await.prints("3 job ok=yes COMPLETED").says("`--after 2`");
    assert_eq!(column(&site.json("partitions 3 -n 2").await, "seq"), json!([0, 1]));
    let first = site.number("SELECT MAX(id) FROM rowcall_partitions WHERE seq = 0").await?;
    let rest = site.json(&format!("partitions 3 --after {first}")).await;
    assert_eq!(column(&rest, "seq"), json!([1, 2]));
    assert_eq!(site.json("partitions 3 --step work --status failed").await, json!([]));
    site.rowcall("partitions 3 --step typo").await.exits(2).says("its steps are work");
    let history = site.json("history 3 --notable").await;
    assert_eq!(column(&history, "kind").as_array().unwrap().last(), Some(&json!("launched")));
    site.rowcall("status 9").await.exits(1).says("there is no execution 9");
    Ok(())
}

async fn a_long_list_comes_whole(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.one_step_job("", "import = { file = 'in.csv', table = 't' }\nskip_limit = 20000");
    site.write("in.csv", format!("id\n{}", "1\n1\n1,2\n".repeat(10_001)));
    site.rowcall("run job.toml").await.exits(0).prints("skipped 10,001 records");
    assert_eq!(site.json("skips 1").await.as_array().unwrap().len(), 10_001);
    site.rowcall("skips 1").await.prints("line 30004");
    Ok(())
}

async fn a_stopped_run_exits_3_and_shows_how_far_it_came(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    let second_waits =
        HELD_COMMAND.replace("[ -e hold ]", "[ -e hold -a $ROWCALL_PARTITION != 0 ]");
    site.one_step_job("", &format!("{second_waits}\ntransferable = false\npartition.count = 4"));
    site.write("hold", "");
    let run = site.spawn("run job.toml --concurrency 1 --node-name solo");
    site.until_calls(2).await?;
    let status = site.rowcall("status 1").await.prints("work STARTED 25% 1/4").prints("RATE LEFT");
    status.prints("work/1 CLAIMED 1 (solo) 1").prints("splitting");
    site.rowcall("status").await.prints("work 25%");
    site.rowcall("nodes").await.prints("1 solo ACTIVE");

    let watch = site.spawn("status 1 --watch --json");
    site.rowcall("stop 1").await.exits(0).prints("STOPPING");
    site.until_any("SELECT COUNT(*) FROM rowcall_partitions WHERE status = 'STOPPED'").await?;
    site.remove("hold");
    run.ended().await.exits(3).prints("STOPPED").prints("rowcall restart 1");
    let last: Json = watch.ended().await.exits(3).stdout.lines().last().unwrap().parse()?;
    assert_eq!((&last["status"], &last["steps"][0]["completed"]), (&json!("STOPPED"), &json!(2)));

    site.rowcall("abandon 1").await.exits(0).prints("ABANDONED");
    site.rowcall("run job.toml").await.exits(1).says("`--again`");
    assert_eq!(site.calls(), 2);
    Ok(())
}

async fn the_printed_migration_makes_tables_that_work(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    let script = site.rowcall("migrate --print").await.exits(0).stdout;
    site.rowcall("status").await.exits(1).says("rowcall migrate");
    for statement in script.split_terminator(";\n") {
        site.execute(statement.trim()).await?;
    }
    assert_eq!(site.json("status").await, json!([]));
    site.rowcall("migrate").await.exits(0).prints("up to date");
    Ok(())
}

async fn a_purged_instance_still_does_not_run_again(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.one_step_job("params = ['ok']", PICKY);
    site.rowcall("run job.toml -p ok=yes").await.exits(0);
    site.rowcall("run job.toml -p ok=no").await.exits(1);
    site.rowcall("purge --older-than 30").await.exits(2);
    site.rowcall("purge --older-than 30d").await.exits(0).prints("Purged 0 executions");
    site.rowcall("purge --older-than 0s").await.exits(0).prints("Purged 1 execution,");
    assert_eq!(column(&site.json("status").await, "status"), json!(["FAILED"]));
    site.rowcall("run job.toml -p ok=yes").await.exits(1).says("has already run");
    Ok(())
}

async fn options_come_from_the_environment(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    site.one_step_job("params = ['ok']", PICKY);
    let mut worker = site.command("worker job.toml --remove-after 100s");
    worker.env_remove("DATABASE_URL").env("ROWCALL_PREFIX", "batch_");
    let worker = site.start(worker.env("ROWCALL_CONCURRENCY", "7").env("ROWCALL_NODE_NAME", "env"));
    worker.logs("node joined").await;
    let mut nodes = site.command("--db sqlite://rowcall.db nodes --prefix batch_");
    let node = &site.start(nodes.env("ROWCALL_JSON", "1")).ended().await.json()[0];
    let settings = ["name", "slots", "unreachable_after_ms", "remove_after_ms"].map(|it| &node[it]);
    assert_eq!(json!(settings), json!(["env", 7, 60_000, 100_000]));
    assert_eq!(node["jobs"][0]["name"], "job");
    Ok(())
}

async fn partitions_of_every_step_are_listed(scratch: &Scratch) -> StepResult<()> {
    let site = Site::new(scratch);
    let wide = "[[step]]\nname = 'wide'\nsql = 'SELECT 1'\npartition = { count = 9 }";
    site.one_step_job("", &format!("sql = 'DELETE FROM late'\n{wide}"));
    site.rowcall("run job.toml").await.exits(1);
    site.execute("CREATE TABLE late (n INTEGER)").await?;
    site.rowcall("run job.toml").await.exits(0);

    assert_eq!(column(&site.json("partitions 2 --retried").await, "step"), json!(["work"]));
    site.rowcall("status 2").await.prints("work/0").prints("wide/0");
    site.rowcall("partitions 2 -n 1").await.prints("work/0").says("`--after 100000000`");
    let next = site.json("partitions 2 --after 100000000 -n 2").await;
    assert_eq!(column(&next, "step"), json!(["wide", "wide"]));
    assert_eq!(column(&site.json("partitions 2 --after 200000006").await, "seq"), json!([7, 8]));
    Ok(())
}
