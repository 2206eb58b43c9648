//! Runs filter plugins. What a verdict means is the component's business.

mod cache;
mod load;
mod printed;
mod sandbox;
mod ticker;
mod wasi;

use std::path::Path;

pub use load::Program;
pub use sandbox::Sandbox;

use crate::page::Row;
use crate::wit::{Page, Plugin, PluginFailure, Verdicts};
use ticker::Ticking;

/// After this many ticks of judging, the task gets to hear of signals and deadlines.
const TICKS_AT_ONCE: u64 = 2;

/// An instance of each plugin, by name.
type Panel = Vec<(String, Sandbox)>;

/// The plugins of one task.
#[derive(Default)]
pub struct Plugins(Panel);

impl Plugins {
    /// Returns the type patterns that each plugin wants.
    pub fn load(
        &mut self,
        plugins: &[Plugin],
        note: &mut dyn FnMut(&str),
    ) -> Result<Vec<Vec<String>>, PluginFailure> {
        *self = Plugins::default();
        let load = |plugin: &Plugin| {
            let failure = |error| failure(&plugin.name, &error);
            let program = Program::load(Path::new(&plugin.name), note).map_err(failure)?;
            let started = wasi::outside_tokio(|| Sandbox::new(&program, &plugin.config));
            let (sandbox, wanted) = started.map_err(failure)?;
            self.0.push((plugin.name.clone(), sandbox));
            Ok(wanted)
        };
        plugins.iter().map(load).collect()
    }

    pub fn judge(&mut self, events: &Page) -> Verdicts {
        wasi::outside_tokio(|| match self.0.iter().all(|(_, sandbox)| sandbox.takes_pages()) {
            true => judge_page(&mut self.0, events),
            false => judge(&mut self.0, events.rows(), &ticker::start()),
        })
    }
}

fn failure(plugin: &str, error: &anyhow::Error) -> PluginFailure {
    PluginFailure { plugin: plugin.into(), message: format!("{error:#}") }
}

/// Wasmtime has an error type of its own. This keeps the text of all its causes.
fn engine_error(error: wasmtime::Error) -> anyhow::Error {
    anyhow::anyhow!("{error:#}")
}

/// Asks each plugin once, and then about each event that one of them has left out.
fn judge_page(panel: &mut Panel, events: &Page) -> Verdicts {
    let ticking = ticker::start();
    let mut accepted = vec![1; events.len()];
    for (_, sandbox) in panel.iter_mut() {
        let verdicts = sandbox.accept_page(events);
        accepted.truncate(verdicts.len());
        accepted.iter_mut().zip(verdicts).for_each(|(all, one)| *all &= u8::from(one != 0));
    }
    if accepted.len() == events.len() {
        return Verdicts { accepted, failure: None };
    }
    let rest = judge(panel, events.rows().skip(accepted.len()), &ticking);
    accepted.extend(rest.accepted);
    Verdicts { accepted, failure: rest.failure }
}

/// One plugin's verdict on one event.
pub fn try_out(sandbox: &mut Sandbox, event: &Row) -> anyhow::Result<bool> {
    let _ticking = ticker::start();
    sandbox.accept(event)
}

fn judge<'a>(
    panel: &mut Panel,
    rows: impl Iterator<Item = Row<'a>>,
    ticking: &Ticking,
) -> Verdicts {
    let mut verdicts = Verdicts { accepted: Vec::new(), failure: None };
    'events: for row in rows {
        let mut accepted = true;
        for (name, sandbox) in panel.iter_mut() {
            match sandbox.accept(&row) {
                Ok(true) => {}
                Ok(false) => {
                    accepted = false;
                    break;
                }
                Err(error) => {
                    verdicts.failure = Some(failure(name, &error));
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
