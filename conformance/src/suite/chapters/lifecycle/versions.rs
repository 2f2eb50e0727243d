//! Rolling deploys, and restarts on a definition that has changed.

use rowcall::{JobBuilder, Page, reader_fn};

use crate::suite::kit::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    scenarios![
        an_execution_stays_with_nodes_of_its_version,
        a_restart_takes_changes_to_steps_that_have_committed_nothing,
        a_restart_refuses_changes_under_committed_work,
        a_step_added_before_a_skipped_one_is_waited_for,
        a_checkpoint_that_no_longer_decodes_is_never_reset,
    ]
}

async fn an_execution_stays_with_nodes_of_its_version(site: &Site) -> Checked {
    let gate = Gate::new();
    let versioned = |version: i64| {
        define(|job| {
            job.version(version.to_string());
            let parts = job.step("post", Transferable).split(|_| async { Ok(0..3) });
            parts.task(move |cx, n: i64| async move {
                if n > 0 {
                    gate.pass().await;
                }
                post(&cx, 10 * version + n).await
            });
        })
    };
    let (old_job, new_job) = (versioned(1)?.0, versioned(2)?.0);
    let (old, new) = (site.node(&old_job, 1).await?, site.node(&new_job, 4).await?);
    let execution = site.launch(&old, &old_job).await?;
    gate.reached(1).await;
    check_eq!(new.client().launch(&new_job, &()).await?.id(), execution.id());
    site.crash(old).await?;
    gate.open();
    until("the old node is removed", || async { Ok(site.events("removed").await? == 1) }).await?;
    site.beats(new.id(), 2).await?;
    check_eq!(site.ledger().await?, [10]);

    site.client.stop(execution.id()).await?;
    check_eq!(execution.ended().await?.status(), ExecutionStatus::Stopped);
    site.client.restart(execution.id()).await?.wait().await?;
    check_eq!(site.ledger().await?, [10, 21, 22]);
    Ok(())
}

fn posting_step(job: &mut JobBuilder, name: &str, n: i64) {
    job.step(name, Transferable).task(move |cx| async move { post(&cx, n).await });
}

/// A step that posts 10 and 11, a chunk for each, and fails at `bad`.
fn copying_step(job: &mut JobBuilder, revision: &str, bad: i64) {
    job.step("copy", Transferable).revision(revision).chunks(move |_| {
        let checked = Chunks::from_items(10..12).size(1).map(move |n| {
            ensure!(n != bad, "it is bad");
            Ok(n)
        });
        Ok(checked.write_with(post_all))
    });
}

/// Runs the first definition, which completes step `done` and fails in step `copy`.
async fn fail_at(site: &Site, bad: i64) -> Checked {
    let (job, ()) = define(|job| {
        posting_step(job, "done", 1);
        copying_step(job, "a", bad);
        posting_step(job, "dropped", -1);
    })?;
    check_refused!(failure(&site.run(&job, 1).await?), "it is bad");
    Ok(())
}

async fn a_restart_takes_changes_to_steps_that_have_committed_nothing(site: &Site) -> Checked {
    fail_at(site, 10).await?;
    let (changed, ()) = define(|job| {
        posting_step(job, "done", -2);
        posting_step(job, "added", 2);
        copying_step(job, "b", 0);
    })?;
    let outcome = site.run(&changed, 1).await?;
    check_eq!(statuses(&outcome), [StepStatus::Completed; 3]);
    check_eq!(site.ledger().await?, [1, 2, 10, 11]);
    Ok(())
}

async fn a_restart_refuses_changes_under_committed_work(site: &Site) -> Checked {
    fail_at(site, 11).await?;
    let changed = |before: Option<&str>, revision: Option<&str>| {
        define(|job| {
            before.into_iter().for_each(|name| posting_step(job, name, -2));
            posting_step(job, "done", -2);
            revision.into_iter().for_each(|revision| copying_step(job, revision, 0));
        })
    };
    let launch = async |(job, ()): (Job, ())| site.client.launch(&job, &()).await;
    check_refused!(launch(changed(None, Some("b"))?).await, "step copy", "has changed", "--again");
    check_refused!(launch(changed(None, None)?).await, "step copy", "leaves it out");
    check_refused!(launch(changed(Some("new"), Some("a"))?).await, "step done", "after step new");
    check_eq!(failure(&site.run(&changed(None, Some("a"))?.0, 1).await?), Ok(()));
    check_eq!(site.ledger().await?, [1, 10, 11]);
    Ok(())
}

async fn a_step_added_before_a_skipped_one_is_waited_for(site: &Site) -> Checked {
    let skipped_step = |job: &mut JobBuilder| {
        let step = job.step("skipped", Transferable).when(|_| async { Ok(false) });
        step.task(|cx| async move { post(&cx, -1).await });
    };
    let (job, ()) = define(|job| {
        skipped_step(job);
        copying_step(job, "a", 10);
    })?;
    check_refused!(failure(&site.run(&job, 2).await?), "it is bad");
    let (changed, ()) = define(|job| {
        let added = job.step("added", Transferable).task(|_| async { Ok(7_i64) });
        skipped_step(job);
        job.step("last", Transferable)
            .task(move |cx| async move { post(&cx, cx.output(added)?).await });
    })?;
    check_eq!(failure(&site.run(&changed, 2).await?), Ok(()));
    check_eq!(site.ledger().await?, [7]);
    Ok(())
}

async fn a_checkpoint_that_no_longer_decodes_is_never_reset(site: &Site) -> Checked {
    fail_at(site, 11).await?;
    let (changed, ()) = define(|job| {
        posting_step(job, "done", -2);
        job.step("copy", Transferable).revision("a").chunks(|_| {
            let page = || Page { last: true, ..Page::new([-1], "a cursor of text".to_owned()) };
            Ok(Chunks::read(reader_fn(move |_, _, _| async move { Ok(page()) }))
                .write_with(post_all))
        });
    })?;
    check_refused!(failure(&site.run(&changed, 1).await?), "what was stored is not", "--again");
    check_eq!(site.ledger().await?, [1, 10]);
    Ok(())
}
