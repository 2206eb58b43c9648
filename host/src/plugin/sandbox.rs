//! A plugin's instance, with nothing granted and its time and memory bounded.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use wasmtime::component::{ComponentExportIndex, ComponentType, InstancePre, Lower, TypedFunc};
use wasmtime::{ResourceLimiter, Store, Trap};
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::printed::Printed;
use super::{Program, engine_error, ticker, wasi};
use crate::page::Row;
use crate::wit::Page;

/// Room for an interpreter and a few copies of the largest payload.
pub const MEMORY_BYTES: usize = 128 << 20;
const CALL_BUDGET: Duration = Duration::from_secs(1);
const CALL_TICKS: u64 = (CALL_BUDGET.as_millis() / ticker::TICK.as_millis()) as u64 + 1;
const OVERDUE: &str = "it ran past its time budget of 1 s";
/// These bound what a plugin can make the host allocate.
const TABLE_ELEMENTS: usize = 1 << 20;
const TRANSFER_BYTES: usize = 32 << 20;
const MESSAGE_BYTES: usize = 1024;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Event<'a> {
    id: u64,
    timestamp: i64,
    #[component(name = "event-type")]
    event_type: &'a str,
    worker: &'a str,
    project: &'a str,
    job: Option<u64>,
    payload: &'a str,
}

type Accept<'a> = TypedFunc<(Event<'a>,), (Result<bool, String>,)>;
type AcceptPage<'a> = TypedFunc<(&'a [u8], &'a str), (Vec<u8>,)>;

struct Running {
    store: Store<Grants>,
    accept: Accept<'static>,
    accept_page: Option<AcceptPage<'static>>,
}

pub struct Sandbox {
    linked: InstancePre<Grants>,
    functions: [ComponentExportIndex; 2],
    /// None if the plugin has no such function, or once that has failed.
    page_function: Option<ComponentExportIndex>,
    config: String,
    printed: Printed,
    /// None after a trap; the next event gets a fresh instance.
    running: Option<Running>,
}

impl Sandbox {
    /// Also returns the type patterns that the plugin wants.
    pub fn new(program: &Program, config: &str) -> Result<(Self, Vec<String>)> {
        let functions = [program.export("configure")?, program.export("accept")?];
        // The epoch interrupts only running code. So no timer lasts beyond the budget: a plugin that
        // sleeps on one wakes up overdue, and is stopped then.
        let linked = wasi::link(program, CALL_BUDGET + 3 * ticker::TICK)?;
        let mut sandbox = Sandbox {
            linked,
            functions,
            page_function: program.page_function(),
            config: config.into(),
            printed: Printed::default(),
            running: None,
        };
        let _ticking = ticker::start();
        let wanted = sandbox.start()?;
        Ok((sandbox, wanted))
    }

    fn start(&mut self) -> Result<Vec<String>> {
        let mut store = Store::new(self.linked.engine(), Grants::default());
        self.printed = store.data().wasi.printed.clone();
        store.limiter(|grants| &mut grants.usage);
        store.set_hostcall_fuel(TRANSFER_BYTES);
        store.set_max_component_handles(wasi::HANDLES);
        store.set_epoch_deadline(CALL_TICKS);
        let instance =
            self.linked.instantiate(&mut store).map_err(|error| explain(&store, &error))?;
        let mismatch = |error| engine_error(error).context("its functions do not fit evq:filter");
        let configure = instance
            .get_typed_func::<_, (Result<_, String>,)>(&mut store, self.functions[0])
            .map_err(mismatch)?;
        let accept = instance.get_typed_func(&mut store, self.functions[1]).map_err(mismatch)?;
        let accept_page = self.page_function.map(|it| instance.get_typed_func(&mut store, it));
        let accept_page = accept_page.transpose().map_err(mismatch)?;
        store.set_epoch_deadline(CALL_TICKS);
        let (wanted,) = configure
            .call(&mut store, (&*self.config,))
            .map_err(|error| explain(&store, &error))?;
        let wanted = wanted
            .map_err(|message| anyhow!("it refuses its configuration: {}", shorten(&message)))?;
        self.running = Some(Running { store, accept, accept_page });
        Ok(wanted)
    }

    /// The end of what its latest instance has printed.
    pub fn printed(&self) -> String {
        self.printed.text()
    }

    pub fn takes_pages(&self) -> bool {
        self.page_function.is_some()
    }

    /// The verdicts on the first of some checked events, perhaps on none. Whatever goes wrong here,
    /// `accept` meets it again and can name the event. The ticker must be running.
    pub fn accept_page(&mut self, events: &Page) -> Vec<u8> {
        let (Some(Running { store, accept_page: Some(accept_page), .. }), Ok(text)) =
            (&mut self.running, str::from_utf8(&events.text))
        else {
            return Vec::new();
        };
        store.set_epoch_deadline(CALL_TICKS);
        let accept_page: AcceptPage = *accept_page;
        match accept_page.call(store, (&events.headers, text)) {
            Ok((verdicts,)) if verdicts.len() <= events.len() => verdicts,
            _ => {
                self.page_function = None;
                self.running = None;
                Vec::new()
            }
        }
    }

    /// Judges a checked event. The ticker must be running.
    pub fn accept(&mut self, row: &Row) -> Result<bool> {
        let Some(Running { store, accept, .. }) = &mut self.running else {
            return self.start().and_then(|_| self.accept(row));
        };
        let text =
            |bytes| std::str::from_utf8(bytes).map_err(|_| anyhow!("the event is not UTF-8"));
        let event = Event {
            id: row.id,
            timestamp: row.seconds,
            event_type: text(row.event_type)?,
            worker: text(row.worker)?,
            project: text(row.project_name())?,
            job: (row.job != 0).then_some(row.job),
            payload: text(row.payload)?,
        };
        store.set_epoch_deadline(CALL_TICKS);
        let accept: Accept = *accept;
        let started = ticker::now();
        match accept.call(&mut *store, (event,)) {
            // It slept, and then returned without passing a check of the epoch.
            Ok(_) if ticker::now() - started >= CALL_TICKS => bail!(OVERDUE),
            Ok((verdict,)) => verdict.map_err(|message| anyhow!("{}", shorten(&message))),
            Err(error) => {
                let cause = explain(store, &error);
                self.running = None;
                Err(cause)
            }
        }
    }
}

fn shorten(message: &str) -> &str {
    &message[..message.floor_char_boundary(MESSAGE_BYTES)]
}

fn explain(store: &Store<Grants>, error: &wasmtime::Error) -> anyhow::Error {
    let cause = match error.downcast_ref() {
        Some(Trap::Interrupt) => anyhow!(OVERDUE),
        Some(Trap::StackOverflow) => anyhow!("it overflowed its stack"),
        _ if store.data().usage.refused => anyhow!("it needed more than its 128 MiB of memory"),
        _ => anyhow!("it trapped: {}", shorten(&error.root_cause().to_string())),
    };
    match store.data().wasi.printed.text().trim() {
        "" => cause,
        printed => anyhow!("{cause}; it last printed {printed:?}"),
    }
}

#[derive(Default)]
struct Grants {
    wasi: wasi::Nothing,
    usage: Usage,
}

impl WasiView for Grants {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.view()
    }
}

/// Counts memories and tables together, so that more of them gain a plugin nothing.
#[derive(Default)]
struct Usage {
    bytes: usize,
    elements: usize,
    refused: bool,
}

fn grow(used: &mut usize, current: usize, desired: usize, limit: usize) -> bool {
    let total = used.saturating_add(desired.saturating_sub(current));
    if total <= limit {
        *used = total;
    }
    total <= limit
}

impl ResourceLimiter for Usage {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.refused = !grow(&mut self.bytes, current, desired, MEMORY_BYTES);
        Ok(!self.refused)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(grow(&mut self.elements, current, desired, TABLE_ELEMENTS))
    }

    fn memories(&self) -> usize {
        4
    }

    fn instances(&self) -> usize {
        256
    }
}
