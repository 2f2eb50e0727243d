//! Lists, history, timings and the timeline.

use std::time::Duration;

use rowcall::*;
use rowcall_conformance::{Scratch, on_every_backend};

use crate::support::*;

on_every_backend!(
    executions_are_filtered_and_paged,
    partitions_are_filtered_and_paged,
    skips_are_paged_in_the_order_of_the_input,
    a_failover_is_in_the_history_and_the_timeline,
    many_partitions_share_bars,
    time_between_a_failure_and_its_restart_is_not_counted,
    a_running_step_has_a_rate_and_a_time_left,
);

/// Follows the pages to the end.
async fn every<T>(
    limit: u32,
    fetch: impl AsyncFn(Paging) -> Result<Listing<T>>,
) -> StepResult<Vec<T>> {
    let (mut all, mut paging) = (Vec::new(), Paging::first(limit));
    loop {
        let page = fetch(paging).await?;
        assert!(page.items.len() <= limit as usize);
        assert!(paging.after.is_none() || !page.items.is_empty(), "a next page was empty");
        all.extend(page.items);
        paging.after = page.next;
        if paging.after.is_none() {
            return Ok(all);
        }
    }
}

async fn executions_are_filtered_and_paged(scratch: &Scratch) -> StepResult<()> {
    let (database, mended) = (scratch.connect().await?, Gate::default());
    let (good, bad) = (quick("good", 1)?, failing("bad", &mended).build()?);
    let node = node(&database, "a", &[&good, &bad]).start().await?;
    let client = node.client();
    let old = run(&client, &good, "1").await?;
    let restarted = run(&client, &bad, "1").await?;
    let failed = run(&client, &bad, "1").await?;
    let new = run(&client, &good, "2").await?;
    let age = "UPDATE rowcall_executions SET created_at = created_at - 7200000 WHERE id = :id";
    execute(&database, Sql::new(age).bind("id", old.0)).await?;

    let all = ExecutionFilter::default;
    let statuses = vec![ExecutionStatus::Failed, ExecutionStatus::Stopped];
    let since = Some(Duration::from_secs(3600));
    for (filter, expected) in [
        (all(), vec![new, failed, restarted, old]),
        (ExecutionFilter { job: Some("good".into()), ..all() }, vec![new, old]),
        (ExecutionFilter { job: Some("' OR 1=1 --".into()), ..all() }, vec![]),
        (ExecutionFilter { statuses: statuses.clone(), ..all() }, vec![failed, restarted]),
        (ExecutionFilter { statuses, latest: true, ..all() }, vec![failed]),
        (ExecutionFilter { since, ..all() }, vec![new, failed, restarted]),
    ] {
        let found = every(2, async |paging| client.executions(&filter, paging).await).await?;
        assert_eq!(Vec::from_iter(found.iter().map(|row| row.id)), expected, "{filter:?}");
    }
    let jobs = client.jobs().await?.into_iter().map(|job| (job.name, job.nodes));
    let expected = ["bad", "good"].map(|name| (name.to_owned(), vec![node.id()]));
    assert_eq!(Vec::from_iter(jobs), expected);
    Ok(())
}

async fn partitions_are_filtered_and_paged(scratch: &Scratch) -> StepResult<()> {
    let mut job = Job::builder("odd");
    job.step("work", Transferable).split(|_| async { Ok(0..7u32) }).task(|_, part| async move {
        ensure!(part % 2 == 0, "it is odd");
        Ok(())
    });
    let (database, job) = (scratch.connect().await?, job.build()?);
    let node = node(&database, "since gone", &[&job]).start().await?;
    let (client, ran_on) = (Client::new(&database).await?, node.id());
    run(&node.client(), &job, "1").await?;
    let id = run(&node.client(), &job, "1").await?;
    node.drain().await?;

    let all = PartitionFilter::default;
    for (filter, expected) in [
        (all(), vec![0, 1, 2, 3, 4, 5, 6]),
        (PartitionFilter { statuses: vec![PartitionStatus::Completed], ..all() }, vec![0, 2, 4, 6]),
        (PartitionFilter { retried: true, node: Some(ran_on), ..all() }, vec![1, 3, 5]),
        (PartitionFilter { node: Some(NodeId(999)), ..all() }, vec![]),
    ] {
        let found =
            every(2, async |page| client.partitions(id, Some("work"), &filter, page).await).await?;
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.row.seq)), expected, "{filter:?}");
        assert!(found.iter().all(|it| it.node.as_deref() == Some("since gone")));
    }
    let unknown = client.partitions(id, Some("wrok"), &all(), Paging::first(1)).await.unwrap_err();
    assert!(unknown.to_string().ends_with("its steps are work"), "{unknown}");
    Ok(())
}

async fn skips_are_paged_in_the_order_of_the_input(scratch: &Scratch) -> StepResult<()> {
    let job = skipping("skipping")?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let client = node.client();
    let id = run(&client, &job, "1").await?;
    let of = |step: &str| {
        let skipped = [1, 5, 6, 11, 15, 16, 21, 25, 26];
        skipped.map(|item| (step.to_owned(), item / 10, format!("no. {item}: {HOSTILE}"))).to_vec()
    };
    for (step, limit, expected) in [
        (None, 2, [of("first"), of("second")].concat()),
        (None, 9, [of("first"), of("second")].concat()),
        (Some("second"), 4, of("second")),
    ] {
        let found = every(limit, async |paging| client.skips(id, step, paging).await).await?;
        let found = found.into_iter().map(|skip| (skip.step, skip.partition, skip.reason));
        assert_eq!(Vec::from_iter(found), expected);
    }
    Ok(())
}

async fn a_failover_is_in_the_history_and_the_timeline(scratch: &Scratch) -> StepResult<()> {
    let (heir, id) = failover(&scratch.connect().await?).await?;
    let client = Client::new(heir.client().database()).await?;
    heir.drain().await?;

    let history = |filter, limit| {
        let client = &client;
        every(limit, async move |paging| client.history(id, filter, paging).await)
    };
    let whole = history(HistoryFilter::default(), 100).await?;
    assert_eq!(history(HistoryFilter::default(), 3).await?, whole);
    assert!(whole.is_sorted_by(|newer, older| newer.at >= older.at));
    for sentence in [
        "doomed launched it",
        "node 1 (doomed) claimed partition 0 and 3 more of step work",
        "node 2 (heir) removed node 1 (doomed), silent for ",
        "node 2 (heir) took the lead",
        "node 1 (doomed) lost partition 3 of step work: its node is gone",
        "step work ended as COMPLETED",
    ] {
        assert!(whole.iter().any(|it| it.text.starts_with(sentence)), "{sentence}: {whole:#?}");
    }
    let notable = history(HistoryFilter { notable: true }, 3).await?;
    assert_eq!(notable, Vec::from_iter(whole.into_iter().filter(|it| it.kind != "claimed")));

    let timeline = client.timeline(id).await?;
    let [doomed, heir] = &timeline.lanes[..] else { bail!("{timeline:#?}") };
    assert_eq!((doomed.node.as_deref(), heir.node.as_deref()), (Some("doomed"), Some("heir")));
    assert!(doomed.silent_since.unwrap() < doomed.removed_at.unwrap());
    assert_eq!((heir.silent_since, heir.removed_at), (None, None));
    assert!(doomed.bars.iter().all(|bar| bar.kind == BarKind::Dropped));
    assert!(heir.bars.iter().all(|bar| bar.kind == BarKind::Completed && bar.retried));
    for lane in [doomed, heir] {
        assert_eq!(lane.bars.iter().map(|bar| bar.partitions).sum::<u32>(), 4);
    }
    Ok(())
}

async fn many_partitions_share_bars(scratch: &Scratch) -> StepResult<()> {
    let job = quick("many", 3_000)?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let timeline = node.client().timeline(run(&node.client(), &job, "1").await?).await?;
    let bars = &timeline.lanes[0].bars;
    assert_eq!(bars.iter().map(|bar| bar.partitions).sum::<u32>(), 3_000);
    assert!(bars.len() < 1_500);
    assert!(bars.iter().all(|bar| timeline.from <= bar.from && bar.to <= timeline.to));
    Ok(())
}

async fn time_between_a_failure_and_its_restart_is_not_counted(
    scratch: &Scratch,
) -> StepResult<()> {
    const HOUR: i64 = 3_600_000;
    let (database, mended) = (scratch.connect().await?, Gate::default());
    let job = failing("bad", &mended).build()?;
    let first = node(&database, "a", &[&job]).start().await?;
    run(&first.client(), &job, "1").await?;
    first.drain().await?;
    let past = [
        ("executions", "started_at"),
        ("events", "created_at"),
        ("steps", "started_at"),
        ("steps", "split_at"),
    ];
    for (table, time) in past {
        execute(&database, format!("UPDATE rowcall_{table} SET {time} = {time} - {HOUR}")).await?;
    }
    mended.open();
    let second = node(&database, "b", &[&job]).start().await?;
    let report = second.client().launch(&job, &day("1")).await?.wait().await?.report;
    let StepReport { row, timing, .. } = &report.steps[1];
    assert!(row.ended_at.unwrap() - row.started_at.unwrap() >= HOUR);
    assert!((0..HOUR).contains(&(timing.splitting_ms + timing.waiting_ms + timing.running_ms)));
    Ok(())
}

async fn a_running_step_has_a_rate_and_a_time_left(scratch: &Scratch) -> StepResult<()> {
    let mut job = Job::builder("half");
    let work = job.step("work", Transferable).split(|_| async {
        tokio::time::sleep(Duration::from_millis(60)).await;
        Ok(0..4u32)
    });
    work.chunks(|_, part| {
        Ok(Chunks::from_items(0..10).write_with(move |_, _| async move {
            if part == 3 { std::future::pending().await } else { Ok(()) }
        }))
    });
    let job = job.build()?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let id = node.client().launch(&job, &day("1")).await?.id();
    let is_due =
        |it: &Report| it.steps[0].totals.completed == 3 && it.steps[0].timing.running_ms > 0;
    let timing = &report_when(&node.client(), id, "3 of 4", is_due).await?.steps[0].timing;
    assert!(timing.splitting_ms >= 50, "{timing:?}");
    assert_eq!(timing.left_ms, Some(timing.running_ms / 3));
    assert_eq!(timing.items_per_second, Some(30_000.0 / timing.running_ms as f64));
    assert_eq!(timing.partitions_per_second, Some(3_000.0 / timing.running_ms as f64));
    Ok(())
}
