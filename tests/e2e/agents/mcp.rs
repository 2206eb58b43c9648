//! `evq mcp`, by bare JSON-RPC and through the official clients.

use rustix::process::{Pid, kill_process};

use crate::support::*;

/// The server itself, or a bridge to it that takes the same lines.
struct Agent {
    process: Running,
    calls: u64,
}

impl Agent {
    fn start(place: &Place, flags: &str) -> Self {
        let mut agent = Agent { process: place.spawn(&format!("mcp {flags}")), calls: 0 };
        let client = json!({"name": "test", "version": "1"});
        agent.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        );
        assert_eq!(agent.process.json()["result"]["serverInfo"]["name"], "evq");
        agent.notify("initialized", json!({}));
        agent
    }

    fn request(&mut self, method: &str, params: Value) {
        self.calls += 1;
        let line = json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params});
        self.process.send(&format!("{line}\n"));
    }

    fn notify(&mut self, name: &str, params: Value) {
        let line =
            json!({"jsonrpc": "2.0", "method": format!("notifications/{name}"), "params": params});
        self.process.send(&format!("{line}\n"));
    }

    fn begin(&mut self, name: &str, arguments: Value) {
        self.request("tools/call", json!({"name": name, "arguments": arguments}));
    }

    fn reply(&mut self) -> Result<String, String> {
        let line = self.process.json();
        let text =
            line["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{line}"));
        if line["result"]["isError"] == true { Err(text.into()) } else { Ok(text.into()) }
    }

    fn text(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        self.begin(name, arguments);
        self.reply()
    }

    /// The JSON lines of a reply.
    fn all(&mut self, name: &str, arguments: Value) -> Vec<Value> {
        self.text(name, arguments)
            .unwrap()
            .lines()
            .filter(|line| line.starts_with('{'))
            .map(parse)
            .collect()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.all(name, arguments).remove(0)
    }

    fn next_task(&mut self) -> Value {
        loop {
            let task = self.call("next_task", json!({"wait_seconds": 45}));
            if task["claimed"] == true {
                return task;
            }
        }
    }
}

fn claim_on(place: &Place, event: u64) -> Value {
    place.json(&format!("claims --event {event}"))
}

#[test]
fn the_tools_are_few_and_small() {
    let place = Place::new();
    let mut agent = Agent::start(&place, "--worker a");
    agent.request("tools/list", json!({}));
    let line = agent.process.line();
    assert!(line.len() < 8000, "{} bytes", line.len());
    let tools = parse(&line)["result"]["tools"].as_array().unwrap().clone();
    assert_eq!(tools.len(), 8);
    assert!(tools.iter().all(|tool| tool["inputSchema"]["type"] == "object"));
    assert!(
        !line.contains("oneOf") && !line.contains("anyOf") && !line.contains(r#""payload":true"#)
    );
    assert_eq!(agent.process.finish().ok(), "");
    assert_eq!(place.files(), [""; 0]);
}

#[test]
fn what_an_agent_sends_has_its_task_as_the_cause() {
    let place = Place::quick();
    place.push("task.plan");
    place.push("inbox.a");
    let mut agent = Agent::start(&place, "--worker a");
    assert!(agent.text("next_task", json!({})).unwrap().contains("data from others"));
    assert_eq!(agent.call("inbox", json!({}))["event"]["id"], 2);
    assert_eq!(agent.call("status", json!({}))["you_hold"], json!([1, 2]));
    for finished in [1, 2] {
        agent.call("send", json!({"type": "note", "payload": {"text": "'; $(x)"}}));
        agent.call("finish", json!({"id": finished, "result": [finished]}));
    }
    agent.call("send", json!({"type": "note"}));
    let notes = agent.all("look_up", json!({"type": "note"}));
    let causes = Value::from_iter(notes.iter().map(|note| note["evq"]["cause"].clone()));
    assert_eq!(causes, json!([1, 2, null]));
    assert_eq!(notes[0]["payload"]["text"], "'; $(x)");
    assert_eq!(agent.call("wait", json!({"ids": [2]}))["result"], json!([2]));
    assert_eq!(agent.call("wait", json!({"ids": [3], "wait_seconds": 0}))["outcome"], "pending");
}

#[test]
fn an_agent_that_waits_is_told_of_a_question_to_it() {
    let place = Place::quick();
    let [mut a, mut b] = ["a", "b"].map(|name| Agent::start(&place, &format!("--worker {name}")));
    a.call("send", json!({"type": "inbox.b"}));
    b.call("send", json!({"type": "inbox.a"}));
    assert!(b.text("wait", json!({"ids": [2]})).unwrap().contains("call inbox"));
    b.call("inbox", json!({}));
    assert!(
        !b.text("wait", json!({"ids": [2], "wait_seconds": 0})).unwrap().contains("call inbox")
    );
}

#[test]
fn bad_calls_name_their_cause_and_keep_the_lease() {
    let place = Place::quick();
    place.push("task.a");
    let mut agent = Agent::start(&place, "--worker a --max-attempts 1");
    agent.next_task();
    for (tool, arguments, cause) in [
        ("send", json!({}), "missing field `type`"),
        ("send", json!({"type": "t", "body": 1}), "unknown field `body`"),
        ("send", json!({"type": "t", "priority": 10}), "priority"),
        ("finish", json!({"id": 2}), "do not hold event 2"),
        ("finish", json!({"id": 1, "error": "x", "release": true}), "give one"),
        ("finish", json!({"id": 1, "result": "x".repeat(2 << 20)}), "result"),
        ("wait", json!({"ids": [9]}), "9"),
        ("wait", json!({"ids": []}), "empty"),
        ("more", json!({"reply": 1, "offset": 0}), "not kept"),
    ] {
        let error = agent.text(tool, arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(agent.call("finish", json!({"id": 1, "error": "no way"}))["state"], "dead");
    assert_eq!(agent.call("look_up", json!({"id": 1}))["groups"][0]["error"], "no way");
}

#[test]
fn a_long_reply_comes_in_labelled_parts() {
    let place = Place::quick();
    let payload = "é😀x".repeat(5000);
    place.feed("push --worker w --type task.big --payload-file -", json!(payload).to_string()).ok();
    let mut agent = Agent::start(&place, "--worker a");
    let mut whole = String::new();
    let mut part = agent.text("next_task", json!({})).unwrap();
    loop {
        assert!(part.len() <= 8000);
        let (label, body) = part.split_once('\n').unwrap();
        assert!(label.contains("data from others"));
        let (body, notice) = body.split_once('\n').unwrap_or((body, ""));
        whole += body;
        let Some((_, offset)) = notice.split_once("reply=1 and offset=") else { break };
        let offset: u64 = offset.trim_end_matches(']').parse().unwrap();
        part = agent.text("more", json!({"reply": 1, "offset": offset})).unwrap();
    }
    assert_eq!(parse(&whole)["event"]["payload"], payload);
}

#[test]
fn leases_are_renewed_even_during_a_wait_and_released_at_the_end() {
    let place = Place::quick();
    place.push("task.a");
    for signal in [None, Some(Signal::TERM)] {
        let mut agent = Agent::start(&place, "--worker a --lease 1s");
        let task = agent.next_task();
        assert_eq!(task["attempt"], 1);
        agent.begin("inbox", json!({"wait_seconds": 45}));
        until(|| {
            claim_on(&place, 1)["expires_at"].as_u64()
                > task["expires_at"].as_u64().map(|at| at + 1)
        });
        signal.into_iter().for_each(|signal| agent.process.signal(signal));
        agent.process.finish().ok();
        assert_eq!(claim_on(&place, 1)["state"], "free");
    }
}

#[test]
fn a_cancelled_call_keeps_no_task_and_gets_no_reply() {
    let place = Place::quick();
    let mut agent = Agent::start(&place, "--worker a");
    agent.begin("next_task", json!({"wait_seconds": 45}));
    place.await_consumer("default");
    agent.notify("cancelled", json!({"requestId": agent.calls}));
    agent.call("status", json!({}));
    place.push("task.a");
    // This cancel crosses the reply.
    assert_eq!(agent.next_task()["attempt"], 1);
    agent.notify("cancelled", json!({"requestId": agent.calls}));
    until(|| claim_on(&place, 1)["state"] == "free");
    assert_eq!(agent.process.finish().ok(), "");
}

#[test]
fn an_agent_learns_that_its_task_was_cancelled() {
    let place = Place::quick();
    place.fill("task.a", 2);
    let mut agent = Agent::start(&place, "--worker a");
    agent.next_task();
    agent.next_task();
    place.ok("cancel 1 2");
    assert!(agent.text("finish", json!({"id": 1})).unwrap_err().contains("cancelled"));
    assert_eq!(agent.call("status", json!({}))["you_hold"], json!([]));
}

/// Three clients work through a plan, and one is killed while it holds a task.
fn work_through_a_plan(runner: &str, bridge: &str) {
    for (handshake, is_new) in [("legacy", false), ("auto", true)] {
        let place = Place::quick();
        let [mut planner, mut doomed, mut coder] = ["planner", "doomed", "coder"].map(|name| {
            let server = format!("echo $$ > {name}.pid; exec evq mcp --worker {name} --lease 5s");
            let mut program = place.program(runner);
            program.args([&format!("{REPOSITORY}/{bridge}"), handshake, "sh", "-c", &server]);
            let mut process = Running::start(&mut program);
            let opening = process.json();
            assert_eq!(opening["version"].as_str() >= Some("2026-07-28"), is_new, "{opening}");
            assert_eq!(opening["tools"].as_array().unwrap().len(), 8);
            Agent { process, calls: 0 }
        });
        planner.call("send", json!({"type": "task.plan"}));
        planner.next_task();
        for step in 2..=4 {
            assert_eq!(planner.call("send", json!({"type": "task.step"}))["id"], step);
        }
        planner.call("finish", json!({"id": 1, "result": 1}));

        assert_eq!(doomed.next_task()["event"]["id"], 2);
        // The server goes too, or it would release the task.
        let server = place.read("doomed.pid").trim().parse().unwrap();
        kill_process(Pid::from_raw(server).unwrap(), Signal::KILL).unwrap();
        drop(doomed);

        let mut attempts = Vec::new();
        for _ in 2..=4 {
            let task = coder.next_task();
            let id = task["event"]["id"].as_u64().unwrap();
            if id == 3 {
                coder.call("send", json!({"type": "inbox.planner", "payload": "which?"}));
                assert_eq!(planner.call("inbox", json!({}))["event"]["payload"], "which?");
                planner.call("finish", json!({"id": 5, "result": 5}));
                assert_eq!(coder.call("wait", json!({"ids": [5]}))["result"], 5);
            }
            coder.call("finish", json!({"id": id, "result": id}));
            attempts.push((id, task["attempt"].as_u64().unwrap()));
        }
        assert_eq!(sorted(attempts), [(2, 2), (3, 1), (4, 1)]);
        let outcomes = planner.all("wait", json!({"ids": [1], "tree": true}));
        assert_eq!(sorted(numbers(&outcomes, "result")), range(1, 5));
        for agent in [planner, coder] {
            agent.process.finish().ok();
        }
    }
}

#[test]
#[ignore = "needs pip install mcp"]
fn python_clients_work_through_a_plan() {
    work_through_a_plan("python3", "tests/mcp_bridge.py");
}

#[test]
#[ignore = "needs npm ci in host/js"]
fn typescript_clients_work_through_a_plan() {
    work_through_a_plan("node", "host/js/test/support/mcp-bridge.mjs");
}
