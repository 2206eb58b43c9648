//! Writers share syncs, and none answers before its commit is safe.

use evq::{Lease, Next, Queue};

use super::{PASSWORD, await_backend, holding, served};
use crate::support::cluster::Cluster;
use crate::support::*;

const SYNCING: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// Names a synchronous standby that never comes, so that no sync ends until the setting is taken
/// back. Returns a commit that waits for it.
fn await_absent_standby(cluster: &Cluster, place: &Place) -> Running {
    cluster.set("synchronous_standby_names", "absent");
    // A commit waits only once the checkpointer has heard of the setting too.
    let commit = "SELECT pg_logical_emit_message(true, '', '')";
    let probe = || Running::start(place.program("psql").args(["-X", &cluster.url, "-c", commit]));
    let mut first = probe();
    until(|| {
        if first.has_ended() {
            first = probe();
        }
        cluster.sql(SYNCING) == "1"
    });
    first
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn writers_share_a_sync_and_none_answers_before_it() {
    let (cluster, place) = served();
    place.fill("t", 10);
    let other_schema = format!("--db {}?schema=other", cluster.url);
    place.ok(&format!("push --worker w --type t {other_schema}"));
    let finish =
        format!("done --event 1 --token {}", place.json("claim --worker w --next")["token"]);
    let _commit = await_absent_standby(&cluster, &place);

    let mut waiting = Vec::new();
    for line in [
        "claim --worker a --next",
        "claim --worker b --next",
        &finish,
        // These two change nothing, and rest on the `done` that is not yet safe.
        &finish,
        "wait 1",
        "push --worker w --type t",
        &format!("push --worker w --type t {other_schema}"),
    ] {
        waiting.push(place.spawn(line));
        until(|| cluster.sql(SYNCING) == (waiting.len() + 1).to_string());
    }
    assert!(waiting.iter_mut().all(|process| !process.has_ended()));
    assert_eq!(place.ids("list --tail 1"), [10], "an event was visible before its sync");
    cluster.set("synchronous_standby_names", "");
    let answers = waiting.into_iter().map(|process| parse(&process.finish().ok()));
    let answers = Vec::from_iter(answers);
    assert_eq!([&answers[0]["event"]["id"], &answers[1]["event"]["id"]], [2, 3]);
    assert_eq!([&answers[5]["id"], &answers[6]["id"]], [11, 2]);
}

/// A claim that has had to wait for its group. `meanwhile` runs once the group is free.
fn claim_in_line(
    cluster: &Cluster,
    place: &Place,
    queue: &mut Queue,
    meanwhile: impl FnOnce(),
) -> Lease {
    let group = "pg_advisory_xact_lock(hashtext('evq group default'), hashtext('evq'))";
    let holder = holding(cluster, place, group);
    std::thread::scope(|scope| {
        let claim = scope.spawn(|| queue.claim_next("w", &Next::new()).unwrap().unwrap());
        await_backend(cluster, "advisory");
        drop(holder);
        meanwhile();
        claim.join().unwrap()
    })
}

/// A server on which a writer's pause lasts while `pausing` has a row, and no sync comes unasked.
/// The queue has stood in line for one claim, so it is ready to pause.
fn with_long_pauses() -> (Cluster, Place, Queue) {
    let (cluster, place) = served();
    place.fill("t", 10);
    cluster.set("wal_writer_delay", "10s");
    cluster.sql(
        "SET search_path = public;
         CREATE TABLE pausing ();
         CREATE FUNCTION pg_sleep(seconds float8) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
           WHILE seconds > 0 AND EXISTS (SELECT FROM pausing) LOOP
             PERFORM pg_catalog.pg_sleep(0.01);
           END LOOP;
         END $$;
         -- A writer would otherwise begin its wait anew now and then, and so seem not to have waited.
         CREATE FUNCTION set_config(name text, value text, is_local boolean) RETURNS text
         RETURN pg_catalog.set_config(name, replace(value, '100ms', '0'), is_local);
         ALTER ROLE evq SET search_path = public, pg_catalog",
    );
    let mut queue = Queue::open(&cluster.url).unwrap();
    claim_in_line(&cluster, &place, &mut queue, || ());
    (cluster, place, queue)
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_writer_in_line_leaves_its_sync_to_the_next_or_else_makes_it() {
    let (cluster, place, mut queue) = with_long_pauses();
    let mut claim_with_pause = |synchronous_commit: &str| {
        cluster.sql("INSERT INTO pausing DEFAULT VALUES");
        claim_in_line(&cluster, &place, &mut queue, || {
            await_backend(&cluster, "PgSleep");
            cluster.sql(&format!(
                "SET synchronous_commit = {synchronous_commit}; DELETE FROM pausing"
            ));
        });
    };

    cluster.sql("CREATE EXTENSION pg_walinspect");
    let start = cluster.sql("SELECT pg_current_wal_flush_lsn()");
    claim_with_pause("on");
    let messages = format!(
        "SELECT count(*) FROM pg_get_wal_records_info('{start}', pg_current_wal_flush_lsn()) \
         WHERE resource_manager = 'LogicalMessage'"
    );
    assert_eq!(cluster.sql(&messages), "0");

    claim_with_pause("off");
    cluster.restart();
    assert_eq!(cluster.sql("SELECT count(*) FROM evq.leases"), "3");
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_writer_in_line_waits_for_a_synchronous_standby() {
    let (cluster, place, mut queue) = with_long_pauses();
    cluster.sql("INSERT INTO pausing DEFAULT VALUES");
    let _commit = await_absent_standby(&cluster, &place);
    claim_in_line(&cluster, &place, &mut queue, || {
        until(|| cluster.sql(SYNCING) == "2");
        cluster.set("synchronous_standby_names", "");
    });
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_writer_that_may_not_look_at_the_wal_makes_its_own_sync() {
    let (cluster, place) = served();
    place.fill("t", 10);
    cluster.set("wal_writer_delay", "10s");
    cluster.sql(&format!(
        "CREATE ROLE worker LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data, pg_write_all_data;
         REVOKE EXECUTE ON FUNCTION pg_current_wal_flush_lsn FROM PUBLIC"
    ));
    let mut queue = Queue::open(cluster.url.replace("//evq:", "//worker:")).unwrap();
    for id in 1..=3 {
        assert_eq!(claim_in_line(&cluster, &place, &mut queue, || ()).event.id, id);
    }
    cluster.restart();
    assert_eq!(cluster.sql("SELECT count(*) FROM evq.leases"), "3");
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn each_event_commits_with_the_sync_that_was_asked_for_or_a_stricter_one() {
    let (cluster, place) = served();
    place.push("t");
    cluster.sql(
        "CREATE TABLE public.settings (id bigint, value text);
         CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           INSERT INTO public.settings VALUES (new.id, current_setting('synchronous_commit'));
           RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER noted AFTER INSERT ON evq.events INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION public.note()",
    );
    let noted = || {
        cluster.sql(
            "WITH taken AS (DELETE FROM public.settings RETURNING *) \
             SELECT string_agg(value, ' ' ORDER BY id) FROM taken",
        )
    };
    for (default, synced) in [("remote_apply", "remote_apply"), ("off", "on")] {
        cluster.sql(&format!("ALTER ROLE evq SET synchronous_commit = {default}"));
        for (sync, expected) in [("full", synced), ("normal", "off")] {
            let mut push = place.spawn(&format!("push --stdin --worker w --type t --sync {sync}"));
            for _ in 0..3 {
                push.send("{}\n");
                push.line();
            }
            // A timer's event is appended in a longer transaction.
            place.ok("push --worker w --type timed --delay 50ms");
            place.ok(&format!("claim --worker w --next --type timed --wait 1m --sync {sync}"));
            assert_eq!(noted(), [expected; 4].join(" "));
        }
    }
}
