//! Flags and values that several commands take.

use std::path::Path;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::api::millis;
use crate::wit::{self, Start, StopRule};

/// Reads a duration, as milliseconds.
pub fn duration(text: &str) -> Result<u64, &'static str> {
    let time = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.map(millis)
        .ok_or("give seconds (2, 0.5) or a time with units (500ms, 10s, 2m, 4h, 1d, 1h30m)")
}

pub fn number(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "give a whole number that is not negative")
}

pub fn start(text: &str) -> Result<Start, &'static str> {
    match text {
        "beginning" => Ok(Start::Beginning),
        "now" => Ok(Start::Now),
        id => id.parse().map(Start::After).map_err(|_| "give beginning, now or an event's id"),
    }
}

/// Splits `FILE[=CONFIG]`. Either part may hold an `=` of its own.
pub fn file_and_config(text: &str) -> (&str, &str) {
    let mut splits =
        text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..])).chain([(text, "")]);
    splits
        .find(|(file, _)| Path::new(file).is_file())
        .or(text.split_once('='))
        .unwrap_or((text, ""))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OnFilterError {
    Stop,
    Skip,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Filters")]
pub struct FilterFlags {
    /// Only this type, or with 'task.*' all under it; may repeat
    #[arg(long = "type", value_name = "PATTERN")]
    types: Vec<String>,
    /// Leave out this worker's events; may repeat
    #[arg(long, alias = "omit_worker", value_name = "WORKER")]
    omit_worker: Vec<String>,
    /// Only this worker's events; may repeat
    #[arg(long, value_name = "WORKER")]
    pub from_worker: Vec<String>,
    /// Only this job's events
    #[arg(long, value_name = "N", value_parser = number)]
    job: Option<u64>,
    /// Only what this plugin accepts; may repeat
    #[arg(long, value_name = "FILE.wasm[=CONFIG]")]
    filter: Vec<String>,
    /// What to do at an event on which a plugin fails [default: stop]
    #[arg(long, value_name = "WHAT")]
    on_filter_error: Option<OnFilterError>,
}

impl FilterFlags {
    pub fn within(self, project: Option<String>) -> wit::Filter {
        let with_plugins = self.filter.iter().fold(crate::Filter::new(), |filter, text| {
            let (file, config) = file_and_config(text);
            filter.plugin(file, config)
        });
        wit::Filter {
            types: self.types,
            omit_workers: self.omit_worker,
            from_workers: self.from_worker,
            job: self.job,
            project,
            skip_plugin_errors: self.on_filter_error == Some(OnFilterError::Skip),
            ..with_plugins.0
        }
    }
}

#[derive(Args, Default, PartialEq)]
pub struct StopFlags {
    /// End after so many events
    #[arg(long, value_name = "N", value_parser = number)]
    max_events: Option<u64>,
    /// End after this long with no matching event
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    idle_timeout: Option<u64>,
}

impl StopFlags {
    pub fn rule(&self) -> StopRule {
        StopRule { max_events: self.max_events, idle_timeout_ms: self.idle_timeout }
    }
}

#[cfg(test)]
mod tests {
    use super::duration;

    #[test]
    fn durations_are_seconds_or_have_units() {
        let good = [
            ("2", 2000),
            ("0.5", 500),
            ("0", 0),
            ("0.0001", 1),
            ("500ms", 500),
            ("1h30m", 5_400_000),
        ];
        for (text, ms) in good {
            assert_eq!(duration(text), Ok(ms), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e400", "5 parsecs", "s"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
