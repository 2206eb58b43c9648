//! Runs the queue component in wasmtime.

pub mod config;
mod embedded;
mod imports;

use std::sync::OnceLock;

use wasmtime::component::{HasSelf, InstancePre, Linker, ResourceAny};

pub use embedded::WASM;
pub use imports::Backend;

use crate::error::{Error, Result};
use crate::wit::{Report, Step, World};

pub type Context = wasmtime::Store<Backend>;

/// One instance of the component, over one backend.
pub struct Instance {
    context: Context,
    /// None after a trap, which leaves an instance unusable.
    world: Option<World>,
}

fn linked() -> Result<&'static InstancePre<Backend>> {
    static LINKED: OnceLock<Result<InstancePre<Backend>>> = OnceLock::new();
    let link = || {
        let component = embedded::load()?;
        let mut linker = Linker::new(component.engine());
        World::add_to_linker::<_, HasSelf<_>>(&mut linker, |backend| backend)?;
        linker.instantiate_pre(&component)
    };
    LINKED.get_or_init(|| link().map_err(Error::from_engine)).as_ref().map_err(Error::clone)
}

impl Instance {
    pub fn new(backend: Backend) -> Result<Self> {
        Ok(Instance { context: Context::new(linked()?.engine(), backend), world: None })
    }

    pub fn backend(&mut self) -> &mut Backend {
        self.context.data_mut()
    }

    /// Calls the component. A trap rolls back whatever it had open.
    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&World, &mut Context) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let world = match &self.world {
            Some(world) => world,
            None => {
                let linked = linked()?;
                self.context =
                    Context::new(linked.engine(), std::mem::take(self.context.data_mut()));
                let world = linked
                    .instantiate(&mut self.context)
                    .and_then(|it| World::new(&mut self.context, &it));
                self.world.insert(world.map_err(Error::from_engine)?)
            }
        };
        call(world, &mut self.context).map_err(|trap| {
            self.world = None;
            self.context.data_mut().abandon();
            Error::from_engine(trap)
        })
    }

    pub fn step(&mut self, task: ResourceAny, now_us: u64, reports: &[Report]) -> Result<Step> {
        self.call(|world, context| {
            world.evq_queue_tasks().task().call_step(context, task, now_us, reports)
        })
    }

    pub fn drop_task(&mut self, task: ResourceAny) {
        if self.world.is_some() {
            // A failure has already discarded the instance, and the task with it.
            let _ = self.call(|_, context| task.resource_drop(context));
        }
    }
}
