//! The PostgreSQL store. Each test has a server of its own.

mod claims;
mod guesses;
mod order;
mod outages;
mod relay;
mod settings;
mod syncs;
mod tls;

use crate::support::cluster::Cluster;
use crate::support::*;
use crate::upkeep::{furnish, inventory};

const PASSWORD: &str = "scratch-secret";

fn served() -> (Cluster, Place) {
    let cluster = Cluster::start();
    let place = Place::new().with("EVQ_DB", &cluster.url);
    (cluster, place)
}

/// Makes each insert of type `slow` wait for a row in `gate`, which says whether it may commit.
fn install_gate(cluster: &Cluster) {
    cluster.sql(
        "CREATE TABLE gate (commits boolean);
        CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP;
          IF NOT (SELECT commits FROM gate) THEN RAISE 'turned away'; END IF;
          RETURN NULL;
        END $$;
        CREATE TRIGGER held AFTER INSERT ON evq.events FOR EACH ROW
          WHEN (new.type = 'slow') EXECUTE FUNCTION hold()",
    );
}

/// Holds locks in a transaction of `psql`, until the result is dropped.
fn holding(cluster: &Cluster, place: &Place, locks: &str) -> Running {
    let mut psql = Running::start(place.program("psql").args(["-XAtq", &cluster.url]));
    psql.send(&format!("BEGIN; SELECT {locks};\n"));
    psql.line();
    psql
}

fn await_backend(cluster: &Cluster, wait_event: &str) {
    let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{wait_event}'");
    until(|| cluster.sql(&sql) != "0");
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn races_end_as_on_sqlite() {
    let cluster = Cluster::start();
    let place = |url, schema| Place::new().with("EVQ_DB", format!("{url}?schema={schema}"));
    races::first_pushes(&place(&cluster.url, "first"), "");
    races::mixed_commands(&place(&cluster.url, "mixed"));
    races::batch_claims(&place(&cluster.url, "batches"));
    races::paging_beside_writers(&place(&cluster.url, "paged"));
    let pooled = cluster.control("pool");
    races::first_pushes(&place(&pooled, "first_pooled"), "");
    races::batch_claims(&place(&pooled, "batches_pooled"));
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_large_payload_wakes_a_follower_and_text_is_kept_as_on_sqlite() {
    let (_cluster, place) = served();
    let mut watch = place.spawn("watch --worker reader --poll 3600");
    let large = format!("\"{}\"", "x".repeat(1 << 20));
    for payload in [&large, r#"{"b":1.10,"a":[1e400,-0,"\u0000","é'\\"]}"#, "18446744073709551617"]
    {
        place.feed("push --worker w --type t --payload-file -", payload).ok();
        assert!(watch.line().ends_with(&format!("\"payload\":{payload}}}\n")));
    }
    // A push with no sync sends its notification in another way.
    assert_eq!(place.json("push --worker w --type t --sync normal")["id"], watch.json()["id"]);
    let [served, local] = ["", "--db local.db"].map(|store| {
        let ran = place.feed(&format!("push --stdin --worker w {store}"), r#"{"type":"a\u0000"}"#);
        (ran.code, ran.err)
    });
    assert_eq!((served.0, &served), (Some(1), &local));
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn no_password_is_shown() {
    let (cluster, place) = served();
    let url = &cluster.url;
    let script = format!(
        "evq push --worker w --type t; evq status; evq status --json; evq take; evq --help
        evq list --help; evq work --worker x --max-events 1 -- sh -c 'echo $EVQ_DB; evq list'
        evq copy --to '{url}?schema=copy'; evq copy --to '{url}'; evq list --db '{url}x'
        evq list --db '{url}?nonsense=1'; evq list '{url}'; evq events --json '{url}'
        evq list --db '{}'; evq list --db 'host=127.0.0.1 password={PASSWORD}'",
        url.replace(PASSWORD, &format!("{PASSWORD}-wrong")),
    );
    let ran = place.shell(&script);
    let all = ran.out + &ran.err;
    assert!(all.contains("password authentication failed") && !all.contains(PASSWORD), "{all}");
    let ack = place.json("take")["ack"].as_str().unwrap().to_owned();
    assert_eq!(parse(&place.shell(&ack).ok())["outcome"], "acked");
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_copy_there_and_back_holds_everything() {
    let (cluster, place) = (Cluster::start(), Place::new().with("PGPASSWORD", PASSWORD));
    furnish(&place);
    place.ok(&format!("copy --to {}", cluster.url));
    place.ok(&format!("copy --db {} --to back.db", cluster.url));
    place.run(&format!("copy --to {}", cluster.url)).ends(2, "not empty");
    let original = inventory(&place, "events.db");
    assert_eq!(inventory(&place, &cluster.url), original);
    assert_eq!(inventory(&place, "back.db"), original);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_copy_that_is_killed_leaves_nothing() {
    let (cluster, place) = (Cluster::start(), Place::new());
    place.fill("t", 20_000);
    place.push("slow");
    // An empty store, to hang the gate on.
    place.ok(&format!("set-cursor --worker w --set 0 --db {}", cluster.url));
    place.ok(&format!("forget --worker w --db {}", cluster.url));
    install_gate(&cluster);
    let copy = place.spawn(&format!("copy --to {}", cluster.url));
    await_backend(&cluster, "PgSleep");
    copy.end_by(Signal::KILL);
    cluster.sql("INSERT INTO gate VALUES (true)");
    assert_eq!(place.ok(&format!("list --db {}", cluster.url)), "");
    assert_eq!(place.json(&format!("copy --to {}", cluster.url))["copied"], 20_001);
}

/// The fixture is `pg_dump`'s output for the first release's copy of `format-1.db`.
#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn a_dump_of_format_1_opens_whole() {
    let (_cluster, place) = served();
    place.write("dump.sql", include_bytes!("../../fixtures/format-1.sql"));
    place.shell(r#"psql -Xq -v ON_ERROR_STOP=1 -f dump.sql "$EVQ_DB""#).ok();
    crate::sqlite::holds_all_of_format_1(&place);
}
