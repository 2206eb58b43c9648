//! Help, and errors in the command line itself.

use std::process::ExitCode;

use clap::error::ErrorKind;

use super::commands::ledger;
use super::console::write_stderr;
use super::table::escape;
use crate::error::Error;
use crate::wit::ledger::UsageFault;

pub fn report(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        // A reader that left does not want the rest of the help.
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let words: Vec<_> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let text = words.iter().fold(error.render().to_string(), |text, word| hide_url(&text, word));
    write_stderr(&text.lines().map(|line| format!("{}\n", escape(line))).collect::<String>());

    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    if has("events") && has("--json") && !has("tail") {
        let fault = match error.kind() {
            ErrorKind::UnknownArgument => Some(UsageFault::UnknownFlag),
            ErrorKind::MissingRequiredArgument => Some(UsageFault::MissingRequired),
            _ => None,
        };
        let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
        ledger::print_failure(
            &ledger::stamp(),
            &Error::invalid(message, "see `evq events --help`"),
            fault,
        );
    }
    ExitCode::FAILURE
}

/// A URL in the wrong place is quoted back, and may hold a password.
fn hide_url(text: &str, word: &str) -> String {
    match word.split_once("://") {
        Some((_, rest)) if !rest.is_empty() => text.replace(&format!("://{rest}"), "://..."),
        _ => text.into(),
    }
}
