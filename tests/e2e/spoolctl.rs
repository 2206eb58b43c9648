//! spoolctl's files, and evq beside the real spoolctl.

use crate::support::*;

fn ledger(place: &Place, file: &str, event: &str) {
    std::fs::create_dir_all(place.path(file).parent().unwrap()).unwrap();
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE job_events (id INTEGER PRIMARY KEY AUTOINCREMENT, \
                  job_id INTEGER, at REAL, event TEXT, worker_id TEXT, detail TEXT)";
    let rows = format!(
        "INSERT INTO job_events VALUES (3, 1, 1800000000.123456, '{event}', NULL, NULL), (7, 2, 1800000001, 'failed', 'w', '1 é')"
    );
    place.sql(file).execute_batch(&format!("{schema}; {rows}")).unwrap();
}

#[test]
fn its_file_is_read_and_never_written() {
    let place = Place::new().with("EVQ_DB", "queue.db");
    ledger(&place, "queue.db", "added");
    let before = std::fs::read(place.path("queue.db")).unwrap();
    let page = place.run("events --json --since-id 1");
    assert_eq!(page.err, "");
    assert!(page.out.contains(
        r#"[{"id":3,"job_id":1,"at":1800000000.123456,"event":"added","worker_id":null,"detail":null},{"id":7,"job_id":2,"at":1800000001.0,"event":"failed","worker_id":"w","detail":"1 é"}]"#
    ));
    assert_eq!(place.ids("list --job 2"), [7]);
    ["tail", "status", "cursor --worker w", "check-claim --event 3", "next --timeout 0"]
        .iter()
        .for_each(|line| drop(place.ok(line)));
    for line in [
        "push --worker w --type t",
        "watch --worker w",
        "claim --worker w --event 3",
        "take",
        "drain",
        "prune --keep 0",
        "copy --to c.db",
    ] {
        place.run(line).ends(2, "spoolctl's file");
    }
    assert!(before == std::fs::read(place.path("queue.db")).unwrap());
}

#[test]
fn only_plain_events_looks_where_spoolctl_would() {
    let found = |place: &Place| place.json("events --json")["data"]["events"][0]["event"].clone();
    let place = Place::new();
    place.push("own");
    assert_eq!(found(&place), "own");
    ledger(&place, ".spoolctl/queue.db", "usual");
    assert_eq!(
        (found(&place), &place.json("events list")["type"]),
        (json!("usual"), &json!("own"))
    );
    ledger(&place, ".spoolctl/other.db", "configured");
    place.write(".spoolctl/config.json", r#"{"db_path": "other.db"}"#);
    assert_eq!(found(&place), "configured");
    ledger(&place, "named.db", "named");
    let place = place.with("SPOOLCTL_DB", "named.db");
    assert_eq!(found(&place), "named");
    assert_eq!(found(&place.with("EVQ_DB", "events.db")), "own");
}

/// What must be equal in the two tools' answers.
fn essence(ran: Ran) -> Value {
    let line = |text: &str| match serde_json::from_str::<Value>(text) {
        Ok(envelope) if envelope["ok"].is_boolean() => {
            let (meta, error) = (&envelope["meta"], &envelope["errors"][0]);
            let data = [
                &envelope["ok"],
                &envelope["data"],
                &meta["data_hash"],
                &meta["pagination"],
                &meta["wait"]["reason"],
            ];
            json!([data, meta["contract_version"], error["code"], error["exit_code"]])
        }
        other => other.unwrap_or_else(|_| text.into()),
    };
    json!([ran.code, ran.out.lines().map(line).collect::<Vec<_>>()])
}

#[test]
#[ignore = "needs spoolctl 0.4.11 on PATH: see docs/development.md"]
fn both_tools_give_the_same_answers() {
    let place = Place::new();
    let script = r#"set -e
        spoolctl add -- true; spoolctl work --once
        spoolctl prune --older-than 0 --yes
        spoolctl add --max-retries 0 -- false; spoolctl work --once; spoolctl retry 2; spoolctl work --once
        spoolctl add --max-retries 0 -- ./нет-такой-программы-😀; spoolctl work --once
        spoolctl add -- sleep 9; spoolctl cancel 4
        spoolctl add -- true; spoolctl work --once --worker-id 'работник "1"'"#;
    place.shell(script).ok();
    let all = place.ok("events --json");
    assert!(
        ["failed", "retried", "canceled", "😀", "работник"].iter().all(|word| all.contains(word))
            && !all.contains("\"id\":1,"),
        "{all}"
    );
    let before = std::fs::read(place.path(".spoolctl/queue.db")).unwrap();

    let mut matrix = Vec::new();
    for since in ["", "--since-id 0", "--since-id 5", "--since-cursor 9", "--since-id 999"] {
        for job in ["", "--job 1", "--job 2"] {
            let modes = [
                "",
                "--limit 0",
                "--limit 1",
                "--limit 3",
                "--wait --wait-timeout 0.05 --poll-interval 0.01",
            ];
            let streams = [
                "--follow --idle-timeout 0.05 --poll-interval 0.01",
                "--follow --max-events 2 --idle-timeout 0.05 --poll-interval 0.01",
            ];
            matrix.extend(
                modes.iter().chain(&streams).map(|mode| format!("--json {since} {job} {mode}")),
            );
        }
    }
    let errors = [
        "--follow --wait",
        "--follow --limit 1",
        "--max-events 1",
        "--idle-timeout 1",
        "--job 0",
        "--job -1",
        "--job x",
        "--limit -1",
        "--since-id -1",
        "--wait --wait-timeout 0",
        "--wait-timeout -1",
        "--poll-interval 0",
        "--follow --max-events 0",
        "--follow --idle-timeout 0",
        "--bogus",
        "--limit",
    ];
    matrix.extend(errors.map(|flags| format!("--json {flags}")));
    matrix.extend(
        ["", "--job 9", "--since-id 0 --follow --max-events 3", "--job 0"].map(String::from),
    );
    let differences: Vec<_> = matrix
        .iter()
        .filter_map(|flags| {
            let [ours, theirs] = ["evq", "spoolctl"]
                .map(|tool| essence(place.shell(&format!("{tool} events {flags}"))));
            (ours != theirs).then(|| format!("{flags}\n  evq:      {ours}\n  spoolctl: {theirs}"))
        })
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(before == std::fs::read(place.path(".spoolctl/queue.db")).unwrap());

    let end = place.json("events --json")["meta"]["pagination"]["cursor"].clone();
    let mut stream =
        place.spawn(&format!("events --json --follow --poll-interval 1h --since-id {end}"));
    for job in 6..=15 {
        place.shell("spoolctl add -- true").ok();
        assert_eq!(stream.json()["job_id"], job);
    }
}
