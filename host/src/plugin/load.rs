//! Turns a file into a compiled plugin, and says why when it cannot.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use wasmparser::{Validator, WasmFeatures};
use wasmtime::Engine;
use wasmtime::component::{Component, ComponentExportIndex};

use super::{cache, engine_error, sandbox, ticker};

const INTERFACE: &str = "evq:filter/plugin@1.0.0";
const PAGES_INTERFACE: &str = "evq:filter-pages/pages@1.0.0";
/// A plugin of this size takes seconds to compile.
const SLOW_BYTES: usize = 4 << 20;
/// Several times the size of a plugin that carries a whole Python.
const FILE_BYTES: u64 = 128 << 20;

/// Plugins have an engine of their own, made when the first is loaded.
fn engine() -> Result<&'static Engine> {
    static ENGINE: OnceLock<Result<Engine>> = OnceLock::new();
    let make = || {
        let mut config = crate::engine::config::lean(sandbox::MEMORY_BYTES as u64);
        Engine::new(config.epoch_interruption(true)).map_err(engine_error)
    };
    let engine = ENGINE.get_or_init(make).as_ref().map_err(|error| anyhow!("{error:#}"))?;
    ticker::spawn(engine.clone()).context("cannot start a thread")?;
    Ok(engine)
}

/// A compiled plugin.
pub struct Program {
    pub component: Component,
}

impl Program {
    pub fn load(path: &Path, note: &mut dyn FnMut(&str)) -> Result<Self> {
        let wasm = read(path).context("cannot read it")?;
        ensure!(wasm.len() as u64 <= FILE_BYTES, "it is larger than the limit of 128 MiB");
        let engine = engine()?;
        let component = cache::get_or_compile(engine, &wasm, || {
            if wasm.len() >= SLOW_BYTES {
                note(&format!("compiling {}, which takes a while this once", path.display()));
            }
            let wasm = as_component(&wasm)?;
            engine.precompile_component(&wasm).map_err(|error| {
                let mut any_feature = Validator::new_with_features(WasmFeatures::all());
                engine_error(error).context(match any_feature.validate_all(&wasm) {
                    Ok(_) => "it needs a feature of WebAssembly that evq leaves off",
                    Err(_) => "it is not valid WebAssembly",
                })
            })
        })?;
        Ok(Program { component })
    }

    pub fn imports(&self) -> Vec<String> {
        self.component
            .component_type()
            .imports(self.component.engine())
            .map(|(name, _)| name.into())
            .collect()
    }

    pub fn page_function(&self) -> Option<ComponentExportIndex> {
        let interface = self.component.get_export_index(None, PAGES_INTERFACE)?;
        self.component.get_export_index(Some(&interface), "accept-page")
    }

    /// Finds a function of the plugin interface.
    pub fn export(&self, function: &str) -> Result<ComponentExportIndex> {
        let Some(interface) = self.component.get_export_index(None, INTERFACE) else {
            let kind = self.component.component_type();
            let exports: Vec<_> =
                kind.exports(self.component.engine()).map(|(name, _)| name).collect();
            return Err(match exports.iter().find(|name| name.starts_with("evq:filter/")) {
                Some(other) => {
                    anyhow!("it is built for {other}, and this evq runs version {INTERFACE}")
                }
                None if exports.is_empty() => {
                    anyhow!("it is for another world: it does not export {INTERFACE}")
                }
                None => anyhow!(
                    "it is for another world: it exports {}, not {INTERFACE}",
                    exports.join(", ")
                ),
            });
        };
        self.component
            .get_export_index(Some(&interface), function)
            .with_context(|| format!("it has no function {function}"))
    }
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut wasm = Vec::with_capacity(file.metadata()?.len().min(FILE_BYTES) as usize + 1);
    file.take(FILE_BYTES + 1).read_to_end(&mut wasm)?;
    Ok(wasm)
}

/// Wraps a core module, which wit-bindgen has told its world.
fn as_component(wasm: &[u8]) -> Result<Vec<u8>> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(wasm.to_vec()),
        [0, b'a', b's', b'm', ..] => wit_component::ComponentEncoder::default()
            .module(wasm)
            .and_then(|mut encoder| encoder.encode())
            .context("it is a core module that cannot be made a component"),
        _ => bail!("it is not a WebAssembly file"),
    }
}
