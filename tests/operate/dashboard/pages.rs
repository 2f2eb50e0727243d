//! What the pages say.

use rowcall::*;
use rowcall_conformance::{Scratch, on_backends, on_every_backend, until};

use super::Site;
use crate::support::*;

on_every_backend!(each_problem_is_shown_with_its_command, lists_are_filtered_and_paged);
on_backends!(passwords_are_masked: sqlite = Sqlite);
on_backends!(a_failover_stands_out: sqlite = Sqlite);
on_backends!(a_straggler_stands_out_among_thousands: sqlite = Sqlite);

impl Site {
    async fn shows(&self, path: &str, parts: &[&str]) -> StepResult<String> {
        let reply = self.get(path).await?;
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        for part in parts {
            assert!(reply.body.contains(part), "{path} lacks {part:?}: {}", reply.body);
        }
        assert!(!reply.body.contains("<img src=x") && !reply.body.contains('\u{1b}'), "{path}");
        Ok(reply.body)
    }
}

async fn each_problem_is_shown_with_its_command(scratch: &Scratch) -> StepResult<()> {
    let (database, closed) = (scratch.connect().await?, Gate::default());
    let mut locking = gated("close", 1, &closed);
    locking.lock("ledger");
    let (bad, payout) = (failing("<img src=x>", &closed).build()?, doubting("payout")?);
    let (fees, close) = (skipping("fees")?, locking.build()?);
    let node = node(&database, "<img src=x>", &[&bad, &payout, &fees, &close]).start().await?;
    let client = node.client();
    let site = Site::serve(client.clone(), None).await?;
    site.shows("/", &["No executions."]).await?;
    for job in [&bad, &payout, &fees] {
        run(&client, job, HOSTILE).await?;
    }
    running(&client, client.launch(&close, &day("1")).await?.id(), 1).await?;
    let queued = client.launch(&close, &day("2")).await?.id();
    report_when(&client, queued, "a wait", |report| !report.problems.is_empty()).await?;
    client.launch(&quick("unserved", 1)?, &day("1")).await?;

    site.shows("/", &["Need attention<dd>4", "Running well<dd>1", "in doubt", "no node"]).await?;
    site.shows("/nodes", &[" of 4", " ago"]).await?;
    site.shows("/executions/1", &["in.csv line 7: &#60;img", r"\u{1b}[31m", "rowcall restart 1"])
        .await?;
    site.shows("/executions/1/partitions?step=load", &["in.csv line 7"]).await?;
    site.shows("/executions/1/history", &["launched it"]).await?;
    site.shows("/executions/2", &["rowcall resolve 2 --done", "rowcall resolve 2 --retry"]).await?;
    site.shows("/executions/3", &["See all 18", "no. 1: "]).await?;
    site.shows("/executions/3/skips?step=second", &["no. 26: "]).await?;
    site.shows("/executions/5", &["holds lock ledger", "rowcall stop 4", "Open execution 4"])
        .await?;
    site.shows("/executions/6", &["a node that has job unserved", "rowcall worker"]).await?;
    for (path, status) in [
        ("/executions/7", 404),
        ("/executions/x", 400),
        ("/executions?status=x", 400),
        ("/executions?job=%00", 400),
        ("/executions?hours=4294967295&after=-9223372036854775808", 200),
        ("/executions/1/partitions?step=%3Cimg%20src=x%3E", 400),
        ("/executions/1/partitions?step=load&after=9223372036854775807", 200),
    ] {
        let reply = site.get(path).await?;
        assert_eq!(reply.status, status, "{path}: {}", reply.body);
        assert!(!reply.body.contains("<img src=x"));
    }
    Ok(())
}

async fn lists_are_filtered_and_paged(scratch: &Scratch) -> StepResult<()> {
    let (wide, other) = (quick("a & b", 60)?, quick("other", 1)?);
    let node = node(&scratch.connect().await?, "a", &[&wide, &other]).start().await?;
    let site = Site::serve(node.client(), None).await?;
    run(&node.client(), &wide, "1").await?;
    run(&node.client(), &other, "1").await?;

    let found = site.shows("/executions?job=a+%26+b&status=&hours=1", &["executions/1"]).await?;
    assert!(!found.contains("executions/2"));
    site.shows("/executions?status=failed", &["No executions."]).await?;
    let list = "/executions/1/partitions";
    let next = "?after=100000049&#38;step=work&#38;status=COMPLETED";
    site.shows(&format!("{list}?step=work&status=COMPLETED"), &["<b>#49</b>", next]).await?;
    let last = site.shows(&format!("{list}{}", next.replace("#38;", "")), &["<b>#59</b>"]).await?;
    assert!(!last.contains("<b>#49</b>") && !last.contains("Next page"));
    Ok(())
}

async fn passwords_are_masked(scratch: &Scratch) -> StepResult<()> {
    let url = format!("{} postgres://ann:hunter2@db/x", "-".repeat(137));
    let mut job = Job::builder("leaky");
    job.restart_limit(0);
    let inputs = |_| async { Ok([serde_json::json!({ "db_password": "hunter2" })]) };
    job.step("work", AtMostOnce).split(inputs).task(|cx: Context<Day>, _| async move {
        Err::<(), _>(anyhow!("{} refused PWD=hunter2", cx.params().day))
    });
    let job = job.build()?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let site = Site::serve(node.client(), None).await?;
    run(&node.client(), &job, &url).await?;
    for path in ["/", "/executions", "/executions/1", "/executions/1/partitions?step=work"] {
        assert!(!site.shows(path, &["ann:***@"]).await?.contains("hunt"), "{path}");
    }
    Ok(())
}

async fn a_failover_stands_out(scratch: &Scratch) -> StepResult<()> {
    let (heir, id) = failover(&scratch.connect().await?).await?;
    let site = Site::serve(heir.client(), None).await?;
    let signs = ["<b>doomed</b>", "bar lost", "bar retried", ">removed<", "took the lead"];
    site.shows(&format!("/executions/{id}"), &signs).await.map(drop)
}

async fn a_straggler_stands_out_among_thousands(scratch: &Scratch) -> StepResult<()> {
    let mut job = Job::builder("uneven");
    job.step("work", Transferable).split(|_| async { Ok(0..5_000) }).task(|_, part| async move {
        if part == 0 { std::future::pending().await } else { Ok(()) }
    });
    let job = job.build()?;
    let node = node(&scratch.connect().await?, "a", &[&job]).start().await?;
    let id = node.client().launch(&job, &day("1")).await?.id();
    report_when(&node.client(), id, "the rest", |it| it.steps[0].totals.completed == 4_999).await?;
    let site = Site::serve(node.client(), None).await?;
    until("a straggler", || async {
        let page = site.shows("/executions/1", &["4,999 of 5,000"]).await?;
        assert!(page.len() < 100_000, "{} bytes", page.len());
        Ok(page.contains("#0 · straggler"))
    })
    .await
}
