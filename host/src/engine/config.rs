//! The engine's settings. The build script and the running program must agree on them.

use wasmtime::{Config, Result, WasmBacktraceDetails};

/// Room for a dozen copies of the largest payload.
const QUEUE_MEMORY_BYTES: u64 = 320 << 20;

/// Settings for the queue component, on the baseline CPU of `target`.
pub fn for_queue(target: &str) -> Result<Config> {
    let mut config = lean(QUEUE_MEMORY_BYTES);
    config.target(target)?;
    Ok(config)
}

/// Settings that start quickly, for memories of at most `memory_bytes`.
pub fn lean(memory_bytes: u64) -> Config {
    let mut config = Config::new();
    // The default of 4 GiB for each memory fails under `ulimit -v`. A fixed size keeps each
    // bounds check to a comparison with a constant.
    config.memory_reservation(memory_bytes).memory_may_move(false).memory_guard_size(64 << 10);
    config.memory_init_cow(false).native_unwind_info(false).generate_address_map(false);
    config.wasm_backtrace_max_frames(None).wasm_backtrace_details(WasmBacktraceDetails::Disable);
    config.debug_symbols(false);
    config
}
