//! Reads a call's keyword arguments.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::{error, interrupt, results::ToPython};

/// Each argument is removed as it is read, so that any that are left over are unknown.
pub struct Arguments<'a, 'py> {
    pub command: &'a str,
    rest: Bound<'py, PyDict>,
}

impl<'a, 'py> Arguments<'a, 'py> {
    pub fn new(command: &'a str, given: Bound<'py, PyDict>) -> Self {
        Arguments { command, rest: given }
    }

    /// Whether the call may wait for events. It must be asked before any argument is read.
    pub fn may_wait(&self) -> bool {
        let is_on = |name| {
            let value = self.rest.get_item(name).ok().flatten();
            value.is_some_and(|value| value.is_truthy().unwrap_or(true))
        };
        matches!(self.command, "watch" | "follow" | "follow_feed" | "work" | "wait")
            || is_on("wait")
            || is_on("follow")
    }

    pub fn py(&self) -> Python<'py> {
        self.rest.py()
    }

    pub fn invalid(&self, message: &str) -> PyErr {
        let remedy = format!("see help(evq.Queue.{})", self.command);
        error::exception(self.py(), "InvalidError", message, &remedy)
    }

    /// None counts as not given.
    pub fn get<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let Some(value) = self.rest.get_item(name)? else { return Ok(None) };
        self.rest.del_item(name)?;
        let read = (!value.is_none()).then(|| value.extract::<T>()).transpose();
        read.map_err(|error| {
            let error: PyErr = error.into();
            let message =
                format!("{}() got a bad {name}: {}", self.command, error.value(self.py()));
            match error.is_instance_of::<PyTypeError>(self.py()) {
                true => PyTypeError::new_err(message),
                false => self.invalid(&message),
            }
        })
    }

    pub fn need<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        let missing = || PyTypeError::new_err(format!("{}() needs a {name}", self.command));
        self.get(name)?.ok_or_else(missing)
    }

    pub fn choice<'c>(&self, name: &str, choices: &[&'c str]) -> PyResult<Option<&'c str>> {
        let Some(given) = self.get::<String>(name)? else { return Ok(None) };
        let unknown = || self.invalid(&format!("{name} is {given:?}, and not one of {choices:?}"));
        choices.iter().copied().find(|choice| *choice == given).ok_or_else(unknown).map(Some)
    }

    /// Gives an argument to a builder, if there is one.
    pub fn set<B, T: FromPyObjectOwned<'py>>(
        &self,
        builder: B,
        name: &str,
        apply: impl Fn(B, T) -> B,
    ) -> PyResult<B> {
        Ok(self.get(name)?.into_iter().fold(builder, apply))
    }

    /// Like `set`, for an argument that is a text or several.
    pub fn set_each<B>(&self, builder: B, name: &str, apply: fn(B, String) -> B) -> PyResult<B> {
        self.set(builder, name, |builder, Texts(all)| all.into_iter().fold(builder, apply))
    }

    /// Like `set_each`, where an event must match one of the texts. With none the library would
    /// pass every event.
    pub fn set_any<B>(&self, builder: B, name: &str, apply: fn(B, String) -> B) -> PyResult<B> {
        match self.get(name)? {
            None => Ok(builder),
            Some(Texts(all)) if all.is_empty() => {
                Err(self.invalid(&format!("{name} is empty; None stands for all")))
            }
            Some(Texts(all)) => Ok(all.into_iter().fold(builder, apply)),
        }
    }

    /// Like `set`, for an argument that is true or false.
    pub fn switch<B>(&self, builder: B, name: &str, apply: fn(B) -> B) -> PyResult<B> {
        self.set(builder, name, |builder, on| if on { apply(builder) } else { builder })
    }

    pub fn check_all_read(&self) -> PyResult<()> {
        self.rest.iter().next().map_or(Ok(()), |(name, _)| {
            let message = format!("{}() got an unexpected keyword argument '{name}'", self.command);
            Err(PyTypeError::new_err(message))
        })
    }

    /// Makes the call that these arguments were for.
    pub fn run<T: ToPython + Send>(
        &self,
        call: impl FnOnce() -> evq::Result<T> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.check_all_read()?;
        interrupt::without_gil(self.py(), call)?.to_python(self.py())
    }
}

/// A `timedelta`, or a number of seconds.
pub struct Span(pub Duration);

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        let seconds = match value.getattr_opt("total_seconds")? {
            Some(total_seconds) => total_seconds.call0()?.extract()?,
            None => {
                value.extract().map_err(|_| PyTypeError::new_err("give a timedelta or seconds"))?
            }
        };
        let time = Duration::try_from_secs_f64(seconds);
        time.map(Span).map_err(|_| PyValueError::new_err("give a finite time that is not negative"))
    }
}

/// A `datetime`. As elsewhere in Python, one with no zone is in the system's.
pub struct Moment(pub SystemTime);

impl FromPyObject<'_, '_> for Moment {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        let timestamp = value.getattr_opt("timestamp")?;
        let timestamp = timestamp.ok_or_else(|| PyTypeError::new_err("give a datetime"))?;
        let seconds: f64 = timestamp.call0()?.extract()?;
        // A datetime has whole microseconds, which the float misses by a hair.
        Ok(Moment(UNIX_EPOCH + Duration::from_micros((seconds * 1e6).round() as u64)))
    }
}

struct Texts(Vec<String>);

impl FromPyObject<'_, '_> for Texts {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyString>() {
            return Ok(Texts(vec![value.extract()?]));
        }
        // Read as several texts, it would give its keys alone.
        if value.hasattr("keys")? {
            return Err(PyTypeError::new_err(
                "give a text such as \"env=prod\", or a list of those",
            ));
        }
        value.try_iter()?.map(|text| text?.extract()).collect::<PyResult<_>>().map(Texts)
    }
}

/// `"beginning"`, `"now"`, or the id after which to begin.
pub struct Place(pub evq::Start);

impl FromPyObject<'_, '_> for Place {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Place(match value.extract::<String>().as_deref() {
            Ok("beginning") => evq::Start::Beginning,
            Ok("now") => evq::Start::Now,
            Ok(_) => return Err(PyValueError::new_err(r#"give "beginning", "now" or an id"#)),
            Err(_) => evq::Start::After(value.extract()?),
        }))
    }
}
