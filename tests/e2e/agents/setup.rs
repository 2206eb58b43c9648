//! `evq setup`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const SETTINGS: &str = r#"{
    "model": "x",  // mine
    "hooks": {
        "Stop": [
            {"hooks": [{"type": "command", "command": "/bin/evq hook claude --worker mine"}]}
        ]
    },
    "big": 12345678901234567890123
}
"#;
const CONFIG: &str = "# mine\nmodel = \"x\"\n\n[mcp_servers.other]\ncommand = \"other\"\n";

fn changes(place: &Place, line: &str) -> String {
    let lines = lines(&place.ok(line));
    Vec::from_iter(lines.iter().map(|line| line["change"].as_str().unwrap())).join(" ")
}

#[test]
fn it_can_be_tried_repeated_and_undone() {
    for client in ["claude", "codex", "cursor"] {
        let place = Place::new();
        assert_eq!(changes(&place, &format!("setup {client} --dry-run")), "create create create");
        assert_eq!(changes(&place, &format!("setup {client} --remove")), "none none none");
        assert_eq!(place.files(), [""; 0]);
        assert_eq!(changes(&place, &format!("setup {client}")), "create create create");
        assert_eq!(changes(&place, &format!("setup {client}")), "none none none");
        assert_eq!(changes(&place, &format!("setup {client} --worker other")), "edit edit edit");
        assert_eq!(changes(&place, &format!("setup {client} --remove")), "delete delete delete");
        assert_eq!(place.files(), [""; 0]);
    }
}

#[test]
fn the_rest_of_each_file_stays_as_it_is() {
    for (client, name, text) in
        [("claude", ".claude/settings.json", SETTINGS), ("codex", ".codex/config.toml", CONFIG)]
    {
        for (start, text) in [("", text.to_owned()), ("\u{feff}", text.replace('\n', "\r\n"))] {
            let place = Place::new();
            place.write(name, format!("{start}{text}"));
            fs::set_permissions(place.path(name), fs::Permissions::from_mode(0o600)).unwrap();
            place.ok(&format!("setup {client} --worker first"));
            place.ok(&format!("setup {client}"));
            assert_eq!(place.read(name).matches("events.db").count(), 1);
            place.ok(&format!("setup {client} --remove"));
            assert_eq!(place.read(name), text);
            assert_eq!(place.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn one_bad_file_changes_nothing() {
    for (client, name, text, cause) in [
        ("claude", ".mcp.json", &b"{\"a\": "[..], "not JSON"),
        ("claude", ".mcp.json", b"[]", "not a JSON object"),
        ("claude", ".mcp.json", b"{\"a\": \"\xe9\"}", "not UTF-8"),
        ("claude", ".claude/settings.json", b"{\"hooks\": []}", "hooks is not an object"),
        ("claude", ".claude/skills/evq/SKILL.md", b"mine", "did not write"),
        ("codex", ".codex/config.toml", b"a = ", "not TOML"),
    ] {
        let place = Place::new();
        place.write(name, text);
        assert_eq!(place.run(&format!("setup {client}")).ends(2, cause), "");
        assert_eq!(place.shell("find . -type f").ok(), format!("./{name}\n"));
    }
}

#[test]
fn it_writes_outside_the_project_only_when_asked() {
    let place = Place::new();
    place.write("project/README", "");
    place.write("elsewhere/README", "");
    symlink("../elsewhere", place.path("project/.claude")).unwrap();
    place.shell("cd project; evq setup claude").ends(2, "outside the project");
    place.shell("cd project; evq setup claude --user --wake").ok();
    assert_eq!(place.files(), [".claude", ".claude.json", "elsewhere", "project"]);
    assert_eq!(
        parse(&place.read(".claude/settings.json"))["hooks"]["Stop"][0]["hooks"][0]["asyncRewake"],
        true
    );
    assert!(place.read(".claude.json").contains(place.path("project/events.db").to_str().unwrap()));
}

#[test]
fn it_follows_a_client_that_keeps_its_files_elsewhere() {
    let place = Place::new().with("CODEX_HOME", "x").with("CLAUDE_CONFIG_DIR", "y");
    place.ok("setup codex --user");
    place.ok("setup claude --user");
    assert_eq!(place.files(), [".agents", "x", "y"]);
    assert!(["x/config.toml", "y/.claude.json"].iter().all(|name| place.path(name).exists()));
    place.ok("setup claude");
    assert!(place.path(".mcp.json").exists());
}

#[test]
fn a_name_that_would_match_the_messages_of_others_is_refused() {
    let place = Place::new();
    place.run("setup claude --worker *").ends(1, "an agent's name");
    place.run("mcp --worker team.*").ends(1, "an agent's name");
    assert_eq!(place.files(), [""; 0]);
}

#[test]
fn the_hook_the_server_and_the_skill_work_from_any_folder() {
    let place = Place::quick().with("EVQ_DB", "it's $(a) queue.db");
    place.ok("setup claude --worker 'my $name' -p shop");
    let elsewhere = |script: &str| place.shell(&format!("cd /; unset EVQ_DB; set -e\n{script}"));
    place.ok("push --worker w --type task.a -p shop");
    place.ok("push --worker w --type 'inbox.my $name' -p shop");

    let hook = &parse(&place.read(".claude/settings.json"))["hooks"]["Stop"][0]["hooks"][0];
    assert!(
        elsewhere(hook["command"].as_str().unwrap())
            .ok()
            .contains("1 task (event 1) and 1 message")
    );

    let server = &parse(&place.read(".mcp.json"))["mcpServers"]["evq"];
    let mut program = place.program(server["command"].as_str().unwrap());
    program.args(server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    let opening = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let opening = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening});
    let answer = Running::start(&mut program).finish_with(format!("{opening}\n").as_bytes());
    assert!(answer.ok().contains("Your name is my $name"));

    let skill = place.read(".claude/skills/evq/SKILL.md");
    let examples = Vec::from_iter(skill.lines().filter(|line| line.contains(" --db ")));
    let run = |index: usize, event: u64, token: &Value| {
        let line = examples[index].replace(" ID", &format!(" {event}"));
        elsewhere(&line.replace(" TOKEN", &format!(" {token}"))).ok()
    };
    let none = Value::Null;
    for (example, state) in [(4, "free"), (3, "waiting"), (1, "done")] {
        let task = parse(&run(0, 0, &none));
        assert_eq!(parse(&run(2, 1, &task["token"]))["state"], "held");
        assert_eq!(parse(&run(example, 1, &task["token"]))["state"], state);
    }
    assert_eq!(parse(&run(5, 0, &none))["event"]["id"], 2);
    assert_eq!(parse(&run(6, 1, &none))["id"], 3);
    assert_eq!(parse(&run(7, 1, &none))["result"]["summary"], "what you did");
    assert!(run(8, 3, &none).contains("task.review"));
    assert!(run(9, 0, &none).contains("1 to 3"));
    assert_eq!(examples.len(), 10);
}
