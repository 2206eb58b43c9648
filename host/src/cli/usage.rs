//! Help, and errors in the command line itself.

use std::process::ExitCode;

use clap::CommandFactory;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::args::Cli;
use super::commands::ledger;
use super::console::write_stderr;
use super::table::escape;
use super::{guesses, help};
use crate::driver::now_us;
use crate::error::Error;
use crate::request::stamp;
use crate::wit::ledger::UsageFault;

pub fn report(mut error: clap::Error) -> ExitCode {
    if matches!(
        error.kind(),
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    ) {
        error = help::commands().try_get_matches().err().unwrap_or(error);
    }
    if !error.use_stderr() {
        // A reader that left does not want the rest of the help.
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let command = command_name();
    advise(&mut error, &command);
    let words: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let text = words.iter().fold(error.render().to_string(), |text, word| hide_url(&text, word));
    write_stderr(&text.lines().map(|line| format!("{}\n", escape(line))).collect::<String>());

    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    if has("events") && has("--json") && !has("tail") {
        let context = |kind| match error.get(kind) {
            Some(ContextValue::String(text)) => Some(text.as_str()),
            _ => None,
        };
        // clap reads `-inf` and `-nan` as short flags, though they were meant as values.
        let odd_number =
            |word: &&String| word.parse::<f64>().is_ok_and(|number| !number.is_finite());
        let odd_value = words.iter().filter(odd_number).find(|word| {
            context(ContextKind::InvalidArg).is_some_and(|flag| word.starts_with(flag))
        });
        let fault = match error.kind() {
            ErrorKind::UnknownArgument if odd_value.is_none() => Some(UsageFault::UnknownFlag),
            ErrorKind::MissingRequiredArgument => Some(UsageFault::MissingRequired),
            _ => None,
        };
        let message = match odd_value {
            Some(value) => format!("{value} is not a valid number"),
            None => text.lines().next().unwrap_or_default().trim_start_matches("error: ").into(),
        };
        let error = Error::invalid(message, "see `evq events --help`");
        ledger::print_failure(&stamp(now_us()), &error, fault, context(ContextKind::SuggestedArg));
    }
    // Not even a wrong flag may fail an agent's turn.
    if command == "hook" { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The innermost command of a command line that has an error.
fn command_name() -> String {
    let matches = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    let nested = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    nested.last().map(|(name, _)| name.into()).unwrap_or_default()
}

/// Puts the advice for a likely guess in the place of clap's own.
fn advise(error: &mut clap::Error, command: &str) {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
        && let Some(advice) = guesses::advice(command, flag)
    {
        error.remove(ContextKind::SuggestedArg);
        error.remove(ContextKind::Usage);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    }
}

/// A URL in the wrong place is quoted back, and may hold a password.
fn hide_url(text: &str, word: &str) -> String {
    match word.split_once("://") {
        Some((_, rest)) if !rest.is_empty() => text.replace(&format!("://{rest}"), "://..."),
        _ => text.into(),
    }
}
