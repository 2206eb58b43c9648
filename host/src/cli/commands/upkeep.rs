//! Setting a queue up, seeing into it, and keeping it small.

use std::ffi::OsString;

use clap::{ArgGroup, Args};

use crate::api::{COUNT_AT_MOST, DEFAULT_LOCK_TIMEOUT};
use crate::cli::app::App;
use crate::cli::input::progress_bar;
use crate::cli::layout::Width;
use crate::cli::signals::{self, Signals};
use crate::cli::source::{Globals, Spelling};
use crate::cli::{console, status, top};
use crate::error::{Error, Result};
use crate::store::{self, Location, copy};
use crate::{lines, request};

#[derive(Args)]
#[command(after_help = "\
Examples:
  evq status
  evq status --check --max-age 15m

Lag is the distance in ids to the end of the log, and \"behind\" means that matching events wait.
A ! marks what is stuck. The table stops counting leases at 1000, and marks such a count with +.
--json is exact.")]
pub struct Status {
    /// Print one JSON line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    request: request::Status,
    #[command(flatten)]
    width: Width,
}

impl Status {
    pub fn run(self, globals: &Globals) -> Result<()> {
        note_ignored_project(globals, "status");
        let mut app = App::new(globals)?;
        if self.json {
            return app.print(self.request);
        }
        let columns = self.width.columns();
        let store = app.location.to_string();
        let request = request::Status { count_at_most: Some(COUNT_AT_MOST), ..self.request };
        app.show_lines(request, |line| Ok(status::render(&store, &lines::parse(line)?, columns)))
    }
}

#[derive(Args)]
#[command(after_help = "\
Example:
  evq top

Tab and the arrows choose an event. Enter shows it, r retries it, c cancels it, and q quits.")]
pub struct Top {}

impl Top {
    pub fn run(self, globals: &Globals) -> Result<()> {
        note_ignored_project(globals, "top");
        top::run(App::new(globals)?)
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true, group = ArgGroup::new("what").required(true), after_help = "\
Example:
  evq prune --older-than 30d --dry-run

It deletes from the start of the log, for all projects, and stops before what a worker, feed or
group has not finished.")]
pub struct Prune {
    #[command(flatten)]
    request: request::Prune,
}

/// Someone who names a project does not expect to lose, or get, the events of the others.
pub fn for_all_projects(globals: &Globals, command: &str) -> Result<()> {
    if globals.project.is_some() {
        let message = format!("{command} works on the whole log, not on one project");
        return Err(Error::invalid(message, "leave out -p"));
    }
    note_ignored_project(globals, command);
    Ok(())
}

fn note_ignored_project(globals: &Globals, command: &str) {
    let source = if globals.project.is_some() { "-p" } else { "EVQ_PROJECT" };
    if globals.project().is_some() {
        console::tell(&format!("{command} works on all projects; {source} does not narrow it"));
    }
}

impl Prune {
    pub fn run(self, globals: &Globals) -> Result<()> {
        for_all_projects(globals, "prune")?;
        App::new(globals)?.print(self.request)
    }
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  evq forget --worker old-coder
  evq forget -p shop --consumer me
  evq forget --group reviewers --type 'old.*'
With filters, only the group's position for exactly those goes; --type '*' stands for none.
Without, a named group also forgets what it has done, and would run those events again.")]
pub struct Forget {
    #[command(flatten)]
    request: request::Forget,
}

impl Forget {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        let request::Forget { worker, consumer, group, filter } = &mut self.request;
        let filtered = !filter.is_empty();
        let names_feed = globals.project.is_some() || consumer.is_some();
        filter.project = match (worker, group, names_feed) {
            (Some(_), None, false) | (None, Some(_), false) if !filtered => None,
            (None, Some(_), _) if filtered && consumer.is_none() => globals.project(),
            (None, None, true) if !filtered => globals.project(),
            _ => {
                let remedy = "give --worker W, or --group G with or without filters, or -p P with or without --consumer C";
                return Err(Error::invalid("forget drops exactly one consumer", remedy));
            }
        };
        App::new(globals)?.print(self.request)
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  evq copy --to backup.db\n  evq copy --to postgres://evq@db.example.com/evq"
)]
pub struct Copy {
    /// A new or empty store
    #[arg(long, value_name = "PATH|URL")]
    to: OsString,
}

impl Copy {
    pub fn run(self, globals: &Globals) -> Result<()> {
        for_all_projects(globals, "copy")?;
        let (from, to) = (globals.location(Spelling::Own)?.0, Location::database(&self.to)?);
        // Caught, so that an interrupted copy clears its partial file away.
        let (_signals, bar) = (Signals::catch()?, progress_bar(0, "id {pos}/{len}"));
        let patience = globals.lock_timeout().unwrap_or(DEFAULT_LOCK_TIMEOUT);
        let copied = copy::copy(&from, &to, patience, &mut |position, end| {
            bar.set_length(end);
            bar.set_position(position);
            if signals::came() {
                Err(Error::storage("the copy was interrupted", "nothing was kept; run it again"))
            } else {
                Ok(())
            }
        })?;
        drop(bar);
        copied.notes.iter().for_each(|note| console::tell(note));
        let to = serde_json::Value::from(to.to_string());
        console::print(
            format!("{{\"copied\":{},\"through\":{},\"to\":{to}}}\n", copied.events, copied.end)
                .as_bytes(),
        )
    }
}

#[derive(Args)]
#[command(after_help = "\
Example:
  evq init --db app.db

The application can then push in its own transactions, with an INSERT on SQLite or the function
evq.push on PostgreSQL. A queue in a file of its own needs no init: the first write makes it.")]
pub struct Init {}

impl Init {
    pub fn run(self, globals: &Globals) -> Result<()> {
        let (location, _) = globals.location(Spelling::Own)?;
        location.warning().inspect(|warning| console::tell(&format!("warning: {warning}")));
        let added = store::init(&location, globals.lock_timeout().unwrap_or(DEFAULT_LOCK_TIMEOUT))?;
        console::print(format!("{{\"added\":{added}}}\n").as_bytes())
    }
}
