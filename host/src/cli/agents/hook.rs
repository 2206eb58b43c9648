//! `evq hook`: tells an agent that work waits.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Agent, AgentFlags};
use crate::cli::app::App;
use crate::cli::console::{self, tell};
use crate::cli::source::Globals;
use crate::driver::{TaskIo, now_us};
use crate::error::{Error, Result};
use crate::request::ClaimNext;
use crate::request::values::duration;
use crate::wit::{Output, Report, Sleep};
use crate::{Queue, lines};

/// A hook sees this far into the tasks that wait, and as far into the messages.
const LOOKED_AT: u32 = 100;
const IDS_NAMED: usize = 5;
/// No commit announces that a lease has lapsed or a timer is due, so a wait also looks this often.
const LOOK_EVERY_US: u64 = 1_000_000;
/// An agent's turn waits for its hook.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
/// With this status a hook in Claude Code's background wakes the agent.
const WAKE_STATUS: u8 = 2;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One sentence
    Text,
    /// For a Stop hook of Claude Code
    Claude,
    /// For such a hook with asyncRewake: the sentence on stderr, and exit status 2
    ClaudeWake,
    /// For a Stop hook of Codex
    Codex,
    /// For a stop hook of Cursor
    Cursor,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  evq hook claude --worker coder
  evq hook --worker coder --wait 10m

Tasks are the events of type task.* unless --type says otherwise. It prints nothing if nothing is
new, claims nothing, and ends with status 0 even after an error.")]
pub struct Hook {
    /// How to say it
    #[arg(default_value = "text")]
    format: Format,
    /// If nothing is new, wait this long for it
    #[arg(long, alias = "timeout", value_name = "DURATION", value_parser = duration)]
    wait: Option<u64>,
    /// It does nothing here. By this flag `evq setup` tells its own hook from one of the user's
    #[arg(long = "from-setup", hide = true)]
    _from_setup: bool,
    #[command(flatten)]
    agent: AgentFlags,
}

impl Hook {
    pub fn run(self, globals: &Globals) -> ExitCode {
        let format = self.format;
        match (self.wait_and_ring(globals), format) {
            (Ok(true), Format::ClaudeWake) => return ExitCode::from(WAKE_STATUS),
            (Ok(_), _) => {}
            (Err(error), _) => tell(&error.to_string()),
        }
        ExitCode::SUCCESS
    }

    /// Returns whether it rang.
    fn wait_and_ring(self, globals: &Globals) -> Result<bool> {
        let agent = self.agent.agent(globals)?;
        let mut app = App::new(globals)?;
        if self.wait.is_none() && app.location.file().is_some_and(|file| !file.exists()) {
            return Ok(false);
        }
        let options =
            globals.options()?.lock_timeout(globals.lock_timeout().unwrap_or(LOCK_TIMEOUT));
        app.queue = Queue::at(app.location.clone(), options)?;
        app.console.heed_reader();
        app.console.check_ready()?;
        let memory = open_memory(&app, &agent)?;
        let deadline_us = now_us().saturating_add(self.wait.unwrap_or(0).saturating_mul(1000));
        loop {
            // Two hooks of one agent take turns, so that only one of them rings.
            memory.lock().map_err(cannot_remember)?;
            let rang = look(&mut app, &agent, &memory, self.format)?;
            memory.unlock().map_err(cannot_remember)?;
            if rang || now_us() >= deadline_us {
                return Ok(rang);
            }
            let sleep =
                Sleep { until_us: deadline_us.min(now_us() + LOOK_EVERY_US), on_commit: true };
            let mut news = Vec::new();
            app.queue.sleep(sleep, &mut app.console, &mut news);
            if news.contains(&Report::ReaderLeft) {
                return Ok(false);
            }
        }
    }
}

fn cannot_remember(cause: impl std::fmt::Display) -> Error {
    Error::storage(
        format!("the hook cannot note what it has rung for: {cause}"),
        "set XDG_CACHE_HOME to a folder that it may write to",
    )
}

/// The file that holds the lines of this agent's last look at this queue.
fn open_memory(app: &App, agent: &Agent) -> Result<File> {
    let folder =
        crate::cache_folder::of("hooks").ok_or_else(|| cannot_remember("HOME is not set"))?;
    let seeker = &agent.tasks.seeker;
    let owner = (app.location.to_string(), &seeker.worker, &seeker.group, &seeker.filter);
    let path = folder.join(format!("{:x}", Sha256::digest(format!("{owner:?}"))));
    fs::create_dir_all(&folder).map_err(cannot_remember)?;
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(cannot_remember)
}

/// Rings if an attempt can begin that could not at the last look, and returns whether it did.
fn look(app: &mut App, agent: &Agent, mut memory: &File, format: Format) -> Result<bool> {
    let mut before = String::new();
    memory.rewind().and_then(|()| memory.read_to_string(&mut before)).map_err(cannot_remember)?;
    let known = BTreeSet::from_iter(before.lines());
    let tasks = peek(app, &agent.tasks)?;
    let messages = peek(app, &agent.inbox)?;
    let now = format!("{tasks}{messages}");
    let is_news = now.lines().any(|line| !known.contains(line));
    if is_news {
        let parts = [described("task", &tasks)?, described("message", &messages)?];
        ring(format, &Vec::from_iter(parts.into_iter().flatten()).join(" and "))?;
    }
    if now != before {
        let emptied = memory.set_len(0).and_then(|()| memory.rewind());
        emptied.and_then(|()| memory.write_all(now.as_bytes())).map_err(cannot_remember)?;
    }
    Ok(is_news)
}

fn peek(app: &mut App, search: &ClaimNext) -> Result<String> {
    let request = ClaimNext { peek: true, count: Some(LOOKED_AT), ..search.clone() };
    let lines = app.queue.start(Output::Json, request)?.next_lines(&mut app.console)?;
    Ok(String::from_utf8_lossy(&lines.unwrap_or_default()).into())
}

/// Such as `2 tasks (4, 7)`. It holds no text of anyone else's, as the agent reads it as a prompt.
fn described(noun: &str, peeked: &str) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Peeked {
        event_id: u64,
    }
    let named = peeked
        .lines()
        .take(IDS_NAMED)
        .map(|line| Ok(lines::parse::<Peeked>(line)?.event_id.to_string()));
    let ids = named.collect::<Result<Vec<_>>>()?.join(", ");
    Ok(match peeked.lines().count() {
        0 => None,
        1 => Some(format!("1 {noun} (event {ids})")),
        count @ ..=IDS_NAMED => Some(format!("{count} {noun}s (events {ids})")),
        count if count < LOOKED_AT as usize => Some(format!("{count} {noun}s (events {ids}, ...)")),
        count => Some(format!("{count} or more {noun}s (events {ids}, ...)")),
    })
}

fn ring(format: Format, waiting: &str) -> Result<()> {
    let sentence = format!(
        "evq has {waiting} for you. Use the evq skill or tools to claim until nothing is left."
    );
    let line = match format {
        Format::Text => sentence,
        Format::Claude | Format::Codex => {
            json!({"decision": "block", "reason": sentence}).to_string()
        }
        Format::Cursor => json!({"followup_message": sentence}).to_string(),
        Format::ClaudeWake => {
            console::write_stderr(&format!("{sentence}\n"));
            return Ok(());
        }
    };
    // Unlike other output, this must fail if its reader has left, or the ring would be lost.
    writeln!(std::io::stdout(), "{line}").map_err(|error| {
        Error::storage(format!("the hook could not ring: {error}"), "it rings at its next run")
    })
}
