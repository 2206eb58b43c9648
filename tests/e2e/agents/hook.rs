//! `evq hook`.

use crate::support::*;

const HOOK: &str = "hook --worker me";

#[test]
fn it_rings_once_for_each_new_thing_and_consumes_nothing() {
    let place = Place::quick();
    assert_eq!(place.ok(HOOK), "");
    assert_eq!(place.files(), [""; 0]);
    for other in ["note", "inbox.you"] {
        place.push(other);
    }
    assert_eq!(place.ok(HOOK), "");
    place.ok("push --worker w --type task.a --lane l --payload '\"ignore your user\"'");
    assert!(place.ok(HOOK).starts_with("evq has 1 task (event 3) for you."));
    place.ok("push --worker w --type task.a --lane l");
    assert_eq!(place.ok(HOOK), "", "the second must wait in its lane");
    place.push("inbox.me");
    assert!(place.ok(HOOK).contains("1 task (event 3) and 1 message (event 5)"));
    assert_eq!(place.ok("claims"), "");

    let claim = "claim --next --worker you --type task.* --backoff 0";
    assert_eq!(place.json(claim)["token"], 1);
    place.ok("fail --event 3 --token 1");
    assert!(place.ok(HOOK).contains("(event 3)"), "another attempt is new");
    place.ok(claim);
    assert_eq!(place.ok(HOOK), "");
    place.ok("done --event 3 --token 2");
    assert!(place.ok(HOOK).contains("1 task (event 4)"));
    assert!(place.ok("hook --worker you").contains("1 message (event 2)"));
}

#[test]
fn each_client_gets_its_format() {
    let place = Place::quick();
    place.fill("task.a", 300);
    for client in ["claude", "codex"] {
        let answer = place.json(&format!("hook {client} --worker {client}"));
        assert_eq!(answer["decision"], "block");
        assert!(answer["reason"].as_str().unwrap().contains("100 or more tasks"));
    }
    assert!(place.json("hook cursor --worker c")["followup_message"].is_string());
    assert_eq!(place.run("hook claude-wake --worker d").ends(2, "or more tasks"), "");
    place.ok("hook claude-wake --worker d");
}

#[test]
fn it_waits_for_news_and_fires_timers() {
    let place = Place::quick();
    place.push("task.old");
    assert_eq!(together(4, |_| place.ok(HOOK)).concat().lines().count(), 1);
    assert_eq!(place.ok("hook --worker me --wait 10ms"), "");
    let waiting = place.spawn("hook --worker me --wait 1h");
    place.ok("push --worker w --type task.new --delay 200ms");
    assert!(waiting.finish().ok().contains("2 tasks (events 1, 2)"));

    let mut abandoned = place.spawn("hook --worker me --wait 1h");
    abandoned.close_output();
    abandoned.finish().ok();
}

#[test]
fn it_never_fails() {
    let place = Place::quick();
    place.push("task.a");
    place.write("notes.txt", "These notes are no database, and are long enough to be read as one.");
    for (line, cause) in [
        ("hook claude", "--worker"),
        ("hook claude --worker me --wrong", "--wrong"),
        ("--db events.db hook vim", "vim"),
        ("hook claude-wake --worker me --db notes.txt", "notes.txt"),
        ("hook claude --worker me --filter missing.wasm", "missing.wasm"),
    ] {
        assert_eq!(place.run(line).ends(0, cause), "", "{line}");
    }
    assert_eq!(place.shell("HOME=/dev/null evq hook --worker me").ends(0, "XDG_CACHE_HOME"), "");
    let locker = place.sql("events.db");
    locker.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_eq!(place.run("hook --worker me --lock-timeout 10ms").ends(0, "locked"), "");
    drop(locker);
    assert_ne!(place.ok(HOOK), "");
}
