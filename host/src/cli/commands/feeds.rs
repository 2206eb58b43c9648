//! Acknowledged feeds.

use clap::{ArgGroup, Args};

use crate::cli::app::App;
use crate::cli::source::{Globals, Spelling};
use crate::cli::{console, shelbi};
use crate::error::Result;
use crate::request;
use crate::store::Location;

fn hint_at_root(app: &App) {
    if app.by_default && matches!(&app.location, Location::File(path) if !path.exists()) {
        console::tell(
            "there is no database at the default path; name one with --db, or shelbi's folder with --root",
        );
    }
}

fn open(globals: &Globals, spelling: Spelling) -> Result<App> {
    let mut app = App::open(globals, spelling, None)?;
    hint_at_root(&app);
    app.console.heed_reader();
    Ok(app)
}

fn project(globals: &Globals, app: &App) -> Result<Option<String>> {
    match (globals.project(), &app.location) {
        (None, Location::Folder(root)) => shelbi::current_project(root).map(Some),
        (project, _) => Ok(project),
    }
}

/// The words of a command that reaches this store from any folder.
fn ack_command(app: &App) -> Vec<String> {
    let program = std::env::current_exe().map_or("evq".into(), |path| path.display().to_string());
    let flag = if matches!(app.location, Location::Folder(_)) { "--root" } else { "--db" };
    vec![program, flag.into(), app.location.to_string()]
}

#[derive(Args)]
#[command(
    group = ArgGroup::new("mode").required(true).multiple(true),
    allow_negative_numbers = true,
    after_help = "\
Examples:
  evq next --follow -p shop
  evq next --timeout 30s --cursor 42 -p shop"
)]
pub struct Next {
    #[command(flatten)]
    request: request::ReadFeed,
}

impl Next {
    /// shelbi takes the flags of both modes together, so these are no errors.
    fn warn_of_unused_flags(&self) {
        let request = &self.request;
        let flags = [
            ("--timeout", request.timeout_ms.is_some(), false),
            ("--cursor", request.cursor.is_some(), false),
            ("--max-lifetime", request.max_lifetime_ms.is_some(), true),
            ("--visibility-timeout", request.visibility_timeout_ms.is_some(), true),
            ("--heartbeat", request.heartbeat_ms.is_some(), true),
        ];
        let mode = if request.follow { "with" } else { "without" };
        for (flag, given, for_followers) in flags {
            if given && for_followers != request.follow {
                console::tell(&format!("warning: {flag} has no effect {mode} --follow"));
            }
        }
    }

    pub fn run(mut self, globals: &Globals, spelling: Spelling) -> Result<()> {
        self.warn_of_unused_flags();
        let mut app = open(globals, spelling)?;
        self.request.feed.filter.project = project(globals, &app)?;
        if self.request.follow {
            self.request.ack_command = ack_command(&app);
            app.console.follow()?;
        }
        app.print(self.request)
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Example:
  evq take --consumer me --type 'plan.*' --max-batch 1 --wait 50s

Act on the batch, then run the command in its \"ack\" field."
)]
pub struct Take {
    #[command(flatten)]
    request: request::Take,
}

impl Take {
    pub fn run(mut self, globals: &Globals) -> Result<()> {
        let mut app = open(globals, Spelling::Own)?;
        self.request.feed.filter.project = project(globals, &app)?;
        self.request.ack_command = ack_command(&app);
        app.print(self.request)
    }
}

#[derive(Args)]
#[command(after_help = "\
Example:
  evq ack shelbi-event/shop/0-9

Run by hand, this takes events from the feed's owner. To only look, use `evq tail`.")]
pub struct Ack {
    #[command(flatten)]
    request: request::Ack,
}

impl Ack {
    pub fn run(self, globals: &Globals, spelling: Spelling) -> Result<()> {
        let mut app = App::open(globals, spelling, None)?;
        hint_at_root(&app);
        app.print(request::Ack { project: globals.project.clone(), ..self.request })
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Example:
  evq drain -p shop

Run by hand, this takes events from the feed's owner. To only look, use `evq tail`."
)]
pub struct Drain {
    #[command(flatten)]
    request: request::Drain,
}

impl Drain {
    pub fn run(mut self, globals: &Globals, spelling: Spelling) -> Result<()> {
        let mut app = open(globals, spelling)?;
        self.request.feed.filter.project = project(globals, &app)?;
        app.print(self.request)
    }
}
