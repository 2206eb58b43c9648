//! Compiles the queue component for the target ahead of time, so that a start compiles nothing.

#[path = "src/engine/config.rs"]
mod config;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const COMPONENT: &str = "host/component/queue.wasm";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={COMPONENT}");
    let target = env::var("TARGET")?;
    println!("cargo::rustc-env=EVQ_TARGET={target}");
    if target == "x86_64-unknown-linux-gnu" {
        // Relocating the command at each start would copy 150 pages, a sixth of a push's time.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    let wasm = fs::read(COMPONENT)?;
    let compiled = config::for_queue(&target)
        .and_then(|config| wasmtime::Engine::new(&config))
        .and_then(|engine| engine.precompile_component(&wasm))
        .unwrap_or_else(|error| {
            println!("cargo::warning=evq will compile its component at each start: {error:#}");
            Vec::new()
        });
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("queue.cwasm"), compiled)?;
    Ok(())
}
