//! The PostgreSQL store beside PostgreSQL's own tools, on one server with no TLS.

use std::future::poll_fn;
use std::time::Instant;

use evq::{NewEvent, Queue};
use tokio_postgres::{AsyncMessage, NoTls};

use crate::cluster::Cluster;
use crate::data::{self, MILLION};
use crate::latency::{Piped, Relay, WAKE_UPS};
use crate::report::{self, Goal};
use crate::timing::{in_turns, output, seconds};

const CONNECTIONS: usize = 8;
/// The time of a sync drifts, so the sides take many short turns.
const TURNS: usize = 21;
const SECONDS: u64 = 1;

pub fn run() {
    let cluster = Cluster::start();
    let url = format!("{}?sslmode=disable", cluster.url);
    let reset = || {
        cluster.sql("DROP SCHEMA IF EXISTS evq CASCADE");
        data::empty_queue(&url);
        cluster.sql("CHECKPOINT");
    };
    bulk_push(&url, &reset);
    single_pushes(&url, &reset);
    reset();
    wake_up(&url);
}

fn bulk_push(url: &str, reset: &dyn Fn()) {
    let row = |id, kind: &str, payload: &str| {
        format!("{id}\t1800000000\t0\t{kind}\tplanner\tdefault\t{payload}")
    };
    let columns = "id, timestamp, millis, type, worker_id, project, payload";
    let lines = [
        format!("evq push --stdin --db {url} <{}", data::ndjson(MILLION)),
        format!(
            "psql -X {url} -c `\\copy evq.events ({columns}) FROM '{}'`",
            data::rows(MILLION, row, "pg-rows")
        ),
    ];
    let times = in_turns(3, |side, _| {
        reset();
        let took = seconds(&lines[side]);
        assert_eq!(data::last_id(url), MILLION);
        took
    });
    report::times(
        "PostgreSQL, `push --stdin` of 1M",
        "`psql \\copy`, the same table",
        times,
        Goal::AtMost(2.0),
    );
}

fn pushes_per_second(url: &str) -> f64 {
    let push =
        |queue: &mut Queue| queue.push(NewEvent::new("t", "w").payload(data::payload(1))).unwrap();
    let mut queues = [(); CONNECTIONS].map(|()| Queue::open(url).unwrap());
    // pgbench does not count connecting either.
    let first = queues.iter_mut().map(|queue| push(queue).id).max().unwrap();
    let started = Instant::now();
    std::thread::scope(|scope| {
        for queue in &mut queues {
            scope.spawn(move || {
                while started.elapsed().as_secs() < SECONDS {
                    push(queue);
                }
            });
        }
    });
    let took = started.elapsed().as_secs_f64();
    (data::last_id(url) - first) as f64 / took
}

fn pgbench(url: &str, statement: &str) -> f64 {
    std::fs::write("script.sql", statement).unwrap();
    let report = output(&format!(
        "pgbench -n -M prepared -c {CONNECTIONS} -j 2 -T {SECONDS} -f script.sql {url}"
    ));
    report.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

fn single_pushes(url: &str, reset: &dyn Fn()) {
    // pgbench would take a colon for the start of a variable.
    let payload = data::payload(1).replace(':', "=");
    let plain = format!(
        "INSERT INTO evq.events SELECT nextval('evq.event_ids'), 1800000000, NULL, 0, 't', 'w', 'default', NULL, '{payload}'"
    );
    let ordered =
        format!("{plain} FROM pg_advisory_xact_lock(1) RETURNING id, pg_notify('evq_evq', '')");
    let [ours, ordered, plain] = in_turns(TURNS, |side, _| {
        reset();
        if side == 0 { pushes_per_second(url) } else { pgbench(url, [&ordered, &plain][side - 1]) }
    });
    let work = "PostgreSQL, pushes from 8 connections";
    report::rates(
        work,
        "`pgbench`: lock, insert, NOTIFY; prepared",
        [ours, ordered],
        Goal::AtLeast(0.9),
    );
    report::rates(work, "`pgbench`: inserts in no order", [ours, plain], Goal::None);
}

fn wake_up(url: &str) {
    let me = std::env::current_exe().unwrap();
    let peers = |roles: [&str; 2]| {
        let [writer, reader] = roles.map(|role| {
            let mut peer = Piped::start(&format!("`{}` {role} {url}", me.display()));
            peer.line_with("ready");
            peer
        });
        Relay { writer, reader }
    };
    let mut evq = Relay::evq(url);
    for (roles, peer, goal) in [
        (["notify", "listen"], "bare LISTEN and NOTIFY", Goal::None),
        (["insert", "select"], "insert, NOTIFY, select; prepared", Goal::AtMost(1.5)),
    ] {
        let mut theirs = peers(roles);
        let times =
            in_turns(
                WAKE_UPS,
                |side, n| if side == 0 { evq.time_event(n) } else { theirs.time_event(n) },
            );
        report::times("PostgreSQL, push to `watch`, no sync", peer, times, goal);
    }
}

/// A process at one end of a relay. `notify` sends each line of stdin to `listen` in a
/// notification, and `insert` sends it to `select` through a table.
pub fn bare_peer(role: &str, url: &str) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, mut connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        let (sender, mut notifications) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message.unwrap() {
                    sender.send(notification).unwrap();
                }
            }
        });
        let (setup, sql) = match role {
            "notify" => ("", "SELECT pg_notify('bare', $1)"),
            "insert" => (
                "CREATE TABLE bare (id serial PRIMARY KEY, line text); SET synchronous_commit = off",
                "INSERT INTO bare (line) VALUES ($1) RETURNING pg_notify('bare', '')",
            ),
            "listen" => ("LISTEN bare", ""),
            _ => ("LISTEN bare", "SELECT line FROM bare ORDER BY id DESC LIMIT 1"),
        };
        client.batch_execute(setup).await.unwrap();
        let statement = client.prepare(sql).await.unwrap();
        println!("ready");
        if matches!(role, "notify" | "insert") {
            for line in std::io::stdin().lines() {
                client.execute(&statement, &[&line.unwrap()]).await.unwrap();
            }
            return;
        }
        while let Some(notification) = notifications.recv().await {
            match role {
                "listen" => println!("{}", notification.payload()),
                _ => println!("{}", client.query_one(&statement, &[]).await.unwrap().get::<_, &str>(0)),
            }
        }
    });
}
