//! What a plugin may import: WASI, with nothing granted through it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use wasmtime::StoreContextMut;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, InstancePre, Linker, ResourceTable, ResourceType};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::Host as _;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::printed::Printed;
use super::{Program, engine_error};

/// It bounds what a plugin can make the host allocate.
pub const HANDLES: usize = 4096;
/// The packages of WASI that evq has.
const OFFERED: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// No timer of the plugin lasts longer than `longest_sleep`.
pub fn link<T: WasiView>(program: &Program, longest_sleep: Duration) -> Result<InstancePre<T>> {
    let imports = program.imports();
    if let Some(import) = imports.iter().find(|name| !name.starts_with("wasi:")) {
        bail!("it imports {import}, and evq offers nothing but WASI");
    }
    let component = &program.component;
    let link_with = |add_traps: fn(&mut Linker<T>, &Component) -> wasmtime::Result<()>| {
        let mut linker = Linker::new(component.engine());
        if !imports.is_empty() {
            offer(&mut linker, longest_sleep)?;
            add_traps(&mut linker, component)?;
        }
        linker.instantiate_pre(component)
    };
    // Wasmtime's own traps also cover an interface that an offered package lacks. They come second,
    // since they hide what is offered under any other version than Wasmtime's.
    link_with(trap_other_packages)
        .or_else(|_| link_with(Linker::define_unknown_imports_as_traps))
        .map_err(engine_error)
        .context("it does not link")
}

fn offer<T: WasiView>(linker: &mut Linker<T>, longest_sleep: Duration) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    let longest_ns = longest_sleep.as_nanos() as u64;
    linker.allow_shadowing(true);
    let mut clock = linker.instance("wasi:clocks/monotonic-clock@0.2.12")?;
    clock.func_wrap(
        "subscribe-duration",
        move |mut store: StoreContextMut<T>, (ns,): (u64,)| {
            Ok((store.data_mut().clocks().subscribe_duration(ns.min(longest_ns))?,))
        },
    )?;
    clock.func_wrap("subscribe-instant", move |mut store: StoreContextMut<T>, (at,): (u64,)| {
        let mut clocks = store.data_mut().clocks();
        let ns = at.saturating_sub(clocks.now()?);
        Ok((clocks.subscribe_duration(ns.min(longest_ns))?,))
    })?;
    linker.allow_shadowing(false);
    Ok(())
}

/// Some toolchains import parts of WASI that evq lacks, such as HTTP, without using them.
fn trap_other_packages<T>(linker: &mut Linker<T>, component: &Component) -> wasmtime::Result<()> {
    let engine = component.engine();
    let mut known_resources = Vec::new();
    for (interface, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        let package = interface.split([':', '/']).nth(1).unwrap_or_default();
        let mut stub =
            (!OFFERED.contains(&package)).then(|| linker.instance(interface)).transpose()?;
        for (name, export) in instance.exports(engine) {
            match (export.ty, &mut stub) {
                // One that an earlier interface has brought, such as a stream, must stay that one.
                (ComponentItem::Resource(kind), stub) if !known_resources.contains(&kind) => {
                    known_resources.push(kind);
                    if let Some(stub) = stub {
                        stub.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?;
                    }
                }
                (ComponentItem::ComponentFunc(_), Some(stub)) => {
                    let refusal = format!("it called {interface}, which evq does not offer");
                    stub.func_new(name, move |_, _, _, _| wasmtime::bail!("{refusal}"))?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// One instance's side of WASI.
#[derive(Default)]
pub struct Nothing {
    /// Made at the first call into WASI.
    context: Option<(WasiCtx, ResourceTable)>,
    pub printed: Printed,
}

impl Nothing {
    pub fn view(&mut self) -> WasiCtxView<'_> {
        let (ctx, table) = self.context.get_or_insert_with(|| {
            let mut table = ResourceTable::new();
            table.set_max_capacity(HANDLES);
            let mut nothing = WasiCtx::builder();
            nothing
                .stdout(self.printed.clone())
                .stderr(self.printed.clone())
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(1 << 20);
            (nothing.build(), table)
        });
        WasiCtxView { ctx, table }
    }
}

/// WASI's calls block on a tokio runtime, which panics on a thread that is running one already.
pub fn outside_tokio<T: Send>(body: impl FnOnce() -> T + Send) -> T {
    if tokio::runtime::Handle::try_current().is_err() {
        return body();
    }
    std::thread::scope(|scope| scope.spawn(body).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
