//! Connections that fail while their node lives: nobody is there to clean up after it (R3, R14).

use rowcall::Settings;

use crate::suite::kit::*;

const POINTS: [(Point, u32); 8] = [
    (Point::TAKEOVER, 1),
    (Point::START, 1),
    (Point::SPLIT, 1),
    (Point::CLAIM, 1),
    (Point::CHUNK, 2),
    (Point::ENDING, 1),
    (Point::STEP_END, 1),
    (Point::END, 1),
];

const FAULTS: [(&str, Fault); 4] = [
    ("lost_request", Fault::LoseRequest),
    ("lost_reply", Fault::LoseReply),
    ("late_commit", Fault::LandLate),
    ("serialization_failure", Fault::Refuse(DbErrorKind::Transient)),
];

pub(super) fn scenarios() -> Vec<Scenario> {
    let mut all = scenarios![
        a_launch_whose_reply_is_lost_still_runs,
        a_transaction_that_died_in_silence_is_given_up,
        a_nodes_own_black_holed_connections_are_given_up,
        a_start_on_a_black_holed_connection_is_given_up,
        a_black_holed_commit_is_given_up_at_the_chunks_timeout,
        one_failed_heartbeat_or_sweep_leaves_nothing_stuck,
        no_chunk_starts_while_heartbeats_fail,
        an_outage_evicts_nobody,
        a_stalled_database_evicts_nobody,
        a_jump_of_the_clock_evicts_nobody_and_hides_no_death,
    ];
    for (name, fault) in FAULTS {
        all.extend(POINTS.map(|(point, nth)| {
            let name = format!("{name}_at_{}", point.name);
            Scenario::new(name, move |site| Box::pin(survive(site, point, nth, fault)))
        }));
    }
    all
}

async fn survive(site: &Site, point: Point, nth: u32, fault: Fault) -> Checked {
    let posting = Posting::new()?;
    let node = site.node(&posting.job, 2).await?;
    let (id, sprung) = (node.id(), node.wire.trap(point, nth, fault));
    let execution = site.client.launch(&posting.job, &()).await?;
    sprung.wait().await;
    posting.completes(site, &execution).await?;
    check_eq!(node.id(), id);
    Ok(())
}

async fn a_launch_whose_reply_is_lost_still_runs(site: &Site) -> Checked {
    let posting = Posting::new()?;
    let node = site.node(&posting.job, 2).await?;
    let sprung = node.wire.trap(Point::LAUNCH, 1, Fault::LoseReply);
    drop(node.client().launch(&posting.job, &()).await);
    sprung.wait().await;
    let execution = site.query("SELECT id FROM @executions").await?.scalar()?;
    posting.completes(site, &site.client.execution(execution)).await
}

async fn a_transaction_that_died_in_silence_is_given_up(site: &Site) -> Checked {
    site.needs_to_end_sessions()?;
    let posting = Posting::new()?;
    let node = site.node(&posting.job, 2).await?;
    let traps = [Point::SPLIT, Point::CHUNK].map(|at| node.wire.trap(at, 1, Fault::DieInSilence));
    let execution = site.launch(&node, &posting.job).await?;
    posting.completes(site, &execution).await?;
    futures_util::future::join_all(traps.map(|sprung| sprung.wait())).await;
    Ok(())
}

/// As when a firewall forgets a connection.
async fn a_nodes_own_black_holed_connections_are_given_up(site: &Site) -> Checked {
    site.needs_a_network()?;
    let posting = Posting::new()?;
    // How long a node waits for an answer follows its thresholds. No other node is there to judge it.
    let (unreachable_after, remove_after) = (millis(3000), millis(4000));
    let settings = Settings { unreachable_after, remove_after, ..steady(2) };
    let node = site.start(|node| node.job(&posting.job).settings(settings)).await?;
    let traps = [Point::HEARTBEAT, Point::SURVEY].map(|at| node.wire.trap(at, 1, Fault::BlackHole));
    futures_util::future::join_all(traps.map(|sprung| sprung.wait())).await;
    posting.completes(site, &site.client.launch(&posting.job, &()).await?).await?;
    site.beats(node.id(), 1).await
}

/// As when the database fails over while a node starts. Its supervisor can then start another.
async fn a_start_on_a_black_holed_connection_is_given_up(site: &Site) -> Checked {
    site.needs_a_network()?;
    let (posting, wire) = (Posting::new()?, site.wire());
    let (unreachable_after, remove_after) = (millis(3000), millis(4000));
    let settings = Settings { unreachable_after, remove_after, ..steady(2) };
    let sprung = wire.trap(Point::PUBLISH, 1, Fault::BlackHole);
    let started = site.start_on(wire, |node| node.job(&posting.job).settings(settings)).await;
    sprung.wait().await;
    check!(started.is_err_and(|error| error.to_string().contains("did not answer")));
    Ok(())
}

/// A commit may rightly take hours, so only a timeout gives it up. The server keeps the session and
/// its locks, until the node ends it.
async fn a_black_holed_commit_is_given_up_at_the_chunks_timeout(site: &Site) -> Checked {
    site.needs_to_end_sessions()?;
    let (job, ()) = define(|job| {
        let step = job.step("post", Transferable).chunk_timeout(millis(1500));
        step.retry(rowcall::Retry::times(20)).task(|cx| async move { post(&cx, 1).await });
    })?;
    let node = site.node(&job, 1).await?;
    let sprung = node.wire.trap(Point::CHUNK, 1, Fault::BlackHole);
    site.launch(&node, &job).await?.wait().await?;
    sprung.wait().await;
    check_eq!(site.ledger().await?, [1]);
    Ok(())
}

async fn one_failed_heartbeat_or_sweep_leaves_nothing_stuck(site: &Site) -> Checked {
    let posting = Posting::gated()?;
    let victim = site.node(&posting.job, 2).await?;
    let execution = site.launch(&victim, &posting.job).await?;
    posting.gate.reached(2).await;
    let heir = site.node(&posting.job, 2).await?;
    let points = [Point::HEARTBEAT, Point::SWEEP, Point::REMOVAL, Point::SURVEY, Point::RECOVERY];
    let traps = points.map(|at| heir.wire.trap(at, 1, Fault::Refuse(DbErrorKind::Other)).wait());
    site.crash(victim).await?;
    futures_util::future::join_all(traps).await;
    posting.gate.open();
    posting.completes(site, &execution).await
}

/// R6.
async fn no_chunk_starts_while_heartbeats_fail(site: &Site) -> Checked {
    let posting = Posting::gated()?;
    let (node, witness) = (site.node(&posting.job, 2).await?, site.start(|node| node).await?);
    let execution = site.launch(&node, &posting.job).await?;
    posting.gate.reached(2).await;
    // The first fails, and the next is never answered.
    let failed = node.wire.trap(Point::HEARTBEAT, 1, Fault::LoseRequest);
    let silent = node.wire.trap(Point::HEARTBEAT, 1, Fault::DieInSilence);
    tokio::join!(failed.wait(), silent.wait());
    check!(!node.is_healthy());
    posting.gate.open();
    until("the chunks in hand commit", || async { Ok(site.ledger().await?.len() >= 8) }).await?;
    site.beats(witness.id(), 2).await?;
    check_eq!(site.ledger().await?, [0, 1, 2, 3, 6, 7, 8, 9]);
    site.crash(node).await?;
    let _heir = site.node(&posting.job, 2).await?;
    posting.completes(site, &execution).await
}

/// The grace window that a busy machine has to get one heartbeat through.
const GRACE: Duration = millis(3000);

/// P7. Both lines fail for longer than one of the nodes may be silent, and the other is back first.
async fn interrupt_both(site: &Site, line: Line) -> Checked {
    let posting = Posting::gated()?;
    let (worker, sweeper) = (site.node(&posting.job, 2).await?, site.start(|node| node).await?);
    let (id, execution) = (worker.id(), site.launch(&worker, &posting.job).await?);
    posting.gate.reached(2).await;
    worker.wire.set(line);
    // First, or a reply held up by the stall would be judged by the thresholds from before.
    let set = format!("unreachable_after_ms = 50, remove_after_ms = {}", GRACE.as_millis());
    site.execute(&format!("UPDATE @nodes SET {set} WHERE id = {id}")).await?;
    site.beats(sweeper.id(), 2).await?;
    sweeper.wire.set(line);
    posting.gate.open();
    tokio::time::sleep(GRACE).await;

    sweeper.wire.set(Line::Up);
    site.beats(sweeper.id(), 2).await?;
    worker.wire.set(Line::Up);
    site.beats(id, 1).await?;
    site.execute("UPDATE @nodes SET remove_after_ms = 3600000").await?;
    posting.completes(site, &execution).await?;
    check_eq!((worker.id(), site.events("removed").await?), (id, 0));
    Ok(())
}

async fn an_outage_evicts_nobody(site: &Site) -> Checked {
    interrupt_both(site, Line::Down).await
}

/// No call fails here, and the sweeper's own thresholds are far longer than the stall.
async fn a_stalled_database_evicts_nobody(site: &Site) -> Checked {
    interrupt_both(site, Line::Frozen).await
}

/// P7.
async fn a_jump_of_the_clock_evicts_nobody_and_hides_no_death(site: &Site) -> Checked {
    const DAY_MS: i64 = 86_400_000;
    let (quiet, sweeper) = (site.start(|node| node).await?, site.start(|node| node).await?);
    quiet.wire.set(Line::Frozen);
    site.beats(sweeper.id(), 1).await?;
    site.shift_clock(DAY_MS);
    site.beats(sweeper.id(), 3).await?;
    quiet.wire.set(Line::Up);
    site.beats(quiet.id(), 2).await?;
    check_eq!(site.events("removed").await?, 0);

    quiet.wire.set(Line::Down);
    site.shift_clock(-2 * DAY_MS);
    let set = "unreachable_after_ms = 50, remove_after_ms = 1000";
    site.execute(&format!("UPDATE @nodes SET {set} WHERE id = {}", quiet.id())).await?;
    until("the dead node is removed", || async { Ok(site.events("removed").await? == 1) }).await
}
