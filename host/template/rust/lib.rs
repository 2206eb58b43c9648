//! An evq filter plugin that accepts the events whose payload contains a word.
//!
//!     cargo build --release --target wasm32-unknown-unknown
//!     evq watch --worker me --filter target/wasm32-unknown-unknown/release/filter.wasm=urgent

mod plugin;

use plugin::{Event, Filter};

struct HasWord(String);

impl Filter for HasWord {
    fn configure(config: String) -> Result<Self, String> {
        show_panics();
        Ok(HasWord(config))
    }

    fn accept(&mut self, event: &Event) -> Result<bool, String> {
        Ok(event.payload.contains(&self.0))
    }
}

/// Writes where evq can show it. On this target `eprintln!` writes nowhere.
fn print(text: &str) {
    let stderr = wasi::cli::stderr::get_stderr();
    for piece in text.as_bytes().chunks(4096) {
        let _ = stderr.blocking_write_and_flush(piece);
    }
}

fn show_panics() {
    std::panic::set_hook(Box::new(|panic| print(&format!("{panic}\n"))));
}

wit_bindgen::generate!({ path: "wit", world: "plugin", generate_all });
plugin::export_filter!(HasWord);
