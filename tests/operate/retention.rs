//! A purge removes history, and nothing that an instance needs.

use std::assert_matches;
use std::time::Duration;

use rowcall::*;
use rowcall_conformance::{Scratch, on_every_backend, until};

use crate::support::*;

on_every_backend!(
    a_purged_instance_leaves_one_row_and_does_not_run_again,
    what_is_live_restartable_or_in_doubt_is_kept,
    what_was_abandoned_or_run_afresh_goes,
    a_purge_that_is_cut_short_is_finished_by_the_next,
    purges_race_launches_and_restarts,
    unused_job_versions_go,
    a_node_purges_by_itself,
);

const ALL: Duration = Duration::ZERO;

async fn assert_only_tombstones(database: &Database, instances: u64) -> StepResult<()> {
    for table in ["executions", "steps", "partitions", "skips", "events", "locks"] {
        assert_eq!(count(database, table).await?, 0, "{table}");
    }
    assert_eq!(count(database, "instances").await?, instances);
    Ok(())
}

async fn a_purged_instance_leaves_one_row_and_does_not_run_again(s: &Scratch) -> StepResult<()> {
    let (database, job) = (s.connect().await?, skipping("once")?);
    let first = node(&database, "a", &[&job]).start().await?;
    let id = run(&first.client(), &job, "1").await?;
    first.drain().await?;
    let client = Client::new(&database).await?;
    assert_eq!(client.purge(Duration::from_secs(3600)).await?, Purged::default());
    assert_eq!(client.purge(Duration::MAX).await?, Purged::default());

    let purged = client.purge(ALL).await?;
    assert_eq!((purged.executions, purged.steps, purged.partitions, purged.skips), (1, 2, 6, 18));
    assert_only_tombstones(&database, 1).await?;
    assert_matches!(client.report(id).await, Err(Error::UnknownExecution(_)));
    assert_matches!(client.launch(&job, &day("1")).await, Err(Error::AlreadyRun { .. }));

    let second = node(&database, "b", &[&job]).start().await?;
    let again = second.client().launch_again(&job, &day("1")).await?.wait().await?.report;
    assert!(again.execution.id > id);
    assert_eq!(again.steps[0].totals.skipped, 9);
    Ok(())
}

async fn what_is_live_restartable_or_in_doubt_is_kept(scratch: &Scratch) -> StepResult<()> {
    let (database, gate) = (scratch.connect().await?, Gate::default());
    let mut limited = failing("limited", &gate);
    limited.restart_limit(1);
    let (limited, broken) = (limited.build()?, failing("broken", &gate).build()?);
    let (live, payout) = (gated("live", 2, &gate).build()?, doubting("payout")?);
    let jobs = [&limited, &broken, &live, &payout];
    let gone = node(&database, "since gone", &jobs).start().await?;
    for job in [&limited, &limited, &broken] {
        run(&gone.client(), job, "1").await?;
    }
    let doubt = run(&gone.client(), &payout, "1").await?;
    gone.drain().await?;
    let node = node(&database, "a", &jobs).start().await?;
    let client = node.client();
    let execution = client.launch(&live, &day("1")).await?;
    running(&client, execution.id(), 2).await?;

    assert_eq!(client.purge(ALL).await?, Purged::default());
    gate.open();
    execution.wait().await?;
    assert_eq!(client.launch(&broken, &day("1")).await?.launched(), Launched::Resumed);
    assert_matches!(client.launch(&limited, &day("1")).await, Err(Error::Refused(_)));
    assert_matches!(client.restart(doubt).await, Err(Error::InDoubt { .. }));
    assert_eq!(client.timeline(doubt).await?.lanes[0].node.as_deref(), Some("since gone"));
    Ok(())
}

async fn what_was_abandoned_or_run_afresh_goes(scratch: &Scratch) -> StepResult<()> {
    let (database, mended) = (scratch.connect().await?, Gate::default());
    let job = failing("broken", &mended).build()?;
    let node = node(&database, "a", &[&job]).start().await?;
    let client = node.client();
    run(&client, &job, "given up").await?;
    client.abandon(run(&client, &job, "given up").await?).await?;
    run(&client, &job, "afresh").await?;
    let kept = client.launch_again(&job, &day("afresh")).await?.ended().await?.report.execution.id;

    assert_eq!(client.purge(ALL).await?.executions, 3);
    assert_eq!(count(&database, "steps").await?, 2);
    assert_matches!(client.launch(&job, &day("given up")).await, Err(Error::AlreadyRun { .. }));
    mended.open();
    let report = client.restart(kept).await?.wait().await?.report;
    assert_eq!(report.steps[0].row.execution_id, Some(kept));
    Ok(())
}

async fn a_purge_that_is_cut_short_is_finished_by_the_next(scratch: &Scratch) -> StepResult<()> {
    let (database, job) = (scratch.connect().await?, quick("large", 2_500)?);
    let node = node(&database, "a", &[&job]).start().await?;
    let id = run(&node.client(), &job, "1").await?;
    node.drain().await?;
    let client = Client::new(&database).await?;
    // Each purge gets a little further than the one before.
    let mut life = Duration::from_millis(1);
    while tokio::time::timeout(life, client.purge(ALL)).await.ok().transpose()?.is_none() {
        life = life.mul_f32(1.3);
        match client.report(id).await {
            Ok(report) => assert_eq!(report.steps[0].totals.completed, 2_500),
            Err(error) => assert_matches!(error, Error::UnknownExecution(_)),
        }
        match client.launch(&job, &day("1")).await {
            Ok(found) => assert_eq!(found.launched(), Launched::AlreadyCompleted),
            Err(error) => assert_matches!(error, Error::AlreadyRun { .. }),
        }
    }
    assert_only_tombstones(&database, 1).await
}

async fn purges_race_launches_and_restarts(scratch: &Scratch) -> StepResult<()> {
    let database = scratch.connect().await?;
    database.migrate().await?;
    execute(&database, "CREATE TABLE effects (generation NUMERIC(19) NOT NULL)").await?;
    let mut job = Job::builder("raced");
    job.step("write", Transferable).task(|cx| async move {
        let insert = Sql::new("INSERT INTO effects VALUES (:it)").bind("it", cx.instance().1);
        cx.execute(insert).await.map(drop)
    });
    job.step("fail once", Transferable).task(|cx| async move {
        ensure!(cx.attempt() > 1, "not yet");
        Ok(())
    });
    let job = job.build()?;
    let node = node(&database, "a", &[&job]).start().await?;
    let (client, done) = (node.client(), Gate::default());
    let purging = || async {
        while !done.is_open() {
            client.purge(ALL).await?;
        }
        StepResult::Ok(())
    };
    let launching = async {
        for _ in 0..10 {
            let failed = client.launch_again(&job, &day("1")).await?.ended().await?.report;
            match client.restart(failed.execution.id).await?.wait().await {
                Ok(_) | Err(Error::UnknownExecution(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        done.open();
        Ok(())
    };
    tokio::try_join!(purging(), purging(), launching)?;
    let effects = query(&database, "SELECT generation FROM effects ORDER BY generation").await?;
    assert_eq!(effects.scalars::<u32>()?, Vec::from_iter(1..=10));
    Ok(())
}

async fn unused_job_versions_go(scratch: &Scratch) -> StepResult<()> {
    let database = scratch.connect().await?;
    let mut serving = Vec::new();
    for version in ["unused", "restartable", "served", "newest"] {
        let mut job = failing("job", &Gate::default());
        job.version(version);
        let job = job.build()?;
        let node = node(&database, version, &[&job]).start().await?;
        if version == "restartable" {
            run(&node.client(), &job, "1").await?;
        }
        match version {
            "served" => serving.push(node),
            _ => node.drain().await?,
        }
        execute(&database, "UPDATE rowcall_jobs SET published_at = published_at - 7200000").await?;
    }
    let client = Client::new(&database).await?;
    assert_eq!(client.purge(ALL).await?.job_versions, 1);
    let versions = client.jobs().await?.into_iter().map(|job| job.version);
    assert_eq!(Vec::from_iter(versions), ["newest", "served", "restartable"]);
    Ok(())
}

async fn a_node_purges_by_itself(scratch: &Scratch) -> StepResult<()> {
    let (database, job) = (scratch.connect().await?, quick("brief", 1)?);
    let node = node(&database, "a", &[&job]).start().await?;
    node.client().launch(&job, &day("1")).await?;
    let client = node.client();
    tokio::spawn(async move { client.keep_purging(Duration::from_millis(1)).await });
    until("a purge", || async { Ok(count(&database, "steps").await? == 0) }).await?;
    assert_matches!(node.client().launch(&job, &day("1")).await, Err(Error::AlreadyRun { .. }));
    Ok(())
}
