//! An evq filter plugin that accepts the events whose payload contains a word.
//!
//!     cargo build --release --target wasm32-unknown-unknown
//!     evq watch --worker me --filter target/wasm32-unknown-unknown/release/filter.wasm=urgent

use std::sync::OnceLock;

use exports::evq::filter::plugin::{Event, Guest};

wit_bindgen::generate!({ world: "filter" });

static WORD: OnceLock<String> = OnceLock::new();

struct Plugin;

impl Guest for Plugin {
    /// Takes the text after `=`, and answers the types to see, such as `task.*`. None is all.
    fn configure(config: String) -> Result<Vec<String>, String> {
        WORD.get_or_init(|| config);
        Ok(Vec::new())
    }

    fn accept(event: Event) -> Result<bool, String> {
        Ok(WORD.get().is_none_or(|word| event.payload.contains(word)))
    }
}

export!(Plugin);
