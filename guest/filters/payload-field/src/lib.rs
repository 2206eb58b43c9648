//! Accepts the events whose payload meets a condition: `--filter 'payload_field.wasm=user.level>=3'`.
//! `--where` does the same with no plugin.

#[path = "../../../queue/src/filter/condition/mod.rs"]
mod condition;
#[path = "../../../../host/template/rust/plugin.rs"]
mod plugin;

use condition::Condition;
use plugin::{Event, Filter};

impl Filter for Condition {
    fn configure(config: String) -> Result<Self, String> {
        let remedy = "give a condition such as status=open or user.level>=3 after =";
        Condition::parse(&config).ok_or(remedy.into())
    }

    fn accept(&mut self, event: &Event) -> Result<bool, String> {
        Ok(self.holds_for(event.payload))
    }
}

wit_bindgen::generate!({
    path: ["../../../wit/filter", "../../../wit/filter-pages"],
    world: "evq:filter-pages/pages-filter",
    generate_all,
});
plugin::export_filter!(Condition);
