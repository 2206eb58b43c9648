//! The command line.

mod agents;
mod app;
mod args;
mod commands;
mod console;
mod enclosing_run;
mod guesses;
mod handlers;
mod help;
mod input;
mod layout;
mod shelbi;
mod show;
mod signals;
mod source;
mod status;
mod streams;
mod table;
mod top;
mod usage;

use std::process::ExitCode;

use clap::Parser;

/// Runs the `evq` command. Not part of the library's interface.
pub fn run() -> ExitCode {
    if handlers::guard::is_this_process() {
        return handlers::guard::run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    signals::survive_file_size_limit();
    let result = match args::Cli::try_parse() {
        Ok(cli) => cli.run(),
        Err(error) => return usage::report(error),
    };
    result.unwrap_or_else(|error| {
        console::tell(&error.to_string());
        ExitCode::from(error.0.exit_code)
    })
}
