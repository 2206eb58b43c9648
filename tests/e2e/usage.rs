//! Flags, variables, the choice of a store, and exit codes.

use crate::support::*;

#[test]
fn both_spellings_do_the_same() {
    let transcript = |prefix: &str, feed_prefix: &str| {
        let place = Place::new();
        let commands = [
            "push --worker a --type t.x",
            "push --worker b --type t.y",
            "list --omit_worker a",
            "list --worker a",
            "watch --worker c --omit_worker b --poll 1 --max-events 1",
            "cursor --worker c",
            "set-cursor --worker c --set 2",
            "claim --worker a --event 1",
            "check-claim --event 1",
            "tail --json -n 1",
        ];
        let feeds = ["next --timeout 0", "drain", "ack shelbi-event/default/0-1"]
            .map(|line| format!("{feed_prefix} {line}"));
        let outputs = commands
            .map(|line| format!("{prefix} {line}"))
            .into_iter()
            .chain(feeds)
            .map(|line| place.ok(&line));
        // Times have ten digits, and differ between the runs.
        outputs
            .collect::<String>()
            .split([':', ',', '}'])
            .filter(|part| part.len() != 10)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let short = transcript("", "");
    assert_eq!(short.lines().count(), 13);
    assert_eq!(short, transcript("events", "orchestrator events"));
}

#[test]
fn flags_come_before_variables_and_stand_anywhere() {
    let place = Place::new().with("EVQ_DB", "variable.db").with("EVQ_PROJECT", "shop");
    place
        .run("push --worker w --type a")
        .ends(0, &format!("created {}", place.path("variable.db").display()));
    assert_eq!(place.run("push --worker w --type b -p other").err, "");
    place.ok("--db flag.db events --sync normal push --worker w --type c --project x");
    assert_eq!(place.json("list")["project"], "shop");
    assert_eq!(place.json("-p x list --db flag.db")["type"], "c");
    assert_eq!(place.files(), ["flag.db", "variable.db"]);
    place.run("list --db flag.db --root .").ends(1, "--db and --root");
}

#[test]
fn a_variable_can_start_new_workers_at_the_end() {
    let place = Place::new().with("EVQ_START", "now");
    place.push("old");
    assert_eq!(place.ok("watch --worker a --idle-timeout 1ms"), "");
    assert_eq!(place.ids("watch --worker b --start beginning --max-events 1"), [1]);
    place.with("EVQ_START", "soon").run("watch --worker c").ends(1, "EVQ_START");
}

#[test]
fn commands_that_keep_no_state_create_nothing() {
    let place = Place::new();
    let commands = [
        "list",
        "cursor --worker w",
        "check-claim --event 1",
        "events --json",
        "tail",
        "next --timeout 0",
        "status",
        "claims",
    ];
    for line in commands {
        place.run(line).ends(0, "there is no queue at");
    }
    assert_eq!(place.ok("events"), "No events\n");
    place.run("next --timeout 0").ends(0, "--root");
    assert_eq!(place.files(), [""; 0]);
}

#[test]
fn bad_usage_names_its_cause_and_changes_nothing() {
    let place = Place::new();
    for (line, cause) in [
        ("push --worker w", "--type"),
        ("push --worker w --type t --payload {oops", "not valid JSON"),
        ("push --worker '' --type t", "worker is empty"),
        ("push --worker w --type t --payload-file missing.json", "missing.json"),
        ("push --worker w --type t --atomic", "--stdin"),
        ("push --stdin --key k", "one key"),
        ("push --worker w --type t --sync sometimes", "normal"),
        ("list --limit -1", "whole number"),
        ("list --wait soon", "500ms"),
        ("watch", "--worker"),
        ("watch --worker w --poll 0", "longer than 0"),
        ("claim --worker w", "--next"),
        ("claim --worker w --event 1 --type t", "--next"),
        ("next", "--follow|--timeout"),
        ("push --worker w --type t --payload '[1,\n2,]'", "on its line 2; remove the comma"),
        ("push --worker w --type t --payload [NaN]", "use null"),
        ("claims -p shop", "whole log"),
        ("forget --worker w --type t", "exactly one"),
        ("list --root /bin/sh", "--db"),
        ("take -p ../x", "not a valid project"),
        ("take --consumer a/b", "not a valid consumer"),
        ("ack nonsense", "not a delivery id"),
        ("work --worker w", "COMMAND"),
        ("prune --keep 1 -p shop", "whole log"),
        ("forget", "exactly one"),
        ("list --db mysql://x/y", "mysql://"),
        ("frobnicate", "frobnicate"),
    ] {
        assert_eq!(place.run(line).ends(1, cause), "", "{line}");
    }
    assert_eq!(place.files(), [""; 0]);
}

#[test]
fn help_begins_with_what_most_people_need() {
    let place = Place::new();
    for help in [place.ok("--help"), place.ok("help"), place.run("").err] {
        let commands = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        assert_eq!(Vec::from_iter(commands.take(3)), ["push", "work", "show"], "{help}");
        assert!(help.contains("--db") && help.matches("--root").count() == 1, "{help}");
    }
}

#[test]
fn likely_guesses_work_or_name_the_right_flag() {
    let place = Place::new();
    for line in ["list", "take", "next", "watch --worker w", "events", "claim --next --worker x"] {
        place.ok(&format!("{line} --wait 1ms"));
    }
    place.ok("work --worker x --wait 1ms -- true");
    place.ok("claim --next --worker x --timeout 1ms");
    assert_eq!(place.json("events --wait 1ms --json")["meta"]["wait"]["reason"], "timeout");
    place.push("t");
    place.run("wait 1 --wait 1ms").ends(7, "");
    assert_eq!(place.json("events --wait --json")["meta"]["wait"]["reason"], "records_available");
    assert_eq!(place.ok("list --json --timeout 1s"), place.ok("list"));
    for (line, advice) in [
        ("take --worker w", "--consumer"),
        ("--db x.db push --type t --timeout=1", "use --wait"),
        ("events watch --worker w --timeout 1", "--idle-timeout"),
        ("show --event 1", "evq show 42"),
        ("claims --json", "anyway"),
        ("done 1 --token 4", "--event 42"),
        ("work --worker a echo hi", "put -- before"),
        ("cancel 1 --worker a", "leave it out"),
        ("list -f", "tail --follow"),
    ] {
        let ran = place.run(line);
        assert!(!ran.err.contains("lock-timeout") && !ran.err.contains("similar"), "{}", ran.err);
        ran.ends(1, advice);
    }
}

#[test]
fn a_queue_in_a_parent_folder_is_pointed_out_and_not_used() {
    let place = Place::new();
    place.push("t");
    place.write("a/b/file", "");
    let parent = place.path("events.db").display().to_string();
    assert_eq!(place.shell("cd a/b; evq list").ends(0, &parent), "");
    place.shell("cd a/b; evq setup claude --dry-run").ends(0, &parent);
    assert!(!place.shell("cd a/b; evq list --db events.db").err.contains(&parent));
    assert_eq!(ids(&place.shell("cd a; evq push --worker w --type t").ends(0, &parent)), [1]);
    assert_eq!(place.shell("cd a; evq list").err, "");
}

#[test]
fn the_default_limit_says_when_it_cuts() {
    let place = Place::new();
    place.fill("t", 101);
    assert_eq!(ids(&place.run("list").ends(0, "--since 100")), range(1, 100));
    assert_eq!(place.run("list --since 1").err, "");
    assert_eq!(place.run("list --limit 5").err, "");
    place.fill("t", 900);
    assert_eq!(place.run("events").ends(0, "--since-id 1000").lines().count(), 1000);
}

#[test]
fn control_characters_never_reach_a_terminal() {
    let place = Place::new();
    let hostile = "a\x1b[2J\u{9b}\u{202e}\rb";
    place
        .feed(
            "push --stdin",
            json!({"type": hostile, "worker_id": hostile, "payload": hostile}).to_string(),
        )
        .ok();
    place.ok(&format!("set-cursor --worker '{hostile}' --set 0"));
    let complaints = [
        format!("list -p '{hostile}'"),
        format!("list '--{hostile}'"),
        format!("list --db '{hostile}'"),
    ];
    let shown = ["tail", "events", "status"]
        .map(|line| place.ok(line))
        .into_iter()
        .chain(complaints.map(|line| place.run(&line).err));
    for text in shown {
        assert!(
            text.contains('b') && !text.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']),
            "{text:?}"
        );
    }
}

#[test]
fn the_binary_hands_out_its_component_and_completions() {
    let place = Place::new();
    place.shell("evq component > queue.wasm").ok();
    assert!(
        std::fs::read(place.path("queue.wasm")).unwrap()
            == include_bytes!("../../host/component/queue.wasm")
    );
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("queue.wit", &place.ok("component --wit")).unwrap();
    resolve.select_world(&[package], Some("queue")).unwrap();
    for shell in ["bash", "zsh", "fish"] {
        assert!(place.ok(&format!("completions {shell}")).contains("omit-worker"), "{shell}");
    }
    for command in ["drain", "ack"] {
        assert!(place.ok(&format!("{command} --help")).contains("evq tail"));
    }
    assert_eq!(place.ok("--version"), format!("evq {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
#[cfg(target_os = "linux")]
fn commands_run_in_little_address_space_with_no_home() {
    let place = Place::new();
    wasm::misbehaving(&place, "", "");
    let script = "ulimit -v 1048576; unset HOME; set -e
        evq push --worker w --type t; evq list --filter p.wasm --filter p.wasm; evq watch --worker w --max-events 1
        evq events --json; evq take; evq work --worker x --max-events 1 -- true; evq status --json
        evq copy --to b.db; HOME=/proc evq list --filter p.wasm; evq prune --keep 0";
    assert_eq!(lines(&place.shell(script).ok()).len(), 10);
}
