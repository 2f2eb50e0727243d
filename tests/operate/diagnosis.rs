//! Each problem is named, and doing what its remedy says mends it.

use std::assert_matches;

use rowcall::*;
use rowcall_conformance::{Scratch, on_every_backend};

use crate::support::*;

on_every_backend!(
    a_bad_record,
    a_job_that_may_not_restart,
    a_doubt,
    a_lock,
    a_dead_node_and_then_no_node,
    no_free_slot,
);

fn commands(problem: &Problem) -> Vec<&str> {
    problem.remedies.iter().map(|remedy| remedy.command.as_str()).collect()
}

fn kinds(report: &Report) -> Vec<ProblemKind> {
    report.problems.iter().map(|problem| problem.kind).collect()
}

async fn a_bad_record(scratch: &Scratch) -> StepResult<()> {
    let mended = Gate::default();
    let job = failing("import", &mended).build()?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let client = node.client();
    let id = run(&client, &job, "1").await?;
    let problems = client.report(id).await?.problems;
    assert_eq!(problems[0].error, Some(format!("step load: in.csv line 7: {HOSTILE}")));
    assert_eq!(commands(&problems[0]), ["rowcall restart 1", "rowcall abandon 1"]);

    mended.open();
    assert_eq!(client.restart(id).await?.wait().await?.report.problems, []);
    let report = client.report(id).await?;
    assert_eq!(kinds(&report), [ProblemKind::Followed]);
    assert_eq!(commands(&report.problems[0]), ["rowcall status 2"]);
    Ok(())
}

async fn a_job_that_may_not_restart(scratch: &Scratch) -> StepResult<()> {
    let mut job = failing("month end", &Gate::default());
    job.restart_limit(1);
    let job = job.build()?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let client = node.client();
    let first = run(&client, &job, "$(date) x").await?;
    assert_eq!(commands(&client.report(first).await?.problems[0])[0], "rowcall restart 1");
    let second = client.restart(first).await?.ended().await?.report;
    let again = "rowcall launch --again -p 'day=$(date) x' 'month end'";
    assert_eq!(commands(&second.problems[0])[0], again);
    assert_matches!(client.restart(second.execution.id).await, Err(Error::Refused(_)));
    Ok(())
}

async fn a_doubt(scratch: &Scratch) -> StepResult<()> {
    let job = doubting("payout")?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let client = node.client().acting_as("night shift");
    let id = run(&client, &job, "1").await?;
    let report = client.report(id).await?;
    assert_eq!(kinds(&report), [ProblemKind::InDoubt, ProblemKind::Failed]);
    assert_eq!(report.problems[0].error.as_deref(), Some("the bank did not answer"));
    let resolve = |how| format!("rowcall resolve 1 {how} --partition=\"pay/o'neil & sons\"");
    assert_eq!(commands(&report.problems[0]), [resolve("--done"), resolve("--retry")]);
    assert!(client.timeline(id).await?.lanes[0].bars.iter().any(|it| it.kind == BarKind::InDoubt));

    client.resolve(id, Some("pay/o'neil & sons"), Resolution::Retry).await?;
    let problems = client.report(id).await?.problems;
    assert_eq!(problems[0].why, "It failed, and its doubts have been resolved.");
    let last = client.history(id, HistoryFilter::default(), Paging::first(1)).await?.items;
    assert_eq!(last[0].text, "night shift resolved partition 1 of step pay as retry");
    client.restart(id).await?.wait().await?;
    Ok(())
}

async fn a_lock(scratch: &Scratch) -> StepResult<()> {
    let gate = Gate::default();
    let mut job = gated("close", 1, &gate);
    job.lock("ledger");
    let job = job.build()?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let client = node.client();
    running(&client, client.launch(&job, &day("1")).await?.id(), 1).await?;
    let queued = client.launch(&job, &day("2")).await?;
    let report = report_when(&client, queued.id(), "a wait", |it| !it.problems.is_empty()).await?;
    assert_eq!(report.problems[0].why, "It is waiting for execution 1, which holds lock ledger.");
    assert_eq!(commands(&report.problems[0]), ["rowcall status 1", "rowcall stop 1"]);
    gate.open();
    queued.wait().await?;
    Ok(())
}

async fn a_dead_node_and_then_no_node(scratch: &Scratch) -> StepResult<()> {
    let (database, gate) = (scratch.connect().await?, Gate::default());
    let job = gated("lonely", 1, &gate).build()?;
    let doomed = mortal(&database, "doomed", &job).start().await?;
    let client = Client::new(&database).await?;
    let execution = client.launch(&job, &day("1")).await?;
    running(&client, execution.id(), 1).await?;
    drop(doomed);
    let both = [ProblemKind::SilentNode, ProblemKind::NoNode];
    let report = report_when(&client, execution.id(), "silence", |it| kinds(it) == both).await?;
    assert!(report.problems[0].why.starts_with("Node 1 (doomed) has been silent for "));
    assert_eq!(commands(&report.problems[1]), ["rowcall worker JOB_FILE", "rowcall stop 1"]);

    gate.open();
    let _worker = node(&database, "heir", &[&job]).start().await?;
    execution.wait().await?;
    Ok(())
}

async fn no_free_slot(scratch: &Scratch) -> StepResult<()> {
    let (database, job) = (scratch.connect().await?, quick("starved", 2)?);
    let leader = node(&database, "leads only", &[&job]).concurrency(0).start().await?;
    let execution = leader.client().launch(&job, &day("1")).await?;
    let is_starved = |it: &Report| kinds(it) == [ProblemKind::NoSlot];
    let report = report_when(&leader.client(), execution.id(), "no slot", is_starved).await?;
    assert_eq!(report.steps[0].timing.running_ms, 0);
    let _worker = node(&database, "worker", &[&job]).start().await?;
    execution.wait().await?;
    Ok(())
}
