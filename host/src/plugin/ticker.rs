//! Advances the plugin engine's epoch, which is what interrupts a plugin that overruns.
//! The thread sleeps for good while no plugin runs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

pub const TICK: Duration = Duration::from_millis(50);

static RUNNING: AtomicU64 = AtomicU64::new(0);
static TICKS: AtomicU64 = AtomicU64::new(0);
/// The thread, and the id of its process. The child of a fork has no such thread, and needs its own.
static THREAD: Mutex<Option<(Thread, u32)>> = Mutex::new(None);

/// Starts the thread, unless it runs. No plugin may run without it.
pub fn spawn(engine: wasmtime::Engine) -> std::io::Result<()> {
    let mut known = THREAD.lock().unwrap_or_else(PoisonError::into_inner);
    if known.as_ref().is_some_and(|(_, process)| *process == std::process::id()) {
        return Ok(());
    }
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
    *known = Some((thread.thread().clone(), std::process::id()));
    Ok(())
}

/// Keeps the epoch advancing while it lives.
pub struct Ticking(u64);

pub fn start() -> Ticking {
    RUNNING.fetch_add(1, Ordering::SeqCst);
    if let Some((thread, _)) = &*THREAD.lock().unwrap_or_else(PoisonError::into_inner) {
        thread.unpark();
    }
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
