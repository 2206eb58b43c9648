//! Pushing, listing and watching, and workers' cursors.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::cli::app::App;
use crate::cli::input::{Input, json_file};
use crate::cli::layout::Width;
use crate::cli::source::{Globals, Spelling, text_variable};
use crate::cli::table::{EventTable, raw_lines};
use crate::cli::{console, enclosing_run};
use crate::error::{Error, Result};
use crate::request::values::{duration, start};
use crate::store::Location;
use crate::wit::Value;
use crate::{lines, request};

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  evq push --worker planner --type task.created --payload '{\"title\":\"Ship it\"}'
  evq push --worker coder --type task.done --key done:42
  evq push --worker planner --type merge --lane main --priority 5
  evq push --worker me --type reminder --delay 10m
  evq push --worker me --type report --cron '0 9 * * 1-5' --key daily-report
  evq push --worker me --type question --budget 20 --wait 10m
  evq push --stdin < events.ndjson
  evq push --stdin --whole --type-from kind --worker importer < any.ndjson"
)]
pub struct Push {
    #[command(flatten)]
    request: request::Load,
    /// Read the payload from a file, or with - from stdin
    #[arg(long, value_name = "PATH", conflicts_with = "payload")]
    payload_file: Option<PathBuf>,
    /// Read objects with type, worker_id, payload, project, job_id, key and evq; flags give defaults
    #[arg(long)]
    stdin: bool,
    /// Then wait up to this long for its outcome, as `evq wait` does
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "stdin")]
    wait: Option<u64>,
    /// Record no cause, even in a handler
    #[arg(long, conflicts_with = "cause", help_heading = "What led to it")]
    no_cause: bool,
}

impl Push {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        if self.stdin && self.payload_file.as_ref().is_some_and(|path| path == "-") {
            return Err(Error::invalid(
                "--stdin and --payload-file - both read stdin",
                "give one of them",
            ));
        }
        let event = &mut self.request.defaults;
        event.project = globals.project();
        event.worker = match event.worker.take() {
            given if self.stdin => given.or_else(enclosing_run::default_worker),
            given => Some(enclosing_run::required_worker(given)?),
        };
        if let Some(path) = &self.payload_file {
            event.payload = Some(OsString::from_vec(json_file(path, "--payload-file")?));
        }
        let mut app = App::new(globals)?;
        let options = &mut event.options;
        if options.cause.is_some() && (options.every_ms.is_some() || options.cron.is_some()) {
            console::tell("warning: --cause has no effect on a timer that repeats");
        }
        if options.cause.is_none() && !self.no_cause {
            options.cause = enclosing_run::own_event(&app.location);
        }
        let mut pushed = None;
        if self.stdin {
            app.console.input = Some(Input::open(self.request.atomic)?);
            app.print(self.request)?;
        } else {
            app.show_lines(request::Push { events: vec![self.request.defaults] }, |line| {
                pushed = Some(lines::parse::<lines::Pushed>(line)?);
                Ok(line.into())
            })?;
        }
        if globals.project().is_none()
            && let Some(project) = enclosing_run::own_project(&app.location)
        {
            let what = if self.stdin { "any event that named no project" } else { "the event" };
            console::tell(&format!(
                "{what} went to the project default, while this handler's event is in {project}; \
                 give -p {project} to push there, or -p default if that is meant"
            ));
        }
        let Some((timeout_ms, lines::Pushed { id, timer })) = self.wait.zip(pushed) else {
            return Ok(());
        };
        app.print(request::Wait {
            events: id.into_iter().collect(),
            timers: timer.into_iter().filter(|_| id.is_none()).collect(),
            timeout_ms: Some(timeout_ms),
            ..Default::default()
        })
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  evq list --type 'task.*' --tail 5
  evq list --since 42 --job 42 --wait 30s --limit 1"
)]
pub struct List {
    /// The same as --from-worker
    #[arg(long)]
    worker: Vec<String>,
    /// It prints JSON lines anyway
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    request: request::List,
}

impl List {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        self.request.filter.from_workers.append(&mut self.worker);
        self.request.filter.project = globals.project();
        let mut app = App::new(globals)?;
        app.console.heed_reader();
        app.print(self.request)
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    mut_arg("idle_timeout_ms", |flag| flag.visible_alias("wait")),
    after_help = "\
Example:
  evq watch --worker coder --type 'task.*' --omit-worker coder

The cursor moves once a line is written, and a pipe can swallow written lines when its reader dies.
Where that matters, use `evq work`, or `evq take` and `evq ack`."
)]
pub struct Watch {
    /// How often to look even though no commit was announced [default: 3]
    #[arg(long, value_name = "DURATION", value_parser = duration, display_order = 10)]
    poll: Option<u64>,
    #[command(flatten)]
    request: request::Watch,
}

impl Watch {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        if self.request.start.is_none() {
            let start = text_variable("EVQ_START").map(|text| start(&text)).transpose();
            self.request.start =
                start.map_err(|remedy| Error::invalid("EVQ_START is not valid", remedy))?;
        }
        self.request.filter.project = globals.project();
        let mut app = App::open(globals, Spelling::Own, self.poll)?;
        app.console.follow()?;
        app.print(self.request)
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true, after_help = "Example:\n  evq tail --since 10m --follow")]
pub struct Tail {
    /// Print the lines of `evq list`
    #[arg(long, display_order = 10)]
    json: bool,
    /// How to print the lines of shelbi's log [default: raw]
    #[arg(long, conflicts_with = "json", display_order = 11)]
    format: Option<Format>,
    #[command(flatten)]
    request: request::Tail,
    #[command(flatten)]
    width: Width,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Raw,
    Envelope,
}

impl Tail {
    pub fn run(mut self, globals: &Globals, spelling: Spelling) -> Result<()> {
        let mut app = App::open(globals, spelling, None)?;
        let text_log = matches!(app.location, Location::Folder(_));
        let inherited = text_variable("SHELBI_PROJECT").filter(|_| text_log);
        self.request.filter.project = globals.project().or(inherited);
        self.request.envelopes = self.format == Some(Format::Envelope);
        if self.request.follow {
            app.console.follow()?;
        }
        if self.json || self.request.envelopes {
            return app.print(self.request);
        }
        let mut table = EventTable::new(&self.width);
        app.show(self.request, |value| {
            Ok(match value {
                Value::Events(events) if text_log => raw_lines(&events),
                Value::Events(events) => table.lines(&events),
                _ => String::new(),
            })
        })
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  evq cursor --worker coder")]
pub struct Cursor {
    #[command(flatten)]
    request: request::GetCursor,
}

impl Cursor {
    pub fn run(self, globals: &Globals) -> Result<()> {
        App::new(globals)?.print(self.request)
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  evq set-cursor --worker coder --set 0"
)]
pub struct SetCursor {
    #[command(flatten)]
    request: request::SetCursor,
}

impl SetCursor {
    pub fn run(self, globals: &Globals) -> Result<()> {
        App::new(globals)?.print(self.request)
    }
}
