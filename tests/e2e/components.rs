//! What `evq component` prints, in runtimes that have no code of evq's.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Pid;
use wac_graph::types::Package;
use wac_graph::{CompositionGraph, EncodeOptions};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::support::*;

wasmtime::component::bindgen!({ path: "wit/ready", world: "ready" });

use exports::evq::ready::queue::{ErrorKind, Filter, NewEvent, Search};

fn printed(flag: &str) -> Vec<u8> {
    Command::new(EVQ).args(["component", flag]).output().unwrap().stdout
}

/// The example with the queue plugged in, as `wac plug` does it.
static APPLICATION: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let built =
        wasm::cargo_build_for(&Path::new(REPOSITORY).join("guest/example"), "wasm32-wasip2");
    let mut graph = CompositionGraph::new();
    let parts =
        [("todo", fs::read(built.join("todo.wasm")).unwrap()), ("ready", printed("--ready"))];
    let [todo, ready] = parts.map(|(name, bytes)| {
        let package = Package::from_bytes(name, None, bytes, graph.types_mut()).unwrap();
        graph.register_package(package).unwrap()
    });
    wac_graph::plug(&mut graph, vec![ready], todo).unwrap();
    graph.encode(EncodeOptions::default()).unwrap()
});

/// Kills a worker in the middle of its jobs. Two others then finish them, beside the command.
fn survives_a_kill(runtime: impl Fn(&Place) -> Command) {
    let place = Place::new();
    place.write("app.wasm", &*APPLICATION);
    let start = |line: &str| {
        let mut program = runtime(&place);
        Running::start(program.args(["app.wasm", "events.db"]).args(words(line)).process_group(0))
    };
    start("add 100").finish().ok();

    let mut killed = start("work");
    let mut log = killed.line();
    rustix::process::kill_process_group(Pid::from_raw(killed.pid() as i32).unwrap(), Signal::KILL)
        .unwrap();
    log += &killed.finish().out;
    assert!(log.lines().count() < 100, "it was killed too late");

    let others = [start("work"), start("work")];
    let pushed: Vec<_> = (0..20).map(|_| place.push("note")).collect();
    log.extend(others.map(|worker| worker.finish().ok()));

    let reported = sorted(log.lines());
    assert!(reported.len() >= 99 && reported.windows(2).all(|pair| pair[0] != pair[1]), "{log}");
    assert_eq!(numbers(&lines(&place.ok("claims --state done")), "event_id"), range(1, 100));
    assert_eq!(pushed, range(101, 120));
    assert_eq!(place.ids("list --limit 0"), range(1, 120));
    place.assert_sound();
}

#[test]
#[ignore = "needs the wasm32-wasip2 target, and pip install wasmtime"]
fn the_example_survives_a_kill_in_wasmtime() {
    survives_a_kill(|place| {
        let mut python = place.program("python3");
        python.arg(format!("{REPOSITORY}/guest/example/run.py"));
        python
    });
}

#[test]
#[ignore = "needs the wasm32-wasip2 target, and jco"]
fn the_example_survives_a_kill_in_jco() {
    survives_a_kill(|place| {
        // jco links its packages into the folder of its output, where the module finds them.
        let output = tempfile::tempdir_in(place.path("")).unwrap().keep();
        let module = output.join("preopen.mjs");
        fs::copy(format!("{REPOSITORY}/guest/example/preopen.mjs"), &module).unwrap();
        let mut jco = place.program("jco");
        jco.arg("run").arg("--jco-dir").arg(output).arg("--jco-import").arg(module);
        jco
    });
}

#[test]
#[ignore = "needs pip install wasmtime"]
fn the_host_in_the_manual_runs_the_core_module() {
    let page = fs::read_to_string(Path::new(REPOSITORY).join("docs/hosts.md")).unwrap();
    let (_, rest) = page.split_once("```python\n").unwrap();
    let place = Place::new();
    place.write("host.py", rest.split_once("```").unwrap().0);
    let output =
        lines(&place.shell("evq component --core > queue.core.wasm; python3 host.py").ok());
    assert_eq!(numbers(&output, "id"), [1, 1]);
    assert_eq!((&output[1]["type"], &output[1]["payload"]), (&json!("hello"), &json!({"n": 1})));
}

#[test]
fn the_core_module_needs_only_wasm_2() {
    let mut validator = wasmparser::Validator::new_with_features(wasmparser::WasmFeatures::WASM2);
    assert!(validator.validate_all(&printed("--core")).is_ok());
}

#[test]
fn the_command_takes_over_the_turn_of_a_killed_component() {
    let place = Place::new();
    place.push("first");
    fs::create_dir_all(place.path("events.db-wasi/turn/killed")).unwrap();
    place.run("push --worker w --type t --lock-timeout 0.2").ends(4, "locked");
    assert_eq!(place.push("second"), 2);
    assert_eq!(fs::read_dir(place.path("events.db-wasi/turn")).unwrap().count(), 0);
}

struct Wasi(WasiCtx, ResourceTable);

impl WasiView for Wasi {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

fn event(payload: &str) -> NewEvent {
    NewEvent {
        event_type: "job".into(),
        worker: "me".into(),
        payload: payload.into(),
        project: None,
        key: Some(payload.into()),
        lane: None,
        priority: None,
        delay_ms: None,
        cause: None,
    }
}

#[test]
#[ignore = "compiles the ready component, which takes a minute"]
fn every_call_of_the_ready_component_works_in_memory_and_on_a_file() -> wasmtime::Result<()> {
    let place = Place::new();
    let mut config = wasmtime::Config::new();
    let engine = Engine::new(config.cranelift_opt_level(wasmtime::OptLevel::None))?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    let mut wasi = WasiCtx::builder();
    wasi.preopened_dir(place.path(""), ".", wasmtime_wasi::FsPerms::ReadWrite)?;
    let cx = &mut Store::new(&engine, Wasi(wasi.build(), ResourceTable::new()));
    let ready =
        Ready::instantiate(&mut *cx, &Component::new(&engine, printed("--ready"))?, &linker)?;
    let calls = ready.evq_ready_queue().queue();
    macro_rules! call {
        ($name:ident($($argument:expr),*)) => { calls.$name(&mut *cx, $($argument),*)? };
    }

    let filter = Filter { types: vec![], conditions: vec!["n>1".into()], project: None };
    let search = Search {
        worker: "me".into(),
        group: None,
        filter: filter.clone(),
        lease_ms: None,
        max_attempts: Some(1),
        backoff_ms: None,
        wait_ms: None,
    };
    for path in [None, Some("events.db")] {
        let queue = call!(call_open(path))?;
        let events = [1, 2, 3, 4, 4].map(|n| event(&format!(r#"{{"n":{n}}}"#)));
        let pushed = call!(call_push(queue, &events))?;
        assert_eq!((pushed[4].id, pushed[4].duplicate), (Some(4), true));
        assert_eq!(call!(call_push(queue, &[event("{")])).unwrap_err().kind, ErrorKind::Invalid);
        let timer = NewEvent { delay_ms: Some(3_600_000), ..event("0") };
        assert_eq!(call!(call_push(queue, &[timer]))?[0].id, None);
        assert_eq!(call!(call_list_events(queue, &filter, 2, 1))?[0].payload, r#"{"n":3}"#);

        let leases = call!(call_claim(queue, &search, 10))?;
        assert_eq!(Vec::from_iter(leases.iter().map(|lease| lease.event.id)), [2, 3, 4]);
        call!(call_renew(queue, &leases[0].ticket, None))?;
        call!(call_done(queue, &leases[0].ticket, Some("42")))?;
        call!(call_fail(queue, &leases[1].ticket, "broken"))?;
        call!(call_release(queue, &leases[2].ticket))?;
        call!(call_cancel(queue, &[4]))?;
        assert_eq!(parse(&call!(call_show(queue, 2))?)["groups"][0]["result"], 42);
        assert_eq!(parse(&call!(call_status(queue))?)["dead_events"][0]["event_id"], 3);
        call!(call_retry(queue, &[3]))?;
        let again = call!(call_claim(queue, &search, 10))?;
        assert_eq!(Vec::from_iter(again.iter().map(|lease| lease.event.id)), [3]);
        let stale = call!(call_done(queue, &leases[1].ticket, None));
        assert_eq!(stale.unwrap_err().kind, ErrorKind::Conflict);

        let batch = call!(call_take(queue, "reader", &filter, 10))?.unwrap();
        assert_eq!(call!(call_take(queue, "reader", &filter, 10))?.unwrap().attempt, 2);
        call!(call_ack(queue, &batch.delivery_id))?;
        assert!(call!(call_take(queue, "reader", &filter, 10))?.is_none());
        assert_eq!(call!(call_prune(queue, 3))?, 1);
    }
    assert_eq!(place.ids("list"), [2, 3, 4]);

    place.write("notes.txt", "These notes are not a queue, and must stay as they are.");
    for path in ["notes.txt", "missing/events.db"] {
        assert_eq!(call!(call_open(Some(path))).unwrap_err().kind, ErrorKind::Storage, "{path}");
    }
    assert_eq!(place.files(), ["events.db", "events.db-wasi", "notes.txt"]);
    assert_eq!(call!(call_open(Some(""))).unwrap_err().kind, ErrorKind::Invalid);

    let mut follower = place.spawn("watch --worker w");
    follower.line();
    assert_eq!(call!(call_open(Some("events.db"))).unwrap_err().kind, ErrorKind::Busy);
    follower.end_by(Signal::TERM).ok();
    call!(call_open(Some("events.db")))?;
    Ok(())
}
