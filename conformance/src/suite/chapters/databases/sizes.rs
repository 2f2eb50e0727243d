//! The stated limits: what is within them is stored whole, and what is past them is refused.

use std::collections::BTreeMap;

use rowcall::{Page, Partition, limits, reader_fn};

use crate::suite::kit::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    let mut all = scenarios![
        more_partitions_than_a_statement_can_bind,
        state_up_to_the_limit_is_stored_whole,
        state_past_the_limit_fails_its_step_with_the_remedy,
        names_and_parameters_hold_up_to_their_limits,
        a_long_error_keeps_its_start_and_its_end,
        too_many_steps_or_partitions_are_refused,
    ];
    all.extend(on_both_courses![a_large_checkpoint_is_stored_whole]);
    all
}

async fn more_partitions_than_a_statement_can_bind(site: &Site) -> Checked {
    let (staged, mut store) = (Staged::running(site, 9_000).await?, site.store().await?);
    let rows = store.claim(&staged.claim(staged.node, Source::Unplaced, 1_100)).await?;
    let ending = |seq: u32| Ending::Completed((seq < 70).then(|| seq.to_string()));
    let endings: Vec<_> = rows.iter().map(|row| (row.into(), ending(row.seq))).collect();
    check_eq!(store.end_partitions(&endings).await?, 1_100);
    for row in store.partitions(staged.step, 0, 100).await? {
        check_eq!(Ending::Completed(row.output), ending(row.seq));
    }
    store.stop_pending(&staged.master, staged.step).await?;
    let totals = store.totals(staged.step).await?;
    check_eq!((totals.completed, totals.stopped), (1_100, 7_900));
    Ok(())
}

async fn too_many_steps_or_partitions_are_refused(site: &Site) -> Checked {
    let with_steps = |count: usize| {
        define(|job| {
            for step in 0..count {
                job.step(step.to_string(), Transferable).task(|_| async { Ok(()) });
            }
        })
    };
    check!(with_steps(limits::STEPS).is_ok());
    check!(
        with_steps(limits::STEPS + 1).is_err_and(|error| error.to_string().contains("1 to 1000"))
    );
    let (job, ()) = define(|job| {
        job.step("all", Transferable)
            .split(|_| async { Ok(0..u64::MAX) })
            .task(|_, _| async { Ok(()) });
    })?;
    check!(
        failure(&site.run(&job, 1).await?).is_err_and(|error| error.contains("more than 10000000"))
    );
    Ok(())
}

async fn a_large_checkpoint_is_stored_whole(site: &Site, course: Course) -> Checked {
    let padding = || "é".repeat(50_000);
    let (job, ()) = define(|job| {
        job.step("post", Transferable).chunks(move |_| {
            let reader = reader_fn(move |_, after: Option<(i64, String)>, _| async move {
                let (next, stored) = after.unwrap_or_else(|| (0, padding()));
                ensure!(stored == padding(), "the cursor has changed");
                Ok(Page { last: next == 2, ..Page::new([next], (next + 1, stored)) })
            });
            Ok(Chunks::read(reader).write_with(post_all))
        });
    })?;
    check_eq!(failure(&course.run(site, &job, 1).await?), Ok(()));
    check_eq!(site.ledger().await?, [0, 1, 2]);
    Ok(())
}

async fn state_up_to_the_limit_is_stored_whole(site: &Site) -> Checked {
    let largest = || "x".repeat(limits::STATE_BYTES - "\"\"".len());
    let (job, echoed) = define(|job| {
        let parts = job.step("echo", Transferable).split(move |_| async move { Ok([largest()]) });
        parts.task(|_, text| async { Ok(text) }).aggregate(|_, all| async move { Ok(all.concat()) })
    })?;
    check!(site.run(&job, 1).await?.output(echoed)? == largest());
    Ok(())
}

async fn state_past_the_limit_fails_its_step_with_the_remedy(site: &Site) -> Checked {
    let huge = || "x".repeat(limits::STATE_BYTES);
    let gate = Gate::new();
    let (job, ()) = define(|job| {
        // A step that fails keeps others from beginning, so each waits until all have.
        let when_all_run = move || async move {
            gate.pass().await;
            huge()
        };
        let parts = job
            .step("input", Transferable)
            .split(move |_| async move { Ok([when_all_run().await]) });
        parts.task(|_, _| async { Ok(()) });
        job.step("output", Transferable).independent().task(move |cx| async move {
            let output = when_all_run().await;
            post(&cx, 1).await.map(|()| output)
        });
        job.step("checkpoint", Transferable).independent().chunks(move |_| {
            let reader =
                reader_fn(move |_, _, _| async move { Ok(Page::new([1], when_all_run().await)) });
            Ok(Chunks::read(reader).write_with(post_all))
        });
    })?;
    let node = site.node(&job, 2).await?;
    let execution = site.launch(&node, &job).await?;
    gate.reached(3).await;
    gate.open();
    for step in execution.ended().await?.report.steps {
        let error = step.row.error.map_or(Ok(()), Err);
        check_refused!(error, &step.row.name, "the limit is 4194304", "in a table or a file");
    }
    check_eq!(site.ledger().await?, numbers(0..0));
    Ok(())
}

async fn names_and_parameters_hold_up_to_their_limits(site: &Site) -> Checked {
    let longest = "€".repeat(limits::NAME_BYTES / "€".len());
    let mut job = Job::<BTreeMap<String, String>>::builder(&longest);
    job.version(&longest).lock(&longest).one_at_a_time();
    let name = longest.clone();
    let parts = job
        .step(&longest, Transferable)
        .partitioned(move |_| Ok(vec![Partition::new(()).named(&name)]));
    let length = parts.task(|cx, ()| async move { Ok(cx.params()["p"].len()) }).sum();
    let job = job.build()?;
    let node = site.start(|node| node.job(&job).name(&longest)).await?;

    let params = |bytes| BTreeMap::from([("p".to_owned(), "x".repeat(bytes))]);
    let most = limits::PARAMS_BYTES - r#"{"p":""}"#.len();
    let outcome = node.client().launch(&job, &params(most)).await?.wait().await?;
    check_eq!((outcome.output(length)?, &outcome.report.execution.job), (most, &longest));
    check_refused!(node.client().launch(&job, &params(most + 1)).await, "the limit is 65536");
    check_refused!(idle(&(longest + "x")), "1 to 255 bytes");
    Ok(())
}

async fn a_long_error_keeps_its_start_and_its_end(site: &Site) -> Checked {
    let (job, ()) = define(|job| {
        job.step("fail", Transferable).split(|_| async { Ok(0..2) }).task(|_, _: i64| async {
            Checked::Err(rowcall::anyhow!("where {} why", "漢".repeat(100_000)))
        });
    })?;
    let error = failure(&site.run(&job, 1).await?);
    check!(error.as_ref().is_err_and(|error| error.len() <= limits::MESSAGE_BYTES));
    check_refused!(error, "step fail", "where", "why");
    Ok(())
}
