//! Parses bulk input: JSON objects one after another, or one array of them.

use std::borrow::Cow;

use super::encoding::Decoder;
use super::event::{Fields, Template, too_large};
use crate::error::{Flow, Halt, invalid};
use crate::json::{Fault, FaultKind, compact_value, skip_space, string_end};
use crate::limits::{self, INPUT_OBJECT_BYTES};
use crate::wit::Page;
use crate::wit::log::NewEvent;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// What may come next between objects.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Stream,
    ArrayStart,
    AfterComma,
    AfterElement,
    AfterArray,
}

/// Turns input into events as it arrives.
pub struct Loader {
    defaults: Template,
    decoder: Decoder,
    /// Text not yet turned into events.
    pending: Vec<u8>,
    /// The line on which `pending` begins.
    line: u64,
    place: Place,
    unfinished: Option<Unfinished>,
    payload: Vec<u8>,
    ignored: Vec<u8>,
}

enum Problem {
    Json(Fault),
    Event(Halt),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Problem::Json(fault)
    }
}

impl Loader {
    pub fn new(defaults: NewEvent) -> Flow<Self> {
        Ok(Loader {
            defaults: Template::new(defaults)?,
            decoder: Decoder::default(),
            pending: Vec::new(),
            line: 1,
            place: Place::Start,
            unfinished: None,
            payload: Vec::new(),
            ignored: Vec::new(),
        })
    }

    /// The first line that has not been turned into events.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Adds the objects that `bytes` completes to `page`, up to the first bad one.
    pub fn feed(&mut self, bytes: Vec<u8>, page: &mut Page) -> Flow<()> {
        self.decoder.decode(bytes, &mut self.pending);
        if self.unfinished.as_mut().is_some_and(|object| !object.worth_parsing(&self.pending)) {
            return Ok(());
        }
        self.parse(page, false)
    }

    pub fn finish(&mut self, page: &mut Page) -> Flow<()> {
        self.decoder.finish(&mut self.pending);
        self.parse(page, true)?;
        if matches!(self.place, Place::ArrayStart | Place::AfterComma | Place::AfterElement) {
            let message = format!("line {}: the array is not closed", self.line);
            return Err(invalid(message, "the input may be cut short; end it with ']'"));
        }
        Ok(())
    }

    fn parse(&mut self, page: &mut Page, last: bool) -> Flow<()> {
        let mut text = std::mem::take(&mut self.pending);
        let mut at = 0;
        self.unfinished = None;
        let outcome = loop {
            at = skip_space(&text, at);
            if at == text.len() {
                break Ok(());
            }
            match self.item(&text, at, page) {
                Ok(end) => at = end,
                Err(Problem::Event(halt)) => break Err(halt),
                Err(Problem::Json(Fault { kind: FaultKind::Unfinished, .. }))
                    if text.len() - at > INPUT_OBJECT_BYTES =>
                {
                    break Err(too_large());
                }
                Err(Problem::Json(Fault { kind: FaultKind::Unfinished, .. })) if !last => {
                    self.unfinished =
                        Some(Unfinished { parsed: text.len() - at, ..Unfinished::default() });
                    break Ok(());
                }
                Err(Problem::Json(fault)) => break Err(fault.about("the object", &text, at)),
            }
        };
        self.line += memchr::memchr_iter(b'\n', &text[..at]).count() as u64;
        text.drain(..at);
        self.pending = text;
        outcome.map_err(|halt| halt.at(format!("line {}", self.line)))
    }

    /// Passes one object or one mark between objects.
    fn item(&mut self, text: &[u8], at: usize, page: &mut Page) -> Result<usize, Problem> {
        use Place::*;
        let (end, place) = match (text[at], self.place) {
            (b'{', Start | Stream) => (self.object(text, at, page)?, Stream),
            (b'{', ArrayStart | AfterComma) => (self.object(text, at, page)?, AfterElement),
            (b'[', Start) => (at + 1, ArrayStart),
            (b',', AfterElement) => (at + 1, AfterComma),
            (b']', ArrayStart | AfterElement) => (at + 1, AfterArray),
            // Files that were joined keep their BOMs.
            (_, place) if text[at..].starts_with(BOM) => (at + BOM.len(), place),
            _ if BOM.starts_with(&text[at..]) => {
                return Err(Fault::expected(text, text.len(), "").into());
            }
            (0, _) => return Err(Fault::expected(text, at, "an object").into()),
            (_, place) => {
                let expected = match place {
                    AfterElement => "',' or ']'",
                    AfterArray => "nothing after the array",
                    _ => "a JSON object",
                };
                let remedy = "give one object per line, such as {\"type\":\"t\",\"payload\":{}}, or one array of them";
                return Err(Problem::Event(invalid(format!("expected {expected}"), remedy)));
            }
        };
        self.place = place;
        Ok(end)
    }

    fn object(&mut self, text: &[u8], start: usize, page: &mut Page) -> Result<usize, Problem> {
        let [mut event_type, mut worker, mut project, mut key] = [const { None }; 4];
        let (mut job, mut has_payload) = (None, false);
        let mut at = skip_space(text, start + 1);
        let mut more = text.get(at) != Some(&b'}');
        while more {
            if text.get(at) != Some(&b'"') {
                return Err(Fault::expected(text, at, "a key in double quotes").into());
            }
            let (field, end) = string(text, at)?;
            at = skip_space(text, end);
            if text.get(at) != Some(&b':') {
                return Err(Fault::expected(text, at, "':'").into());
            }
            at = skip_space(text, at + 1);
            let ignored = &mut self.ignored;
            match &*field {
                b"type" => (event_type, at) = name(text, at, "type", ignored)?,
                b"worker_id" => (worker, at) = name(text, at, "worker_id", ignored)?,
                b"project" => (project, at) = name(text, at, "project", ignored)?,
                b"key" => (key, at) = name(text, at, "key", ignored)?,
                b"job_id" => (job, at) = job_number(text, at, ignored)?,
                b"payload" => {
                    self.payload.clear();
                    (has_payload, at) = (true, compact_value(text, at, &mut self.payload)?);
                }
                _ => at = other_value(text, at, ignored)?,
            }
            at = skip_space(text, at);
            match text.get(at) {
                Some(b',') => at = skip_space(text, at + 1),
                Some(b'}') => more = false,
                _ => return Err(Fault::expected(text, at, "',' or '}'").into()),
            }
        }
        if at - start >= INPUT_OBJECT_BYTES {
            return Err(Problem::Event(too_large()));
        }
        let defaults = self.defaults.fields();
        let fields = Fields {
            event_type: event_type.as_deref().or(defaults.event_type),
            worker: worker.as_deref().or(defaults.worker),
            project: project.as_deref().or(defaults.project),
            key: key.as_deref(),
            job: job.or(defaults.job),
            payload: if has_payload { &self.payload } else { defaults.payload },
        };
        fields.add_to(page).map_err(Problem::Event)?;
        Ok(at + 1)
    }
}

type Text<'a> = Cow<'a, [u8]>;

#[inline]
fn string(text: &[u8], start: usize) -> Result<(Text<'_>, usize), Fault> {
    let (end, verbatim) = string_end(text, start)?;
    if verbatim {
        return Ok((Cow::Borrowed(&text[start + 1..end - 1]), end));
    }
    let decoded: String = serde_json::from_slice(&text[start..end])
        .map_err(|_| Fault { kind: FaultKind::Escape, at: start })?;
    Ok((Cow::Owned(decoded.into_bytes()), end))
}

/// Reads a value into `out`. It is whole only if something follows: more digits may yet come.
fn other_value(text: &[u8], start: usize, out: &mut Vec<u8>) -> Result<usize, Fault> {
    out.clear();
    let end = compact_value(text, start, out)?;
    if end == text.len() { Err(Fault::expected(text, end, "")) } else { Ok(end) }
}

#[inline]
fn name<'a>(
    text: &'a [u8],
    start: usize,
    field: &str,
    scratch: &mut Vec<u8>,
) -> Result<(Option<Text<'a>>, usize), Problem> {
    if text.get(start) == Some(&b'"') {
        let (name, end) = string(text, start)?;
        return Ok((Some(name), end));
    }
    let end = other_value(text, start, scratch)?;
    if scratch != b"null" {
        return Err(Problem::Event(invalid(
            format!("\"{field}\" is not a string"),
            "put it in double quotes",
        )));
    }
    Ok((None, end))
}

fn job_number(
    text: &[u8],
    start: usize,
    scratch: &mut Vec<u8>,
) -> Result<(Option<u64>, usize), Problem> {
    let end = other_value(text, start, scratch)?;
    let job = std::str::from_utf8(scratch).ok().and_then(limits::parse_position);
    if job.is_none() && scratch != b"null" {
        let remedy = "give a whole number from 1 up, with no quotes";
        return Err(Problem::Event(invalid("\"job_id\" is not a job number", remedy)));
    }
    Ok((job, end))
}

/// Follows the brackets of an object that is still arriving, so that a large one is not parsed
/// anew for every piece.
#[derive(Default)]
struct Unfinished {
    /// Its length at the last parse.
    parsed: usize,
    followed: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Unfinished {
    /// Below this size a parse is cheap, and finds a fault sooner.
    const SMALL_BYTES: usize = 4096;

    fn worth_parsing(&mut self, text: &[u8]) -> bool {
        if self.parsed < Self::SMALL_BYTES || text.len() > (self.parsed * 2).min(INPUT_OBJECT_BYTES)
        {
            return true;
        }
        for &byte in &text[std::mem::replace(&mut self.followed, text.len())..] {
            match (self.in_string, byte) {
                _ if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => self.in_string = !self.in_string,
                (false, b'{' | b'[') => self.depth += 1,
                (false, b'}' | b']') if self.depth <= 1 => return true,
                (false, b'}' | b']') => self.depth -= 1,
                _ => {}
            }
        }
        false
    }
}
