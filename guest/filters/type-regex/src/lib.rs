//! Accepts the events whose whole type matches a regular expression:
//! `--filter 'type_regex.wasm=task\.(created|failed)'`.

use std::sync::OnceLock;

use exports::evq::filter::plugin::{Event, Guest};
use regex_lite::Regex;

wit_bindgen::generate!({ path: "../../../wit/filter", world: "filter" });

static PATTERN: OnceLock<Regex> = OnceLock::new();

struct Plugin;

impl Guest for Plugin {
    fn configure(config: String) -> Result<Vec<String>, String> {
        if config.is_empty() {
            return Err("give a regular expression after =".into());
        }
        // Alone first, so that a stray bracket cannot pair with the ones put around it.
        let pattern = Regex::new(&config).and_then(|_| Regex::new(&format!("^(?:{config})$")));
        let pattern = pattern.map_err(|error| error.to_string())?;
        PATTERN.get_or_init(|| pattern);
        Ok(Vec::new())
    }

    fn accept(event: Event) -> Result<bool, String> {
        Ok(PATTERN.get().ok_or("not configured")?.is_match(&event.event_type))
    }
}

export!(Plugin);
