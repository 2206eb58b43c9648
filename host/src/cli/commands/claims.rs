//! Making claims, listing them, and the worker pool.

use std::ffi::OsString;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};

use super::timers::due_in;
use crate::cli::app::App;
use crate::cli::console::tell;
use crate::cli::enclosing_run::{handler_variables, required_worker};
use crate::cli::handlers::{Handlers, Wanted};
use crate::cli::layout::{Column, Table, Width};
use crate::cli::source::Globals;
use crate::cli::table::escape;
use crate::error::Result;
use crate::request;
use crate::request::values::number;
use crate::store::state_name;
use crate::wit::requests::ResultFormat;
use crate::wit::{self, Value};

#[derive(Args)]
#[command(allow_negative_numbers = true, group = ArgGroup::new("which").required(true), after_help = "\
Examples:
  evq claim --worker coder --event 42
  evq claim --worker coder --next --type 'task.*' --wait 30s
  evq claim --worker coder --next --count 100 | ./handle.sh | evq done --stdin

A claim with no lease never lapses, and counts as done.")]
pub struct Claim {
    /// Claim this event
    #[arg(long, value_name = "ID", value_parser = number, group = "which")]
    event: Option<u64>,
    /// Lease the first free event that matches: by priority, and then the oldest
    #[arg(long, group = "which")]
    next: bool,
    #[command(flatten)]
    request: request::ClaimNext,
}

impl Claim {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        let seeker = &mut self.request.seeker;
        seeker.worker = Some(required_worker(seeker.worker.take())?);
        let mut app = App::new(globals)?;
        if let Some(event) = self.event {
            return app.print(self.request.of_event(event)?);
        }
        seeker.filter.project = globals.project();
        app.console.heed_reader();
        app.print(self.request)
    }
}

#[derive(Args)]
#[command(allow_negative_numbers = true, after_help = "Example:\n  evq check-claim --event 42")]
pub struct CheckClaim {
    #[command(flatten)]
    request: request::CheckClaim,
}

impl CheckClaim {
    pub fn run(self, globals: &Globals) -> Result<()> {
        App::new(globals)?.print(self.request)
    }
}

#[derive(Args)]
#[command(after_help = "Examples:\n  evq claims --state dead --table\n  evq claims --event 42")]
pub struct Claims {
    #[command(flatten)]
    request: request::ListClaims,
    /// Print a table for people
    #[arg(long)]
    table: bool,
    #[command(flatten)]
    width: Width,
}

impl Claims {
    const HEADER: [&str; 7] = ["EVENT", "GROUP", "STATE", "WORKER", "TRY", "DUE", "ERROR"];
    const KINDS: [Column; 7] = {
        use Column::{Number, Text, Whole};
        [Number, Text, Whole, Text, Number, Whole, Text]
    };

    pub fn run(self, globals: &Globals) -> Result<()> {
        super::upkeep::for_all_projects(globals, "claims")?;
        let mut app = App::new(globals)?;
        if !self.table {
            return app.print(self.request);
        }
        let mut table = Table::new(&Self::KINDS, self.width.columns());
        let mut header = Some(Self::HEADER.map(String::from));
        app.show(self.request, |value| {
            let Value::Claims(claims) = value else { return Ok(String::new()) };
            let rows: Vec<_> =
                header.take().into_iter().chain(claims.into_iter().map(cells)).collect();
            Ok(table.text(&rows))
        })?;
        if header.is_some() {
            tell("there are no such claims");
        }
        Ok(())
    }
}

fn cells(claim: wit::Claim) -> [String; 7] {
    let due = claim.due_at_ms.map_or("-".into(), |ms| due_in(ms / 1000));
    let state = state_name(claim.state);
    let claim = crate::Claim::from_wit(claim);
    [
        claim.event.to_string(),
        claim.group,
        if claim.cancelled { "cancelled" } else { state }.into(),
        claim.worker,
        claim.attempt.to_string(),
        due,
        claim.error.unwrap_or_default(),
    ]
    .map(|cell| escape(&cell).into())
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    mut_arg("idle_timeout_ms", |flag| flag.visible_alias("wait")),
    after_help = "\
Example:
  evq work --worker coder --type 'task.*' --jobs 4 -- ./handle.sh

The command gets the event on stdin. Its environment has EVQ_EVENT_ID, EVQ_EVENT_TYPE,
EVQ_EVENT_PROJECT, EVQ_EVENT_GROUP, EVQ_EVENT_DB, EVQ_ATTEMPT, EVQ_TOKEN, EVQ_WORKER and EVQ_DB.
Exit status 0 finishes the event; any other fails it. A verdict given before, as by `evq done`,
stays. An event is finished once, and may be run more than once."
)]
pub struct Work {
    /// The command and its arguments; no shell is involved
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Store the command's stdout as its result, of up to 1 MiB
    #[arg(long, value_name = "FORMAT", value_parser = result_format())]
    result: Option<ResultFormat>,
    /// Keep the last 8 KiB that a failed attempt printed, for `evq show`
    #[arg(long)]
    keep_output: bool,
    #[command(flatten)]
    request: request::Work,
}

fn result_format() -> impl TypedValueParser<Value = ResultFormat> {
    let names = PossibleValuesParser::new(["json", "text"]);
    names.map(|name| if name == "json" { ResultFormat::Json } else { ResultFormat::Text })
}

impl Work {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        let seeker = &mut self.request.seeker;
        let worker = required_worker(seeker.worker.take())?;
        let mut app = App::new(globals)?;
        let variables = handler_variables(&app.location, &worker);
        seeker.worker = Some(worker);
        seeker.filter.project = globals.project();
        let wanted = Wanted { result: self.result, output: self.keep_output };
        app.console.handlers =
            Some(Handlers::new(&self.command[0], &self.command[1..], variables, wanted));
        app.console.follow()?;
        app.print(self.request)
    }
}
