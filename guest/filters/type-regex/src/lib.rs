//! Accepts the events whose whole type matches a regular expression:
//! `--filter 'type_regex.wasm=task\.(created|failed)'`.

#[path = "../../../../host/template/rust/plugin.rs"]
mod plugin;

use plugin::{Event, Filter};
use regex_lite::Regex;

const TYPES_REMEMBERED: usize = 32;

struct TypeRegex {
    pattern: Regex,
    /// A log has few types, and finding one here is quicker than matching it.
    verdicts: Vec<(String, bool)>,
}

impl Filter for TypeRegex {
    fn configure(config: String) -> Result<Self, String> {
        if config.is_empty() {
            return Err("give a regular expression after =".into());
        }
        // Alone first, so that a stray bracket cannot pair with the ones put around it.
        let pattern = Regex::new(&config).and_then(|_| Regex::new(&format!("^(?:{config})$")));
        Ok(TypeRegex { pattern: pattern.map_err(|error| error.to_string())?, verdicts: Vec::new() })
    }

    fn accept(&mut self, event: &Event) -> Result<bool, String> {
        if let Some((_, verdict)) =
            self.verdicts.iter().find(|(known, _)| known == event.event_type)
        {
            return Ok(*verdict);
        }
        let verdict = self.pattern.is_match(event.event_type);
        if self.verdicts.len() < TYPES_REMEMBERED {
            self.verdicts.push((event.event_type.into(), verdict));
        }
        Ok(verdict)
    }
}

wit_bindgen::generate!({
    path: ["../../../wit/filter", "../../../wit/filter-pages"],
    world: "evq:filter-pages/pages-filter",
    generate_all,
});
plugin::export_filter!(TypeRegex);
