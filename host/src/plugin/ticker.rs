//! Advances the plugin engine's epoch, which is what interrupts a plugin that overruns.
//! The thread sleeps for good while no plugin runs.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

pub const TICK: Duration = Duration::from_millis(50);

static RUNNING: AtomicU64 = AtomicU64::new(0);
static TICKS: AtomicU64 = AtomicU64::new(0);
static THREAD: OnceLock<Thread> = OnceLock::new();

/// Starts the thread. No plugin may run without it.
pub fn spawn(engine: wasmtime::Engine) -> std::io::Result<()> {
    let thread = thread::Builder::new().stack_size(64 << 10).spawn(move || {
        loop {
            if RUNNING.load(Ordering::SeqCst) == 0 {
                thread::park();
            }
            thread::sleep(TICK);
            engine.increment_epoch();
            TICKS.fetch_add(1, Ordering::Relaxed);
        }
    })?;
    THREAD.get_or_init(|| thread.thread().clone());
    Ok(())
}

/// Keeps the epoch advancing while it lives.
pub struct Ticking(u64);

pub fn start() -> Ticking {
    RUNNING.fetch_add(1, Ordering::SeqCst);
    THREAD.get().inspect(|thread| thread.unpark());
    Ticking(now())
}

/// The ticks so far.
pub fn now() -> u64 {
    TICKS.load(Ordering::Relaxed)
}

impl Ticking {
    pub fn ticks(&self) -> u64 {
        now() - self.0
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::SeqCst);
    }
}
