//! A queue with the process around it: what each command runs on.

use std::time::Duration;

use super::console::{Console, tell};
use super::source::{DEFAULT_DATABASE, Globals, Spelling};
use crate::Queue;
use crate::driver::TaskIo;
use crate::error::Result;
use crate::request::Request;
use crate::store::Location;
use crate::wit::{Output, Report, Shortfall, Value};

pub struct App {
    pub queue: Queue,
    pub console: Console,
    pub location: Location,
    /// Whether no flag, variable or other tool named the store.
    pub by_default: bool,
}

/// An agent that has changed its folder would otherwise miss the queue, or begin a second one.
pub fn point_to_parent(default: &Location) {
    let Some(missing) = default.file().filter(|file| !file.exists()) else { return };
    let mut in_parents = missing.ancestors().skip(2).map(|folder| folder.join(DEFAULT_DATABASE));
    if let Some(file) = in_parents.find(|file| file.is_file()) {
        tell(&format!(
            "this folder has no queue, but there is {}; to use that, name it with --db or EVQ_DB",
            file.display()
        ));
    }
}

impl App {
    pub fn new(globals: &Globals) -> Result<Self> {
        Self::open(globals, Spelling::Own, None)
    }

    pub fn open(globals: &Globals, spelling: Spelling, poll_ms: Option<u64>) -> Result<Self> {
        let (location, by_default) = globals.location(spelling)?;
        if let Location::Folder(folder) = &location
            && !folder.exists()
        {
            tell(&format!("there is no folder at {location}"));
        }
        if by_default {
            point_to_parent(&location);
        }
        let options = poll_ms
            .map(Duration::from_millis)
            .into_iter()
            .fold(globals.options()?, crate::Options::poll);
        Ok(App {
            queue: Queue::at(location.clone(), options)?,
            console: Console::default(),
            location,
            by_default,
        })
    }

    /// Runs a request, with the component's JSON going to stdout.
    pub fn print(&mut self, request: impl Request) -> Result<()> {
        self.queue.start(Output::Json, request)?.next_value(&mut self.console).map(drop)
    }

    /// Runs a request, with the text that `render` makes of its JSON lines going to stdout.
    pub fn show_lines(
        &mut self,
        request: impl Request,
        mut render: impl FnMut(&str) -> Result<String>,
    ) -> Result<()> {
        let mut run = self.queue.start(Output::Json, request)?;
        while let Some(lines) = run.next_lines(&mut self.console)? {
            let text = render(&String::from_utf8_lossy(&lines))?;
            run.report(self.console.write(text.as_bytes()));
        }
        Ok(())
    }

    /// Runs a request, with the text that `render` makes of each value going to stdout.
    pub fn show(
        &mut self,
        request: impl Request,
        mut render: impl FnMut(Value) -> Result<String>,
    ) -> Result<()> {
        let mut run = self.queue.start(Output::Typed, request)?;
        while let Some(value) = run.next_value(&mut self.console)? {
            let text = render(value)?;
            run.report(match self.console.write(text.as_bytes()) {
                Report::CutShort(cut) => Report::CutShort(Shortfall { count: 0, ..cut }),
                report => report,
            });
        }
        Ok(())
    }
}
