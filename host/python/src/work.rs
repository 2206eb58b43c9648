//! Hands the attempts of a pool to a Python function.

use std::error::Error;
use std::sync::atomic::AtomicPtr;
use std::sync::{Mutex, PoisonError};

use evq::Attempt;
use pyo3::prelude::*;

use crate::interrupt::with_gil;
use crate::results::ToPython;

/// Tells a handler whether its attempt still counts.
#[pyclass(frozen, module = "evq._native")]
pub struct Running(Mutex<Option<AtomicPtr<Attempt>>>);

#[pymethods]
impl Running {
    fn should_stop(&self) -> bool {
        let mut attempt = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: `handle` takes the pointer away, under this lock, before its borrow ends.
        attempt.as_mut().is_none_or(|attempt| unsafe { &**attempt.get_mut() }.should_stop())
    }
}

/// `handler` takes a lease and a `Running`. It returns an error's text, or else None, and a result
/// as JSON text, or else None.
pub fn handle(handler: &Py<PyAny>, attempt: &Attempt) -> Result<(), Box<dyn Error>> {
    let (error, result): (Option<String>, Option<String>) = with_gil(|py| {
        let lease = attempt.lease.clone().to_python(py)?;
        let pointer = AtomicPtr::new(std::ptr::from_ref(attempt).cast_mut());
        let running = Bound::new(py, Running(Mutex::new(Some(pointer))))?;
        let returned = handler.bind(py).call1((lease, &running));
        *running.get().0.lock().unwrap_or_else(PoisonError::into_inner) = None;
        returned?.extract()
    })?;
    result.into_iter().for_each(|json| attempt.set_result(json));
    error.map_or(Ok(()), |text| Err(text.into()))
}
