//! Puts evq into the text of a client's file, or takes it out. The rest of the text stays as it is.

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table};

const SERVER: &str = "evq";
/// By these words a skill is known to be evq's to replace.
const SKILL_MARK: &str = "Written by `evq setup`";
/// And by this last word, a hook.
pub const HOOK_MARK: &str = "--from-setup";

pub struct HookEntry {
    pub command: String,
    pub seconds: u32,
    pub wakes: bool,
}

pub enum Edit {
    Skill(String),
    /// As Claude Code and Codex list hooks.
    Hook(HookEntry),
    CursorHook(HookEntry),
    /// A program and its arguments, as Claude Code and Cursor list servers.
    Server(String, Vec<String>),
    CodexServer(String, Vec<String>),
}

impl Edit {
    /// The new text. An empty one, before or after, stands for no file.
    pub fn applied_to(&self, old: &str, remove: bool) -> Result<String> {
        match self {
            Edit::Skill(skill) => {
                let is_ours = old.is_empty() || old.contains(SKILL_MARK);
                ensure!(is_ours || remove, "it is a skill that evq did not write");
                Ok(if !is_ours {
                    old
                } else if remove {
                    ""
                } else {
                    skill
                }
                .into())
            }
            Edit::Hook(hook) => in_json(old, remove, |root| grouped_hook(root, hook, remove)),
            Edit::CursorHook(hook) => in_json(old, remove, |root| cursor_hook(root, hook, remove)),
            Edit::Server(program, arguments) => {
                in_json(old, remove, |root| server(root, program, arguments, remove))
            }
            Edit::CodexServer(program, arguments) => codex_server(old, program, arguments, remove),
        }
    }
}

/// `edit` returns whether it found an entry of evq's.
fn in_json(
    old: &str,
    remove: bool,
    edit: impl FnOnce(&CstObject) -> Result<bool>,
) -> Result<String> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let document = CstRootNode::parse(old, &options).context("it is not JSON")?;
    let before = document.to_serde_value();
    let root = document.object_value_or_create().context("it is not a JSON object")?;
    let found = edit(&root)?;
    let new = document.to_string();
    Ok(if remove && !found || document.to_serde_value() == before {
        old.into()
    } else if ["{}", r#"{"version":1}"#]
        .contains(&new.split_whitespace().collect::<String>().as_str())
    {
        String::new()
    } else {
        new
    })
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(name, value)| (name, input(value))).collect(),
        ),
    }
}

fn object(parent: &CstObject, name: &str) -> Result<CstObject> {
    parent.object_value_or_create(name).with_context(|| format!("its {name} is not an object"))
}

fn array(parent: &CstObject, name: &str) -> Result<CstArray> {
    parent.array_value_or_create(name).with_context(|| format!("its {name} is not a list"))
}

fn set(object: &CstObject, name: &str, value: Value) {
    match object.get(name) {
        Some(field) => field.set_value(input(value)),
        None => drop(object.append(name, input(value))),
    }
}

fn remove_if_empty(parent: &CstObject, name: &str) {
    let is_empty = |value: Value| value == json!({}) || value == json!([]);
    if let Some(field) =
        parent.get(name).filter(|field| field.to_serde_value().is_some_and(is_empty))
    {
        field.remove();
    }
}

/// Other fields of the entry, such as `env`, are the user's.
fn server(root: &CstObject, program: &str, arguments: &[String], remove: bool) -> Result<bool> {
    let servers = object(root, "mcpServers")?;
    let found = servers.get(SERVER).is_some();
    if remove {
        servers.get(SERVER).into_iter().for_each(|entry| entry.remove());
        remove_if_empty(root, "mcpServers");
    } else {
        let entry = object(&servers, SERVER)?;
        set(&entry, "command", json!(program));
        set(&entry, "args", json!(arguments));
    }
    Ok(found)
}

fn is_our_hook(entry: &CstNode) -> bool {
    let entry = entry.to_serde_value().unwrap_or_default();
    entry["command"].as_str().is_some_and(|command| command.ends_with(HOOK_MARK))
}

/// Puts `new` in the place of evq's first hook in a list, and drops its others. Returns whether there was one.
fn replace_hooks(list: &CstArray, new: &mut Option<Value>) -> bool {
    let ours = list.elements().into_iter().filter(is_our_hook);
    let ours = Vec::from_iter(ours.filter_map(|entry| entry.as_object()));
    let found = !ours.is_empty();
    for entry in ours {
        match new.take() {
            Some(new) => drop(entry.replace_with(input(new))),
            None => entry.remove(),
        }
    }
    found
}

fn grouped_hook(root: &CstObject, hook: &HookEntry, remove: bool) -> Result<bool> {
    let mut entry = json!({"type": "command", "command": hook.command, "timeout": hook.seconds});
    if hook.wakes {
        entry["asyncRewake"] = true.into();
    }
    let mut new = (!remove).then_some(entry);
    let hooks = object(root, "hooks")?;
    let groups = array(&hooks, "Stop")?;
    let mut found = false;
    for group in groups.elements().iter().filter_map(CstNode::as_object) {
        if let Some(list) = group.array_value("hooks")
            && replace_hooks(&list, &mut new)
        {
            found = true;
            if list.elements().is_empty() {
                group.remove();
            }
        }
    }
    if let Some(entry) = new {
        groups.append(input(json!({"hooks": [entry]})));
    }
    remove_if_empty(&hooks, "Stop");
    remove_if_empty(root, "hooks");
    Ok(found)
}

fn cursor_hook(root: &CstObject, hook: &HookEntry, remove: bool) -> Result<bool> {
    if root.get("version").is_none() && !remove {
        set(root, "version", json!(1));
    }
    let mut new = (!remove).then(|| json!({"command": hook.command, "timeout": hook.seconds}));
    let hooks = object(root, "hooks")?;
    let list = array(&hooks, "stop")?;
    let found = replace_hooks(&list, &mut new);
    if let Some(entry) = new {
        list.append(input(entry));
    }
    remove_if_empty(&hooks, "stop");
    remove_if_empty(root, "hooks");
    Ok(found)
}

fn codex_server(old: &str, program: &str, arguments: &[String], remove: bool) -> Result<String> {
    let mut document: DocumentMut = old.parse().context("it is not TOML")?;
    let mut with_no_header = Table::new();
    with_no_header.set_implicit(true);
    let servers = document.entry("mcp_servers").or_insert(Item::Table(with_no_header));
    let servers = servers.as_table_like_mut().context("its mcp_servers is not a table")?;
    if remove {
        if servers.remove(SERVER).is_none() {
            return Ok(old.into());
        }
    } else {
        if !servers.contains_key(SERVER) {
            servers.insert(SERVER, toml_edit::table());
        }
        let entry = servers.get_mut(SERVER).and_then(Item::as_table_like_mut);
        let entry = entry.context("its mcp_servers.evq is not a table")?;
        entry.insert("command", toml_edit::value(program));
        entry.insert("args", toml_edit::value(toml_edit::Array::from_iter(arguments)));
    }
    // The library writes every line end as LF.
    let new = document.to_string();
    Ok(if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new })
}
