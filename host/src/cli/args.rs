//! The tree of commands, in both spellings.

use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use super::agents::{hook, mcp, setup};
use super::commands::{
    claims, extracts, feeds, filter, ledger, outcomes, settle, timers, upkeep, workers,
};
use super::source::{Globals, Spelling};
use crate::error::{Error, Result};

const OVERVIEW: &str = "\
Examples:
  evq push --worker planner --type task.created --payload '{\"title\":\"Ship it\"}'
  evq work --worker coder --type 'task.*' -- ./handle.sh
  evq show 1

`evq COMMAND --help` has each command's flags and examples.
A duration is seconds (2, 0.5) or has units (500ms, 10s, 2m, 4h, 1d, 1h30m).
Exit status: 0 done, 1 bad input, 2 refused for safety, 3 storage, 4 busy, 5 conflict,
6 it went wrong, 7 still pending.";

/// An event queue for workers and AI agents: one binary, one SQLite file, no daemon
#[derive(Parser)]
#[command(name = "evq", version, propagate_version = true, args_override_self = true)]
#[command(max_term_width = 100, after_help = OVERVIEW)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

// Deferred, so that a start builds the flags of one command and not of thirty.
#[derive(Subcommand)]
#[command(defer = true)]
#[expect(clippy::large_enum_variant, reason = "a process has only one")]
enum Command {
    #[command(flatten)]
    Worker(WorkerCommand),
    /// Read the log as a ledger: a page, a long poll or a stream
    Events(Events),
    #[command(flatten)]
    Feed(FeedCommand),
    /// Deliver one batch of a feed, which comes again until it is acked
    Take(feeds::Take),
    /// Run a command once for each event, under a lease
    Work(claims::Work),
    /// Extend a lease
    Renew(settle::Renew),
    /// Finish a leased event for good
    Done(settle::Done),
    /// End an attempt as failed: the event comes again after a back-off, or is dead
    Fail(settle::Fail),
    /// Free an event at no cost in attempts
    Release(settle::Release),
    /// Tell what became of an event, and why it is not running
    Show(outcomes::Show),
    /// Wait for the outcome of events, and print their results
    Wait(outcomes::Wait),
    /// See to it that no group runs some events
    Cancel(outcomes::Cancel),
    /// Give dead events all their attempts again
    Retry(outcomes::Retry),
    /// List claims and leases
    Claims(claims::Claims),
    /// List the timers, fire the due ones or remove one
    Timers(timers::Timers),
    /// Show who is behind and what is stuck
    Status(upkeep::Status),
    /// Watch the queue on a live screen
    Top(upkeep::Top),
    /// Delete old events that nobody needs any more
    Prune(upkeep::Prune),
    /// Drop an abandoned worker, feed or group
    Forget(upkeep::Forget),
    /// Copy the whole queue into an empty store: a backup, or a move to PostgreSQL
    Copy(upkeep::Copy),
    /// Add a queue to an application's database
    Init(upkeep::Init),
    /// Connect a coding agent: install a skill, a hook and the MCP server
    Setup(setup::Setup),
    /// Serve an agent by the Model Context Protocol, on stdin and stdout
    Mcp(mcp::Mcp),
    /// Tell an agent that work waits, and consume nothing
    Hook(hook::Hook),
    /// Start or examine a filter plugin
    Filter(filter::Filter),
    /// Write the embedded WebAssembly component, or its WIT
    Component(extracts::Component),
    /// Write completions for a shell
    Completions(extracts::Completions),
    /// Write the manual pages, for those who package evq
    #[command(hide = true)]
    ManualPages(extracts::ManualPages),
    /// shelbi's spelling of drain, next and ack
    #[command(subcommand, hide = true)]
    Orchestrator(Orchestrator),
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  evq events --json --since-id 42 --limit 100
  evq events --json --since-id 42 --wait 10s
  evq events --json --follow --idle-timeout 1m

Its subcommands are busytown's and shelbi's spellings of `evq push` and the rest."
)]
struct Events {
    #[command(subcommand)]
    command: Option<WorkerCommand>,
    #[command(flatten)]
    ledger: ledger::Ledger,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum WorkerCommand {
    /// Append an event, or many from stdin
    Push(workers::Push),
    /// Print events, and keep no state
    List(workers::List),
    /// Print a worker's new events as they come, and move its cursor
    Watch(workers::Watch),
    /// Show the latest events, and consume nothing
    Tail(workers::Tail),
    /// Print how far a worker has read
    Cursor(workers::Cursor),
    /// Move a worker's cursor
    SetCursor(workers::SetCursor),
    /// Claim an event, so that one worker acts on it
    Claim(claims::Claim),
    /// Print who has claimed an event
    CheckClaim(claims::CheckClaim),
}

#[derive(Subcommand)]
#[command(defer = true)]
enum FeedCommand {
    /// Deliver a feed's batches until stopped, or wait for an event after a cursor
    Next(feeds::Next),
    /// Move a feed's cursor past a delivered batch
    Ack(feeds::Ack),
    /// Print a feed's whole backlog, and move its cursor past it
    Drain(feeds::Drain),
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Orchestrator {
    /// The feed commands, by default on shelbi's folder
    #[command(subcommand, after_help = "Example:\n  evq orchestrator events drain -p shop")]
    Events(FeedCommand),
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let globals = &self.globals;
        let result = match self.command {
            Command::Hook(command) => return Ok(command.run(globals)),
            Command::Setup(command) => command.run(globals),
            Command::Mcp(command) => command.run(globals),
            Command::Worker(command) => command.run(globals, Spelling::Own),
            Command::Events(command) => command.run(globals),
            Command::Feed(command) => command.run(globals, Spelling::Own),
            Command::Orchestrator(Orchestrator::Events(command)) => {
                command.run(globals, Spelling::Shelbi)
            }
            Command::Take(command) => command.run(globals),
            Command::Work(command) => command.run(globals),
            Command::Renew(command) => command.run(globals),
            Command::Done(command) => command.run(globals),
            Command::Fail(command) => command.run(globals),
            Command::Release(command) => command.run(globals),
            Command::Show(command) => command.run(globals),
            Command::Wait(command) => command.run(globals),
            Command::Cancel(command) => command.run(globals),
            Command::Retry(command) => command.run(globals),
            Command::Top(command) => command.run(globals),
            Command::Claims(command) => command.run(globals),
            Command::Timers(command) => command.run(globals),
            Command::Status(command) => command.run(globals),
            Command::Prune(command) => command.run(globals),
            Command::Forget(command) => command.run(globals),
            Command::Copy(command) => command.run(globals),
            Command::Init(command) => command.run(globals),
            Command::ManualPages(command) => command.run(Cli::command()),
            Command::Filter(command) => command.run(),
            Command::Component(command) => command.run(),
            Command::Completions(command) => command.run(Cli::command()),
        };
        result.map(|()| ExitCode::SUCCESS)
    }
}

impl Events {
    fn run(self, globals: &Globals) -> Result<()> {
        match self.command {
            None => self.ledger.run(globals),
            Some(command) if self.ledger == ledger::Ledger::default() => {
                command.run(globals, Spelling::Shelbi)
            }
            Some(_) => Err(Error::invalid(
                "a flag stands before its subcommand",
                "put it after the subcommand",
            )),
        }
    }
}

impl WorkerCommand {
    /// Only `tail` comes from shelbi, so only it heeds `spelling`.
    fn run(self, globals: &Globals, spelling: Spelling) -> Result<()> {
        match self {
            WorkerCommand::Push(command) => command.run(globals),
            WorkerCommand::List(command) => command.run(globals),
            WorkerCommand::Watch(command) => command.run(globals),
            WorkerCommand::Tail(command) => command.run(globals, spelling),
            WorkerCommand::Cursor(command) => command.run(globals),
            WorkerCommand::SetCursor(command) => command.run(globals),
            WorkerCommand::Claim(command) => command.run(globals),
            WorkerCommand::CheckClaim(command) => command.run(globals),
        }
    }
}

impl FeedCommand {
    fn run(self, globals: &Globals, spelling: Spelling) -> Result<()> {
        match self {
            FeedCommand::Next(command) => command.run(globals, spelling),
            FeedCommand::Ack(command) => command.run(globals, spelling),
            FeedCommand::Drain(command) => command.run(globals, spelling),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    #[test]
    fn every_command_has_a_summary_and_an_example() {
        fn check(command: &Command) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(command.is_hide_set() || help.contains("  evq "), "{}", command.get_name());
            assert!(command.get_about().is_some(), "{}", command.get_name());
            command
                .get_subcommands()
                .filter(|command| command.get_name() != "help")
                .for_each(check);
        }
        let mut command = super::Cli::command();
        command.build();
        check(&command);
    }
}
