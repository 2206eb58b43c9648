//! Runs filter plugins. What a verdict means is the component's business.

mod cache;
mod load;
mod sandbox;
mod ticker;

use std::path::Path;

pub use load::Program;
pub use sandbox::Sandbox;

use crate::wit::{Page, Plugin, PluginFailure, Verdicts};

/// After this many ticks of judging, the task gets to hear of signals and deadlines.
const TICKS_AT_ONCE: u64 = 2;

/// The plugins of one task.
#[derive(Default)]
pub struct Plugins(Vec<(String, Sandbox)>);

impl Plugins {
    /// Answers the type patterns that each plugin wants.
    pub fn load(&mut self, plugins: &[Plugin]) -> Result<Vec<Vec<String>>, PluginFailure> {
        self.0.clear();
        let load = |plugin: &Plugin| {
            let failure = |message| PluginFailure { plugin: plugin.name.clone(), message };
            let program = Program::load(Path::new(&plugin.name)).map_err(failure)?;
            let (sandbox, wanted) = Sandbox::new(&program, &plugin.config).map_err(failure)?;
            self.0.push((plugin.name.clone(), sandbox));
            Ok(wanted)
        };
        plugins.iter().map(load).collect()
    }

    pub fn judge(&mut self, events: &Page) -> Verdicts {
        let mut verdicts = Verdicts { accepted: Vec::with_capacity(events.len()), failure: None };
        let ticking = ticker::start();
        'events: for row in events.rows() {
            let mut accepted = true;
            for (name, sandbox) in &mut self.0 {
                match sandbox.accept(&row) {
                    Ok(true) => {}
                    Ok(false) => {
                        accepted = false;
                        break;
                    }
                    Err(message) => {
                        verdicts.failure = Some(PluginFailure { plugin: name.clone(), message });
                        break 'events;
                    }
                }
            }
            verdicts.accepted.push(accepted.into());
            if ticking.ticks() >= TICKS_AT_ONCE {
                break;
            }
        }
        verdicts
    }
}
