//! Pushing, listing and watching, and workers' cursors.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::Args;

use crate::cli::app::App;
use crate::cli::flags::{FilterFlags, StopFlags, duration, number, start};
use crate::cli::input::{Input, payload_file};
use crate::cli::source::{Globals, Spelling, text_variable};
use crate::cli::table::{EventTable, raw_lines};
use crate::error::{Error, Result};
use crate::store::Location;
use crate::wit::{Start, Value, log};

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  evq push --worker planner --type task.created --payload '{\"title\":\"Ship it\"}'
  evq push --worker coder --type task.done --key done:42
  evq push --stdin < events.ndjson"
)]
pub struct Push {
    /// Who pushes
    #[arg(long, required_unless_present = "stdin")]
    worker: Option<String>,
    /// Such as task.created
    #[arg(long = "type", value_name = "TYPE", required_unless_present = "stdin")]
    event_type: Option<String>,
    /// Up to 16 MiB [default: {}]
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    payload: Option<OsString>,
    /// Read the payload from a file, or with - from stdin
    #[arg(long, value_name = "PATH", conflicts_with = "payload")]
    payload_file: Option<PathBuf>,
    /// A number that ties events together
    #[arg(long, value_name = "N", value_parser = number)]
    job: Option<u64>,
    /// Append nothing if this key was used in the project before
    #[arg(long)]
    key: Option<String>,
    /// Read objects with type, worker_id, payload, project, job_id and key; flags give defaults
    #[arg(long)]
    stdin: bool,
    /// With --stdin: store all or nothing
    #[arg(long, requires = "stdin")]
    atomic: bool,
}

impl Push {
    pub fn run(self, globals: &Globals) -> Result<()> {
        if self.stdin && self.payload_file.as_ref().is_some_and(|path| path == "-") {
            return Err(Error::invalid(
                "--stdin and --payload-file - both read stdin",
                "give one of them",
            ));
        }
        let from_file = self.payload_file.as_deref().map(payload_file).transpose()?;
        let payload = from_file.or(self.payload.map(OsString::into_vec));
        let Push { event_type, worker, job, key, .. } = self;
        let event =
            log::NewEvent { event_type, worker, payload, project: globals.project(), job, key };
        let mut app = App::new(globals)?;
        if !self.stdin {
            return app.print(|world, cx, settings| {
                world.evq_queue_log().call_push(cx, settings, &[event])
            });
        }
        app.console.input = Some(Input::open(self.atomic)?);
        app.print(|world, cx, settings| {
            world.evq_queue_log().call_load(cx, settings, &event, self.atomic)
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
    /// Only events with greater ids
    #[arg(long, value_name = "ID", value_parser = number, default_value = "0")]
    since: u64,
    /// At most so many; 0 is all [default: 100]
    #[arg(long, value_name = "N", value_parser = number)]
    limit: Option<u64>,
    /// The last so many matches, in place of --limit
    #[arg(long, value_name = "N", value_parser = number)]
    tail: Option<u64>,
    /// If nothing matches yet, wait this long for it
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    wait: Option<u64>,
    /// The same as --from-worker
    #[arg(long)]
    worker: Vec<String>,
    #[command(flatten)]
    filter: FilterFlags,
}

impl List {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        self.filter.from_worker.append(&mut self.worker);
        let (filter, wait_ms) = (self.filter.within(globals.project()), self.wait.unwrap_or(0));
        let request = log::ListRequest {
            filter,
            after: self.since,
            limit: self.limit,
            last: self.tail,
            wait_ms,
        };
        let mut app = App::new(globals)?;
        app.console.heed_reader();
        app.print(|world, cx, settings| world.evq_queue_log().call_list(cx, settings, &request))
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Example:
  evq watch --worker coder --type 'task.*' --omit-worker coder

The cursor moves once a line is written, and a pipe can swallow written lines when its reader dies.
Where that matters, use `evq work`, or `evq take` and `evq ack`."
)]
pub struct Watch {
    /// Names the cursor, and filters nothing
    #[arg(long)]
    worker: String,
    /// Where a new worker begins: beginning, now or an id [env: EVQ_START] [default: beginning]
    #[arg(long, value_name = "WHERE", value_parser = start)]
    start: Option<Start>,
    /// How often to look even though no commit was announced [default: 3]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    poll: Option<u64>,
    #[command(flatten)]
    stop: StopFlags,
    #[command(flatten)]
    filter: FilterFlags,
}

impl Watch {
    pub fn run(self, globals: &Globals) -> Result<()> {
        let start =
            self.start.map(Ok).or_else(|| text_variable("EVQ_START").map(|text| start(&text)));
        let start = start
            .unwrap_or(Ok(Start::Beginning))
            .map_err(|remedy| Error::invalid("EVQ_START is not valid", remedy))?;
        let filter = self.filter.within(globals.project());
        let request =
            log::WatchRequest { worker: self.worker, filter, start, stop: self.stop.rule() };
        let mut app = App::open(globals, Spelling::Own, self.poll)?;
        app.console.follow()?;
        app.print(|world, cx, settings| world.evq_queue_log().call_watch(cx, settings, &request))
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true, after_help = "Example:\n  evq tail --since 10m --follow")]
pub struct Tail {
    /// Start with the last so many events [default: 20]
    #[arg(long, short = 'n', value_name = "N", value_parser = number)]
    lines: Option<u64>,
    /// Start with the events of this much past time, in place of --lines
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<u64>,
    /// Go on showing events as they come
    #[arg(long, short)]
    follow: bool,
    /// Print the lines of `evq list`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

impl Tail {
    pub fn run(self, globals: &Globals, spelling: Spelling) -> Result<()> {
        let filter = self.filter.within(globals.project());
        let request = log::TailRequest {
            filter,
            last: self.lines,
            within_ms: self.since,
            follow: self.follow,
        };
        let mut app = App::open(globals, spelling, None)?;
        if self.follow {
            app.console.follow()?;
        }
        let command = |world: &crate::wit::World, cx: &mut _, settings| {
            world.evq_queue_log().call_tail(cx, settings, &request)
        };
        if self.json {
            return app.print(command);
        }
        let (mut table, text_log) =
            (EventTable::new(), matches!(app.location, Location::Folder(_)));
        app.show(command, |value| match value {
            Value::Events(events) if text_log => raw_lines(&events),
            Value::Events(events) => table.lines(&events),
            _ => String::new(),
        })
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  evq cursor --worker coder")]
pub struct Cursor {
    /// Whose cursor
    #[arg(long)]
    worker: String,
}

impl Cursor {
    pub fn run(self, globals: &Globals) -> Result<()> {
        App::new(globals)?.print(|world, cx, settings| {
            world.evq_queue_log().call_get_cursor(cx, settings, &self.worker)
        })
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  evq set-cursor --worker coder --set 0"
)]
pub struct SetCursor {
    /// Whose cursor
    #[arg(long)]
    worker: String,
    /// The worker next sees the events with greater ids
    #[arg(long, value_name = "ID", value_parser = number)]
    set: u64,
}

impl SetCursor {
    pub fn run(self, globals: &Globals) -> Result<()> {
        App::new(globals)?.print(|world, cx, settings| {
            world.evq_queue_log().call_set_cursor(cx, settings, &self.worker, self.set)
        })
    }
}
