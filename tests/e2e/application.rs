//! A queue inside an application's database, which pushes in its own transactions.

use crate::support::cluster::Cluster;
use crate::support::*;

const INSERT: &str = "INSERT INTO events (timestamp, type, worker_id, payload) \
    VALUES (strftime('%s', 'now'), 'order.placed', 'shop', '{ \"order\": 7 }')";

fn application(schema: &str) -> Place {
    let place = Place::new();
    place.sql("events.db").execute_batch(schema).unwrap();
    place
}

fn header(place: &Place) -> (i64, i64) {
    let sql = "SELECT * FROM pragma_user_version, pragma_application_id";
    place.sql("events.db").query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap()
}

#[test]
fn the_header_stays_the_application_s_whatever_the_queue_does() {
    for (version, id) in [(0, 0), (1, 0), (41, 0), (-5, 1234)] {
        let place = application(&format!(
            "CREATE TABLE orders (item); INSERT INTO orders VALUES ('tea'); \
             PRAGMA user_version = {version}; PRAGMA application_id = {id}"
        ));
        place.run("push --worker w --type t").ends(3, "`evq init` adds a queue");
        assert_eq!(place.json("init")["added"], true);
        assert_eq!(place.json("init")["added"], false);
        place.ok("push --worker w --type t --lane raises-the-format");
        assert_eq!(place.json("claim --next --worker w")["event"]["id"], 1);
        assert_eq!(header(&place), (version, id));

        let copied = place.run("copy --to copy.db");
        copied.ends(0, "these tables are no part of the queue, and were left out: orders");
        let format = place.sql("copy.db").query_row("PRAGMA user_version", [], |row| row.get(0));
        assert_eq!(format, Ok(2));
        place.run("prune --keep 0 --force --vacuum").ends(2, "was not rewritten");
        let item = place.sql("events.db").query_row("SELECT * FROM orders", [], |row| row.get(0));
        assert_eq!(item, Ok("tea".to_owned()));

        let raise = "UPDATE evq_records SET value = '3' WHERE key = 'format'";
        place.sql("events.db").execute_batch(raise).unwrap();
        place.run("list").ends(3, "has format 3");
    }
}

#[test]
fn the_application_may_come_after_the_queue() {
    let place = Place::new();
    assert_eq!(place.json("init")["added"], true);
    assert_eq!(header(&place), (0, 0));
    let schema = "CREATE TABLE orders (item); PRAGMA user_version = 9";
    place.sql("events.db").execute_batch(schema).unwrap();
    assert_eq!(place.push("t"), 1);
}

#[test]
fn a_queue_of_its_own_is_left_as_it_is() {
    let place = Place::new();
    place.push("t");
    let before = header(&place);
    assert_eq!(place.json("init")["added"], false);
    assert_eq!(header(&place), before);
    place.ok("prune --keep 0 --vacuum");
}

#[test]
fn a_database_with_no_room_is_refused_and_left_unchanged() {
    for (schema, words) in [
        (
            "CREATE TABLE Events (title); CREATE VIEW claims AS SELECT 1",
            "already has Events, claims",
        ),
        ("CREATE TABLE t (x); CREATE INDEX evq_by_type ON t (x)", "already has evq_by_type"),
        ("PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (x)", "its text is UTF-16le"),
    ] {
        let place = application(schema);
        let before = std::fs::read(place.path("events.db")).unwrap();
        place.run("init").ends(2, words);
        assert!(std::fs::read(place.path("events.db")).unwrap() == before, "{schema}");
    }
}

#[test]
fn a_plain_insert_wakes_a_worker_once_it_is_committed() {
    let place = application("CREATE TABLE orders (item)");
    place.ok("init");
    let mut watch = place.spawn("watch --worker mailer --poll 1h");
    place.await_consumer("mailer");
    let connection = place.sql("events.db");
    connection.execute_batch(&format!("BEGIN IMMEDIATE; {INSERT}; ROLLBACK")).unwrap();
    connection.execute_batch(&format!("BEGIN IMMEDIATE; {INSERT}; COMMIT")).unwrap();
    assert!(watch.line().contains(r#""worker_id":"shop","payload":{"order":7}}"#));
    assert_eq!(place.ids("list"), [1]);
}

#[test]
#[ignore = "needs PostgreSQL: see docs/development.md"]
fn init_gives_a_schema_of_the_first_release_the_function_that_pushes() {
    let cluster = Cluster::start();
    let place = Place::new().with("EVQ_DB", &cluster.url);
    place.write("dump.sql", include_bytes!("../fixtures/format-1.sql"));
    place.shell(r#"psql -Xq -v ON_ERROR_STOP=1 -f dump.sql "$EVQ_DB""#).ok();
    let before = place.ok("list");
    assert_eq!(place.json("init")["added"], true);
    assert_eq!(place.json("init")["added"], false);
    assert_eq!(place.ok("list"), before);

    let mut watch = place.spawn("watch --worker mailer --type order.placed --poll 1h");
    place.await_consumer("mailer");
    cluster.sql("BEGIN; SELECT evq.push('order.placed', 'undone'); ROLLBACK");
    let push = r#"SELECT evq.push('order.placed', 'shop', '{ "order": 7 }', key => 'order-7')"#;
    let id = cluster.sql(push);
    assert_eq!(cluster.sql(push), id);
    let line = watch.line();
    assert!(line.contains(r#""worker_id":"shop","payload":{"order":7}}"#), "{line}");
    assert_eq!(place.json("push --worker w --type t --key order-7")["id"].to_string(), id);
}
