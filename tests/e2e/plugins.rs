//! The sandbox, with plugins that misbehave, and plugins from real toolchains.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::wasm::{cargo_build, misbehaving, module};
use crate::support::*;

const ODD_IDS: &str = "(i32.and (i32.wrap_i64 (local.get $id)) (i32.const 1))";
const SLEEP: &str = r#"(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $timer (param i64) (result i32)))
    (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))"#;

fn with_events(count: usize) -> Place {
    let place = Place::quick();
    place.fill("t", count);
    place
}

#[test]
fn every_reading_command_takes_a_plugin() {
    let place = with_events(4);
    place.write("odd.wasm", module("1.0.0", "", ODD_IDS));
    for command in ["list", "tail --json", "watch --worker w --max-events 2"] {
        assert_eq!(place.ids(&format!("{command} --filter odd.wasm")), [1, 3], "{command}");
    }
    assert_eq!(event_ids(&place.json("events --json --filter odd.wasm")["data"]), [1, 3]);
    assert_eq!(event_ids(&place.json("next --timeout 0 --consumer a --filter odd.wasm")), [1, 3]);
    assert_eq!(event_ids(&place.json("take --consumer a --max-batch 1 --filter odd.wasm")), [1]);
    // The stored filter is found from another folder.
    assert_eq!(
        event_ids(&parse(
            &place.shell("mkdir far; cd far; evq drain --db ../events.db --consumer a").ok()
        )),
        [1, 3]
    );
    assert_eq!(place.json("claim --worker x --next --filter odd.wasm")["event"]["id"], 1);
    assert_eq!(
        place.json("work --worker x --max-events 1 --filter odd.wasm -- true")["event_id"],
        3
    );
    assert_eq!(
        place.json("filter check odd.wasm"),
        json!({"loads": true, "imports": [], "wants": ["*"]})
    );
}

#[test]
fn a_plugin_that_misbehaves_stops_the_command_before_its_event() {
    for (imports, mischief, cause) in [
        ("", "unreachable", "it trapped"),
        ("", "(loop $spin (br $spin))", "time budget"),
        (
            SLEEP,
            "(loop $nap (call $block (call $timer (i64.const 3600000000000))) (br $nap))",
            "time budget",
        ),
        (SLEEP, "(call $block (call $timer (i64.const 3600000000000)))", "time budget"),
        ("", "(call $recurse)", "stack"),
        (
            "",
            "(loop $grow (br_if $grow (i32.ne (memory.grow (i32.const 100)) (i32.const -1)))) unreachable",
            "128 MiB",
        ),
    ] {
        let place = with_events(3);
        misbehaving(&place, imports, mischief);
        let ran = place.run("watch --worker w --filter p.wasm --max-events 3");
        assert!(ran.err.contains("p.wasm failed on event 2"), "{mischief}: {ran:?}");
        assert_eq!((ids(&ran.ends(3, cause)), place.cursor("w")), (vec![1], 1));
        let skipping =
            place.run("watch --worker w --filter p.wasm --on-filter-error skip --max-events 1");
        assert_eq!(ids(&skipping.ends(0, "event 2")), [3]);
    }
}

#[test]
fn a_spinning_plugin_holds_no_lock() {
    let place = with_events(1000);
    place.write("p.wasm", module("1.0.0", "", "(loop $spin (br $spin)) i32.const 1"));
    let mut pool = place.spawn("work --worker x --filter p.wasm --on-filter-error skip -- true");
    until(|| pool.errors().contains("skipped"));
    (0..5).for_each(|_| drop(place.ok("push --worker w --type t --lock-timeout 0")));
    assert!(!pool.has_ended());
    assert_eq!(pool.end_by(Signal::TERM).ok(), "");
}

#[test]
fn a_plugin_sees_no_files_or_variables_and_prints_nowhere() {
    let imports = r#"(import "wasi:cli/environment@0.2.0" "get-environment" (func $variables (param i32)))
        (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))
        (import "wasi:cli/stdout@0.2.0" "get-stdout" (func $stdout (result i32)))
        (import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))"#;
    let accept_if_both_are_empty =
        "(call $write (call $stdout) (i32.const 32) (i32.const 4) (i32.const 96))
        (i64.store (i32.const 64) (i64.const -1)) (i64.store (i32.const 72) (i64.const -1))
        (call $variables (i32.const 64)) (call $folders (i32.const 72))
        (i32.eqz (i32.or (i32.load (i32.const 68)) (i32.load (i32.const 76))))";
    let place = with_events(2);
    place.write("p.wasm", module("1.0.0", imports, accept_if_both_are_empty));
    let ran = place.run("list --filter p.wasm");
    assert_eq!((&*ran.err, ran.out), ("", place.ok("list")));
    assert!(place.ok("filter check p.wasm").contains("wasi:filesystem/preopens"));
}

#[test]
fn a_file_that_is_no_plugin_says_why_and_changes_nothing() {
    let place = with_events(1);
    place.write("text.wasm", "(module)");
    place.write("empty.wasm", wat::parse_str("(component)").unwrap());
    place.write("async.wasm", wat::parse_str("(component (type (stream u8)))").unwrap());
    place.write("future.wasm", module("2.0.0", "", "i32.const 1"));
    place.write("short.wasm", &module("1.0.0", "", "i32.const 1")[..60]);
    place.write(
        "preview1.wasm",
        wat::parse_str(r#"(module (import "wasi_snapshot_preview1" "sched_yield" (func)))"#)
            .unwrap(),
    );
    for (file, cause) in [
        ("missing", "cannot read"),
        ("text", "not a WebAssembly file"),
        ("empty", "another world"),
        ("future", "evq:filter/plugin@2.0.0"),
        ("short", "core module"),
        ("async", "a feature of WebAssembly that evq leaves off"),
        ("preview1", "wasi_snapshot_preview1"),
    ] {
        assert_eq!(
            parse(&place.run(&format!("filter check {file}.wasm")).ends(1, cause))["loads"],
            false
        );
        for command in ["watch --worker w", "take --consumer c", "claim --worker x --next"] {
            place.run(&format!("{command} --filter {file}.wasm")).ends(1, cause);
        }
    }
    assert_eq!(place.json("status --json")["consumers"], json!([]));
}

#[test]
fn a_cache_entry_is_used_only_if_it_is_whole_private_and_of_this_plugin() {
    let place = with_events(2).with("XDG_CACHE_HOME", "relative/so/ignored");
    let cache = place.path(if cfg!(target_os = "macos") {
        "Library/Caches/evq/plugins"
    } else {
        ".cache/evq/plugins"
    });
    let entries = || sorted(fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path()));
    let identity = |entry: &Path| std::os::unix::fs::MetadataExt::ino(&entry.metadata().unwrap());
    place.write("p.wasm", module("1.0.0", "", "i32.const 1"));
    assert_eq!(place.ids("list --filter p.wasm"), [1, 2]);
    let (stale, stale_code) = (entries().remove(0), fs::read(&entries()[0]).unwrap());
    place.write("p.wasm", module("1.0.0", "", ODD_IDS));
    assert_eq!(place.ids("list --filter p.wasm"), [1]);
    let entry = entries().into_iter().find(|entry| *entry != stale).unwrap();
    let (code, first) = (fs::read(&entry).unwrap(), identity(&entry));
    assert_eq!((place.ids("list --filter p.wasm"), identity(&entry)), (vec![1], first));
    assert_eq!(cache.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    for (content, mode) in
        [(&code[..code.len() / 2], 0o600), (&stale_code, 0o600), (b"", 0o600), (&code, 0o666)]
    {
        fs::write(&entry, content).unwrap();
        fs::set_permissions(&entry, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(place.ids("list --filter p.wasm"), [1]);
        assert!(
            fs::read(&entry).unwrap() == code
                && entry.metadata().unwrap().permissions().mode() & 0o777 == 0o600
        );
    }
}

fn with_tasks() -> Place {
    let place = Place::quick();
    let events = r#"{"type":"task.created","payload":{"user":{"level":3},"status":"open","note":"urgent"}}
        {"type":"task.failed","payload":{"user":{"level":2.5},"st\u0061tus":"closed"}}
        {"type":"subtask.created","payload":[]}"#;
    place.feed("push --stdin --worker w", events).ok();
    place
}

#[test]
#[ignore = "needs the wasm32-unknown-unknown target: see docs/development.md"]
fn the_example_plugins_work() {
    let (place, built) = (with_tasks(), cargo_build(&Path::new(REPOSITORY).join("guest/filters")));
    let flag = |filter: &str| format!("--filter '{}/{filter}'", built.display());
    for (filter, expected) in [
        (r"type_regex.wasm=task\.(created|failed)", &[1, 2][..]),
        ("type_regex.wasm=.*created", &[1, 3]),
        ("payload_field.wasm=status=open", &[1]),
        ("payload_field.wasm=status!=open", &[2]),
        ("payload_field.wasm=user.level>=3", &[1]),
        ("payload_field.wasm=user.level < 3.0", &[2]),
        ("payload_field.wasm=user.level=\"3\"", &[]),
        ("payload_field.wasm=user", &[1, 2]),
    ] {
        assert_eq!(place.ids(&format!("list {}", flag(filter))), expected, "{filter}");
        if let Some(condition) = filter.strip_prefix("payload_field.wasm=") {
            assert_eq!(place.ids(&format!("list --where '{condition}'")), expected, "{condition}");
        }
    }
    assert_eq!(
        place.ids(&format!(
            "list {} {}",
            flag("type_regex.wasm=.*created"),
            flag("payload_field.wasm=user")
        )),
        [1]
    );
    for filter in ["type_regex.wasm=a)(b", "type_regex.wasm", "payload_field.wasm==1"] {
        place.run(&format!("list {}", flag(filter))).ends(1, "refuses its configuration");
    }
}

#[test]
#[ignore = "needs the wasm32-unknown-unknown target: see docs/development.md"]
fn a_new_plugin_builds_as_it_stands() {
    let place = with_tasks();
    place.ok("filter new urgent");
    place.run("filter new urgent").ends(2, "not empty");
    let plugin = cargo_build(&place.path("urgent")).join("filter.wasm");
    assert_eq!(
        place.ids(&format!(
            "watch --worker me --idle-timeout 1ms --filter '{}=urgent'",
            plugin.display()
        )),
        [1]
    );

    // An error, and then a panic, in the middle of a page.
    let faults =
        r#"match event.id { 2 => Err("no".into()), 5 => panic!("at five"), _ => Ok(true) }"#;
    let source = place.read("urgent/src/lib.rs");
    place.write("urgent/src/lib.rs", source.replace("Ok(event.payload.contains(&self.0))", faults));
    cargo_build(&place.path("urgent"));
    place.fill("t", 4);
    let list = format!("list --filter '{}'", plugin.display());
    assert_eq!(ids(&place.run(&list).ends(3, "event 2: no")), [1]);
    let skipping = place.run(&format!("{list} --on-filter-error skip"));
    assert!(skipping.err.contains("event 5: it trapped"), "{skipping:?}");
    assert_eq!(ids(&skipping.ends(0, "at five")), [1, 3, 4, 6, 7]);
}

#[test]
fn a_plugin_of_the_first_release_still_loads() {
    let plugin = format!("{REPOSITORY}/tests/fixtures/release-1/payload_field.wasm");
    assert_eq!(with_tasks().ids(&format!("list --filter '{plugin}=status=open'")), [1]);
}

const PRINT: &str = r#"(import "wasi:cli/stdout@0.2.0" "get-stdout" (func $stdout (result i32)))
    (import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))"#;
const PRINT_LEAK: &str = "(call $write (call $stdout) (i32.const 32) (i32.const 4) (i32.const 96))";

#[test]
fn a_check_tries_an_event_and_shows_what_was_printed() {
    let place = Place::quick();
    place.write("p.wasm", module("1.0.0", PRINT, &format!("{PRINT_LEAK} i32.const 0")));
    let line = place.json("filter check p.wasm --type t");
    assert_eq!((&line["accepted"], &line["printed"]), (&json!(false), &json!("LEAK")));
    place.write("p.wasm", module("1.0.0", PRINT, &format!("{PRINT_LEAK} unreachable")));
    place.run("filter check p.wasm --type t").ends(3, r#"it last printed "LEAK""#);
}

#[test]
fn a_plugin_that_prints_works_in_a_tokio_task() {
    let place = with_events(2);
    place.write("p.wasm", module("1.0.0", PRINT, &format!("{PRINT_LEAK} {ODD_IDS}")));
    let list = evq::List::new().filter(evq::Filter::new().plugin(place.path("p.wasm"), ""));
    let mut queue = evq::Queue::open(place.path("events.db")).unwrap();
    let read = async { Vec::from_iter(queue.list(&list).unwrap().map(|event| event.unwrap().id)) };
    assert_eq!(tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(read), [1]);
}

#[test]
fn a_plugin_may_import_http_and_reaches_nothing_by_it() {
    let imports = format!(
        r#"{SLEEP} (import "wasi:http/types@0.2.0" "subscribe" (func $http (result i32)))"#
    );
    let place = with_events(2);
    misbehaving(&place, &imports, "(drop (call $http))");
    assert_eq!(ids(&place.run("list --filter p.wasm").ends(3, "it called wasi:http/types")), [1]);
}

#[test]
fn a_plugin_may_import_a_missing_interface_of_a_package_that_is_offered() {
    let imports = r#"(import "wasi:clocks/timezone@0.2.0" "utc-offset" (func $zone (result i32)))"#;
    let place = with_events(2);
    misbehaving(&place, imports, "(drop (call $zone))");
    assert_eq!(ids(&place.run("list --filter p.wasm").ends(3, "wasi:clocks/timezone")), [1]);
}

#[test]
fn the_cache_drops_its_oldest_entries_beyond_its_bound() {
    let cache = tempfile::tempdir().unwrap();
    let place = with_events(1).with("XDG_CACHE_HOME", cache.path());
    let entries = cache.path().join("evq/plugins");
    place.write("p.wasm", module("1.0.0", "", "i32.const 1"));
    place.ok("list --filter p.wasm");
    for (name, day) in [("older", 1), ("newer", 2)] {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(day * 86_400);
        let file = fs::File::create(entries.join(name)).unwrap();
        file.set_len(300 << 20).unwrap();
        file.set_times(fs::FileTimes::new().set_accessed(time).set_modified(time)).unwrap();
    }
    place.write("p.wasm", module("1.0.0", "", ODD_IDS));
    place.ok("list --filter p.wasm");
    assert!(!entries.join("older").exists());
    assert_eq!(fs::read_dir(&entries).unwrap().count(), 3);
}

#[test]
#[ignore = "needs componentize-py on PATH: see docs/development.md"]
fn a_python_plugin_works() {
    let place = with_tasks();
    place.ok("filter new word --lang python");
    let build = "componentize-py -d wit -w filter componentize word_filter -o filter.wasm";
    place.shell(&format!("cd word && {build}")).ok();
    assert_eq!(place.ids("list --filter word/filter.wasm=level"), [1, 2]);
    assert_eq!(place.ids("list --filter word/filter.wasm=urgent"), [1]);
}

#[test]
#[ignore = "needs jco"]
fn a_javascript_plugin_works() {
    let place = with_tasks();
    place.ok("filter new word --lang js");
    let package = parse(&place.read("word/package.json"));
    place.shell(&format!("cd word && {}", package["scripts"]["build"].as_str().unwrap())).ok();
    assert_eq!(place.ids("list --filter word/filter.wasm=urgent"), [1]);
}

#[test]
fn a_long_read_keeps_its_order_and_stops_at_the_first_failure() {
    let place = with_events(40_000);
    let odd_but_for = |bad: u64| {
        let fail = format!("(if (i64.ge_u (local.get $id) (i64.const {bad})) (then unreachable))");
        let odd = "(i32.wrap_i64 (i64.and (local.get $id) (i64.const 1)))";
        place.write("p.wasm", module("1.0.0", "", &format!("{fail} {odd}")));
        Vec::from_iter((1..bad.min(40_000)).step_by(2))
    };
    let all = odd_but_for(50_000);
    assert_eq!(place.ids("list --limit 0 --filter p.wasm"), all);
    // Half a page apart, so that each thread meets one of them.
    for bad in [30_000, 31_024] {
        let before = odd_but_for(bad);
        let ran = place.run("list --limit 0 --filter p.wasm");
        assert_eq!(ids(&ran.ends(3, &format!("event {bad}"))), before);
    }
}
