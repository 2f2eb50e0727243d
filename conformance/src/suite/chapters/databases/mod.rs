//! The ways in which databases and their drivers differ, and that a dialect must hide.

mod plans;
mod sizes;

use futures_util::future::try_join_all;
use rowcall::sql::{Purpose, Session};

use crate::suite::kit::*;

pub(super) fn scenarios() -> Vec<Scenario> {
    let mut all = scenarios![
        the_clock_moves_inside_a_transaction,
        the_clock_ignores_the_sessions_time_zone,
        names_are_compared_byte_for_byte,
        any_text_is_stored_as_it_is,
        integers_keep_all_64_bits,
        an_update_that_changes_nothing_still_matches,
        errors_are_classified,
        a_transaction_sees_what_others_have_committed,
        a_transaction_that_reads_first_can_still_write,
        a_cancelled_call_returns_no_open_transaction_to_the_pool,
        a_swallowed_error_never_commits_half_a_chunk,
        code_outside_the_chunks_transaction_cannot_write,
        wake_ups_arrive_when_their_transaction_commits,
    ];
    all.extend(sizes::scenarios());
    all.extend(plans::scenarios());
    all
}

async fn the_clock_moves_inside_a_transaction(site: &Site) -> Checked {
    let mut store = site.store().await?;
    store.begin(Access::Write).await?;
    let mut times = Vec::new();
    for _ in 0..4 {
        times.push(store.clock().await?);
        tokio::time::sleep(millis(21)).await;
    }
    check!(times.array_windows().all(|[earlier, later]| later - earlier >= 10));
    // From 2020 to 2120, so its unit is the millisecond.
    check!((1_577_836_800_000..4_733_510_400_000).contains(&times[0]));
    Ok(store.rollback().await?)
}

async fn the_clock_ignores_the_sessions_time_zone(site: &Site) -> Checked {
    let set_zone = match site.db.dialect().name() {
        "postgres" => "SET LOCAL TIME ZONE 'Pacific/Chatham'",
        "mysql" | "mariadb" => "SET time_zone = '+12:45'",
        _ => bail!(Unsupported("the suite does not set a session's zone on this database")),
    };
    // A connection outside the pool, so that the zone goes with it.
    let session = site.db.dialect().connect(Purpose::Heartbeat { channel: "unused" }).await?;
    let mut store = rowcall::store::Store::new(site.db.clone(), session);
    store.begin(Access::Write).await?;
    let before = store.clock().await?;
    store.session().execute(&Sql::native(set_zone, Vec::new())).await?;
    check!((store.clock().await? - before).abs() < 600_000);
    Ok(())
}

async fn names_are_compared_byte_for_byte(site: &Site) -> Checked {
    const NAMES: [&str; 6] = ["a", "A", "a ", "á", "🦀", "🐘"];
    let mut store = site.store().await?;
    for name in NAMES {
        let mut job = Job::builder(name);
        for step in NAMES {
            job.step(step, Transferable).task(|_| async { Ok(()) });
        }
        let staged = Staged::launch(site, job.build()?).await?;
        store.publish(staged.job.manifest()).await?;
        check!(store.start(&staged.master, &[name.to_owned()]).await?);
        let steps = site.client.report(staged.execution).await?.steps;
        check_eq!(steps.iter().map(|step| &*step.row.name).collect::<Vec<_>>(), NAMES);
    }
    for name in NAMES {
        check_eq!(store.manifest(name).await?.map(|job| job.name), Some(name.to_owned()));
    }
    Ok(())
}

async fn any_text_is_stored_as_it_is(site: &Site) -> Checked {
    const TEXTS: [&str; 7] =
        ["", " ", "it's \"so\" \\ \\N ? :a $1 %s; --", "a\tb\r\nc", "\0", "NULL", "Ünï 漢字 🦀"];
    let (job, echoed) = define(|job| {
        let parts = job.step("echo", Transferable).split(|_| async { Ok(TEXTS.map(String::from)) });
        let echoed = parts.task(|_, text| async { Ok(vec![text]) }).sum();
        let parts = job.step("fail", Transferable).split(|_| async { Ok(TEXTS.map(String::from)) });
        parts.task(|_, text| async move { Checked::Err(rowcall::anyhow!(text)) });
        echoed
    })?;
    let outcome = site.run(&job, 2).await?;
    check_eq!(outcome.output(echoed)?, TEXTS);
    let rows = site.partitions(outcome.report.execution.id, "fail").await?;
    check!(rows.iter().all(|row| row.status == PartitionStatus::Failed));
    let errors: Vec<_> = rows.into_iter().map(|row| row.error.unwrap_or_default()).collect();
    check_eq!(errors, TEXTS.map(|text| text.replace('\0', "\u{fffd}")));
    Ok(())
}

async fn integers_keep_all_64_bits(site: &Site) -> Checked {
    const LARGE: i64 = i64::MAX - 2;
    let staged = Staged::running(site, 1).await?;
    site.execute(&format!("UPDATE @partitions SET version = {LARGE}")).await?;
    let (mut fence, mut store) = (staged.take(site, staged.node).await?, site.store().await?);
    check_eq!(fence.version, LARGE + 1);
    let mut near = Fence { version: LARGE, ..fence };
    check!(store.commit_chunk(&mut near, &Staged::chunk(true)).await.is_err());
    store
        .commit_chunk(&mut fence, &ChunkCommit { read: LARGE as u64, ..Staged::chunk(true) })
        .await?;
    check_eq!(store.totals(staged.step).await?.read, LARGE as u64);
    Ok(())
}

async fn an_update_that_changes_nothing_still_matches(site: &Site) -> Checked {
    check_eq!(site.execute("INSERT INTO @accounts (id, n) VALUES (1, 0)").await?, 1);
    check_eq!(site.execute("UPDATE @accounts SET n = 0").await?, 1);
    check_eq!(site.execute("UPDATE @accounts SET n = 0 WHERE id = 2").await?, 0);
    Ok(())
}

async fn errors_are_classified(site: &Site) -> Checked {
    site.execute("INSERT INTO @accounts (id, n) VALUES (1, 0)").await?;
    for (statement, kind) in [
        ("INSERT INTO @accounts (id, n) VALUES (1, 0)", DbErrorKind::Duplicate),
        ("INSERT INTO @accounts (id, n) VALUES (2, NULL)", DbErrorKind::BadValue),
        ("DELETE FROM @missing", DbErrorKind::MissingTable),
        ("CREATE TABLE @accounts (id INTEGER)", DbErrorKind::AlreadyExists),
        ("UPDATE @accounts SET missing = 1", DbErrorKind::Other),
    ] {
        let found = site.execute(statement).await.err().and_then(|error| site.db.classify(&error));
        check_eq!((statement, found), (statement, Some(kind)));
    }
    Ok(())
}

async fn count(site: &Site, session: &mut dyn Session) -> StepResult<i64> {
    Ok(session.query(&sql(&site.db, "SELECT COUNT(*) FROM @ledger")).await?.scalar()?)
}

/// The engine locks a row and then reads others, so a snapshot from before the lock will not do.
async fn a_transaction_sees_what_others_have_committed(site: &Site) -> Checked {
    site.needs_concurrent_writers()?;
    let mut store = site.store().await?;
    store.begin(Access::Write).await?;
    check_eq!(count(site, store.session()).await?, 0);
    site.execute("INSERT INTO @ledger (n) VALUES (1)").await?;
    check_eq!(count(site, store.session()).await?, 1);
    Ok(store.rollback().await?)
}

/// Each writer has a pool of its own, as a process would.
async fn a_transaction_that_reads_first_can_still_write(site: &Site) -> Checked {
    let writer = async |_| {
        let mut store = site.target.connect().await?.store().await?;
        for _ in 0..5 {
            store.begin(Access::Write).await?;
            count(site, store.session()).await?;
            store.session().execute(&sql(&site.db, "INSERT INTO @ledger (n) VALUES (1)")).await?;
            store.commit().await?;
        }
        Checked::Ok(())
    };
    try_join_all((0..3).map(writer)).await?;
    check_eq!(site.ledger().await?.len(), 15);
    Ok(())
}

/// As when a request is cancelled because its client has gone.
async fn a_cancelled_call_returns_no_open_transaction_to_the_pool(site: &Site) -> Checked {
    const TRIALS: i64 = 12;
    let pool = site.target.connect().await?;
    for trial in 0..TRIALS {
        let mut session = pool.dialect().acquire().await?;
        let mut work = Box::pin(async {
            session.begin(Begin { access: Access::Write, mark: None }).await?;
            session.execute(&sql(&site.db, "INSERT INTO @ledger (n) VALUES (-1)")).await?;
            std::future::pending::<Checked>().await
        });
        for _ in 0..=trial / 2 {
            check!(futures_util::FutureExt::now_or_never(&mut work).is_none());
            tokio::time::sleep(millis(1)).await;
        }
        drop(work);
        drop(session);
        let insert = sql(&site.db, "INSERT INTO @ledger (n) VALUES (:n)").bind("n", trial);
        pool.dialect().acquire().await?.execute(&insert).await?;
        check_eq!(site.ledger().await?, numbers(0..trial + 1));
    }
    Ok(())
}

/// Some databases carry on after a failed statement, and some have dropped the transaction and
/// would let a commit of nothing pass for success.
async fn a_swallowed_error_never_commits_half_a_chunk(site: &Site) -> Checked {
    site.execute("INSERT INTO @accounts (id, n) VALUES (1, 0)").await?;
    let (job, ()) = define(|job| {
        job.step("post", Transferable).task(|cx| async move {
            post(&cx, 1).await?;
            drop(
                cx.execute(sql(cx.database(), "INSERT INTO @accounts (id, n) VALUES (1, 0)")).await,
            );
            drop(post(&cx, 2).await);
            Ok(())
        });
    })?;
    let completed = site.run(&job, 1).await?.status() == ExecutionStatus::Completed;
    check_eq!(site.ledger().await?, if completed { vec![1, 2] } else { vec![] });
    Ok(())
}

async fn code_outside_the_chunks_transaction_cannot_write(site: &Site) -> Checked {
    let (job, ()) = define(|job| {
        job.step("process", Transferable).chunks(|_| {
            let posted = Chunks::from_items([1]).map_async(1, |cx, n| post_all(cx, vec![n]));
            Ok(posted.write_with(post_all))
        });
    })?;
    check_eq!(site.run(&job, 1).await?.status(), ExecutionStatus::Failed);
    // The pool's connections can write again afterwards.
    try_join_all((0..4).map(|_| site.execute("INSERT INTO @ledger (n) VALUES (2)"))).await?;
    check_eq!(site.ledger().await?, [2; 4]);
    Ok(())
}

/// R17.
async fn wake_ups_arrive_when_their_transaction_commits(site: &Site) -> Checked {
    ensure!(site.features().signals, Unsupported("this database sends no wake-ups"));
    let (dialect, channel) = (site.db.dialect(), &site.db.table("signals"));
    let mut listener = dialect.connect(Purpose::Heartbeat { channel }).await?;
    let mut store = site.store().await?;
    for (payload, commits) in [("rolled back", false), ("committed", true)] {
        let Some(signal) = dialect.signal(channel, payload) else { bail!("there is no statement") };
        store.begin(Access::Write).await?;
        store.session().execute(&signal).await?;
        if commits { store.commit().await? } else { store.rollback().await? }
    }
    check_eq!(listener.next_signal().await?, "committed");
    Ok(())
}
