//! `evq._native`: the Rust library as the Python package calls it. It holds no queue rule.

#[cfg(not(target_os = "linux"))]
compile_error!("only on Linux can the package share a file safely with Python's own SQLite");

mod arguments;
mod builders;
mod commands;
mod error;
mod fork;
mod interrupt;
mod locks;
mod pool;
mod results;
mod stream;
mod work;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    locks::install()?;
    fork::install()?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<pool::Scope>()?;
    module.add_class::<stream::Stream>()?;
    module.add_class::<work::Running>()
}
