//! `evq setup`: installs the skill, the hook and the server for an agent's client.

mod edits;
mod files;

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};
use serde_json::json;

use super::{DEFAULT_TASKS, inbox_type};
use crate::cli::app::point_to_parent;
use crate::cli::console::{self, tell};
use crate::cli::source::{Globals, Spelling, variable};
use crate::error::{Error, Result};
use crate::store::Location;
use edits::{Edit, HOOK_MARK, HookEntry};
use files::Change;

const SKILL: &str = include_str!("../../../../template/skill.md");
/// How long Claude Code's hook goes on waiting for work after a turn, with `--wake`.
const WAKE_SECONDS: u32 = 3600;
const HOOK_SECONDS: u32 = 30;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    Claude,
    Codex,
    Cursor,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  evq setup claude
  evq setup codex --worker reviewer --type 'review.*' --dry-run
  evq setup cursor --remove

Run it in the project's folder. It keeps the rest of each file, and is safe to repeat.")]
pub struct Setup {
    /// Claude Code, Codex or Cursor
    client: Client,
    /// The agent's name. Its messages are the events of type inbox.NAME [default: the client's]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// The types of its tasks; may repeat [default: task.*]
    #[arg(long = "type", value_name = "PATTERN")]
    types: Vec<String>,
    /// The workers of one group compete; groups are independent [default: default]
    #[arg(long)]
    group: Option<String>,
    /// Claude Code only: for an hour after each turn, wake the idle agent when work comes
    #[arg(long)]
    wake: bool,
    /// Write to your home folder, for all projects
    #[arg(long)]
    user: bool,
    /// Take out what setup has put in. The queue stays
    #[arg(long)]
    remove: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

/// Words as a shell command. Arguments and paths hold no NUL, which alone cannot be quoted.
fn quoted(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).expect("no word holds a NUL")
}

fn flags<'a>(name: &str, values: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let flag = |value: &String| match value.starts_with('-') {
        true => vec![format!("{name}={value}")],
        false => vec![name.into(), value.clone()],
    };
    values.into_iter().flat_map(flag).collect()
}

impl Setup {
    pub fn run(self, globals: &Globals) -> Result<()> {
        if self.wake && self.client != Client::Claude {
            return Err(Error::invalid(
                "only Claude Code lets a hook wake an idle agent",
                "leave out --wake",
            ));
        }
        let worker = self.worker.clone().unwrap_or_else(|| self.client_name());
        let inbox = inbox_type(&worker)?;
        let (location, by_default) = globals.location(Spelling::Own)?;
        if by_default && !self.remove {
            point_to_parent(&location);
        }
        if matches!(location, Location::Folder(_)) {
            return Err(Error::invalid(
                "shelbi's folder has no claims",
                "give a database with --db",
            ));
        }
        let unusable = |error| Error::storage(format!("{error:#}"), "no file was changed");
        let base = self.base().map_err(unusable)?;
        // All are worked out before any is written, so that one bad file changes nothing.
        let mut changes = Vec::new();
        for (name, edit) in self.edits(&worker, &inbox, &location, globals).map_err(unusable)? {
            let (folder, rest) = self.moved(name).unwrap_or((base.clone(), name));
            let change =
                Change::of(&folder, rest, self.user, |old| edit.applied_to(old, self.remove));
            changes.push(change.map_err(|error| {
                Error::refused(
                    format!("cannot change {name}: {error:#}"),
                    "mend or move that file; nothing was changed",
                )
            })?);
        }
        for change in changes {
            if !self.dry_run {
                change.write().map_err(|error| {
                    Error::storage(
                        format!("cannot write {}: {error}", change.path.display()),
                        "make it writable, and repeat this",
                    )
                })?;
            }
            let line = json!({"file": change.path.to_string_lossy(), "change": change.kind(), "dry_run": self.dry_run});
            console::print(format!("{line}\n").as_bytes())?;
        }
        if !self.remove {
            self.advise(&location);
        }
        Ok(())
    }

    fn base(&self) -> anyhow::Result<PathBuf> {
        let folder = if self.user {
            std::env::home_dir().context("there is no home folder")?
        } else {
            ".".into()
        };
        folder.canonicalize().with_context(|| format!("cannot use {}", folder.display()))
    }

    /// Where a file of the home folder is, if the user has told the client to keep it elsewhere.
    fn moved<'a>(&self, name: &'a str) -> Option<(PathBuf, &'a str)> {
        let (folder, rest) = match name.split_once('/') {
            Some((".codex", rest)) => (variable("CODEX_HOME")?, rest),
            Some((".claude", rest)) => (variable("CLAUDE_CONFIG_DIR")?, rest),
            None => (variable("CLAUDE_CONFIG_DIR")?, name),
            _ => return None,
        };
        self.user.then_some((std::path::absolute(folder).ok()?, rest))
    }

    fn client_name(&self) -> String {
        self.client.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// The files of this client, with what evq adds to each.
    fn edits(
        &self,
        worker: &str,
        inbox: &str,
        location: &Location,
        globals: &Globals,
    ) -> anyhow::Result<[(&'static str, Edit); 3]> {
        let program = std::env::current_exe().context("cannot find evq's own path")?;
        let program = program.to_str().context("evq's own path is not UTF-8")?.to_owned();
        anyhow::ensure!(
            location.file().is_none_or(|file| file.to_str().is_some()),
            "the queue's path is not UTF-8"
        );
        let types =
            if self.types.is_empty() { vec![DEFAULT_TASKS.into()] } else { self.types.clone() };
        let queue =
            [flags("--db", [&location.to_string()]), flags("--project", &globals.project())]
                .concat();
        let name = flags("--worker", [&worker.to_owned()]);
        let claimant = [name.clone(), flags("--group", &self.group)].concat();
        let tasks = flags("--type", &types);
        let agent = [&queue[..], &claimant, &tasks].concat();

        let skill = Edit::Skill(
            SKILL
                .replace("{evq}", &quoted(&[&[program.clone()][..], &queue].concat()))
                .replace("{worker}", &quoted(&name))
                .replace("{claimant}", &quoted(&claimant))
                .replace("{tasks}", &quoted(&tasks))
                .replace("{inbox}", &quoted(&flags("--type", [&inbox.to_owned()]))),
        );
        let mut hook = vec![program.clone(), "hook".into()];
        match self.wake {
            true => hook.extend(["claude-wake".into(), "--wait".into(), WAKE_SECONDS.to_string()]),
            false => hook.push(self.client_name()),
        }
        let hook = HookEntry {
            command: quoted(&[&hook[..], &agent, &[HOOK_MARK.into()]].concat()),
            seconds: HOOK_SECONDS + if self.wake { WAKE_SECONDS } else { 0 },
            wakes: self.wake,
        };
        let arguments = [&["mcp".into()][..], &agent].concat();
        Ok(match self.client {
            Client::Claude => [
                (".claude/skills/evq/SKILL.md", skill),
                (".claude/settings.json", Edit::Hook(hook)),
                (
                    if self.user { ".claude.json" } else { ".mcp.json" },
                    Edit::Server(program, arguments),
                ),
            ],
            Client::Codex => [
                (".agents/skills/evq/SKILL.md", skill),
                (".codex/hooks.json", Edit::Hook(hook)),
                (".codex/config.toml", Edit::CodexServer(program, arguments)),
            ],
            Client::Cursor => [
                (".cursor/skills/evq/SKILL.md", skill),
                (".cursor/hooks.json", Edit::CursorHook(hook)),
                (".cursor/mcp.json", Edit::Server(program, arguments)),
            ],
        })
    }

    fn advise(&self, location: &Location) {
        tell(&format!(
            "the queue is {location}; start the client anew, and approve evq if it asks"
        ));
        if location.file().is_none() {
            tell("no password was written: keep it in ~/.pgpass");
        }
        if let Some(folder) = location.file().and_then(|file| file.parent()) {
            if !folder.exists() {
                tell(&format!("warning: the queue's folder {} does not exist", folder.display()));
            }
            if self.client == Client::Codex {
                tell(&format!(
                    "Codex must trust this project, and its sandbox must be able to write to {}",
                    folder.display()
                ));
            }
        }
    }
}
