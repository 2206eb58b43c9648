//! The library's errors as the package's exceptions.

use evq::ErrorKind;
use pyo3::prelude::*;

/// An instance of one of the classes in `evq._errors`.
pub fn exception(py: Python, class: &str, message: &str, remedy: &str) -> PyErr {
    let made = py.import("evq._errors").and_then(|it| it.call_method1(class, (message, remedy)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn from_library(py: Python, error: &evq::Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::Refused => "RefusedError",
        ErrorKind::Filter => "FilterError",
        ErrorKind::Busy => "BusyError",
        ErrorKind::Conflict => "ConflictError",
        _ => "StorageError",
    };
    exception(py, class, error.message(), error.remedy())
}
