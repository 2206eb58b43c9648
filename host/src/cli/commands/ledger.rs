//! `evq events`: pages, long poll and a followed stream.

use clap::Args;

use crate::cli::app::App;
use crate::cli::console;
use crate::cli::layout::Width;
use crate::cli::source::{Globals, Spelling};
use crate::cli::table::EventTable;
use crate::driver::now_us;
use crate::engine::{Backend, Instance};
use crate::error::{Error, Result};
use crate::request::values::duration;
use crate::request::{self, ErrorEnvelope, StopRule};
use crate::store::Location;
use crate::wit::Value;
use crate::wit::ledger::{Stamp, UsageFault};

#[derive(Args, Default, PartialEq)]
pub struct Ledger {
    /// Print an envelope, or with --follow JSON lines and control frames
    #[arg(long)]
    json: bool,
    /// If nothing matches yet, wait for it; with a duration, for that long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    wait: Option<Option<u64>>,
    /// How often to look even though no commit was announced [default: 0.5]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    poll_interval: Option<u64>,
    #[command(flatten)]
    request: request::Ledger,
    #[command(flatten)]
    width: Width,
}

/// Prints an error's envelope. If even that fails, the message on stderr remains.
pub fn print_failure(
    stamp: &Stamp,
    error: &Error,
    usage: Option<UsageFault>,
    did_you_mean: Option<&str>,
) {
    let envelope = ErrorEnvelope { stamp, error: &error.0, usage, did_you_mean };
    let line = Instance::new(Backend::None)
        .and_then(|mut instance| instance.call(|world, cx| envelope.line(world, cx, now_us())));
    let _ = line.and_then(|line| console::print(&line));
}

impl Ledger {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        let stamp = request::stamp(now_us());
        self.request.stamp = Some(stamp.clone());
        self.request.filter.project = globals.project();
        // Here as in the other commands, a wait of 0 is none.
        self.request.wait = self.wait.is_some_and(|time| time != Some(0));
        self.request.wait_timeout_ms =
            self.wait.flatten().filter(|&ms| ms > 0).or(self.request.wait_timeout_ms);
        let json = self.json;
        let mut wrote = false;
        let result = self.open(globals).and_then(|mut app| {
            let result = self.read(&mut app);
            wrote = app.console.wrote;
            result
        });
        result.inspect_err(|error| {
            if json && !wrote {
                print_failure(&stamp, error, None, None);
            }
        })
    }

    fn open(&self, globals: &Globals) -> Result<App> {
        let request = &self.request;
        if request.follow && (request.wait || request.limit.is_some()) {
            let remedy = "drop those, and end the stream with --max-events or --idle-timeout";
            return Err(Error::invalid("--follow does not go with --wait or --limit", remedy));
        }
        if !request.follow && request.stop != StopRule::default() {
            return Err(Error::invalid(
                "--max-events and --idle-timeout end a stream",
                "add --follow, or use --limit",
            ));
        }
        if request.wait_timeout_ms == Some(0) {
            return Err(Error::invalid(
                "--wait-timeout must be longer than 0",
                "give a time such as 0.5 or 10s",
            ));
        }
        if request.wait_timeout_ms.is_some() && !request.wait {
            console::tell("warning: --wait-timeout has no effect without --wait");
        }
        let app = App::open(globals, Spelling::Spoolctl, self.poll_interval)?;
        if matches!(&app.location, Location::File(path) if path.is_dir()) {
            return Err(Error::invalid(
                format!("cannot open {}: it is a folder", app.location),
                "name a file; shelbi's folder goes with --root",
            ));
        }
        Ok(app)
    }

    fn read(self, app: &mut App) -> Result<()> {
        if self.request.follow {
            app.console.follow()?;
        }
        app.console.heed_reader();
        if self.json {
            if !self.request.follow {
                app.console.hold();
            }
            return app.print(self.request).and_then(|()| app.console.release());
        }
        let mut table = EventTable::new(&self.width);
        app.show(self.request, |value| {
            Ok(match value {
                Value::Events(events) => table.lines(&events),
                _ if table.rows == 0 => "No events\n".into(),
                _ => String::new(),
            })
        })
    }
}
