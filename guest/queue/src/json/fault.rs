//! What is wrong with text that is not JSON, in words that name the cause.

use crate::error::{Halt, invalid};
use crate::limits::NESTING;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The text ends inside a value; more of it may mend that.
    Unfinished,
    Expected(&'static str),
    /// Another value follows where only one may stand.
    SecondValue,
    Control,
    Escape,
    Encoding,
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// The offset of the byte at fault.
    pub at: usize,
}

const SAVE_AS_UNICODE: &str = "save it as UTF-8, or as UTF-16 with a BOM";
const COLOUR: (&str, &str) =
    ("terminal colour codes", "turn colour off in the program that wrote it, as with `jq -M`");

impl Fault {
    /// The fault for finding something other than `expected` at `at`.
    pub fn expected(text: &[u8], at: usize, expected: &'static str) -> Self {
        let kind =
            if at < text.len() { FaultKind::Expected(expected) } else { FaultKind::Unfinished };
        Fault { kind, at }
    }

    /// As an error about `subject`, whose text began at offset `start`.
    pub fn about(self, subject: &str, text: &[u8], start: usize) -> Halt {
        let (before, rest) = text.split_at(self.at.min(text.len()));
        let expected;
        let (cause, remedy) = match self.kind {
            _ if rest.starts_with(&[0]) => ("a NUL byte", SAVE_AS_UNICODE),
            FaultKind::Unfinished => ("it ends too early", "close its quotes and brackets"),
            FaultKind::Expected(what) => {
                expected = format!("expected {what}");
                other_format(rest).unwrap_or((&expected, syntax_remedy(before, rest)))
            }
            FaultKind::SecondValue => (
                "a second value, as in NDJSON,",
                "give one value, or make an event of each object with `push --stdin --whole`",
            ),
            FaultKind::Control if rest.starts_with(b"\x1b[") => COLOUR,
            FaultKind::Control => {
                ("a line break or control character in a string", "escape it, as in \\n")
            }
            FaultKind::Escape => ("an unknown escape", "write a backslash as \\\\"),
            FaultKind::Encoding => ("text that is not UTF-8", SAVE_AS_UNICODE),
            FaultKind::TooDeep => {
                let message = format!("{subject} has nesting past the limit of {NESTING} levels");
                return invalid(message, "flatten it, or send it as a string");
            }
        };
        let before = &before[start..];
        let line = match before.iter().filter(|&&byte| byte == b'\n').count() {
            0 => String::new(),
            breaks => format!(", on its line {}", breaks + 1),
        };
        invalid(
            format!("{subject} is not valid JSON: {cause} at byte {}{line}", before.len() + 1),
            remedy,
        )
    }
}

/// The name of what `text` begins with, and a remedy, if that is often taken for JSON.
pub fn other_format(text: &[u8]) -> Option<(&'static str, &'static str)> {
    Some(match text {
        [0x1f, ..] => ("gzip data", "unpack it first, as with `gunzip -c`"),
        [b'(', 0xb5, b'/', ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', ..]
        | [b'P', b'K', 3, 4, ..] => ("compressed data", "unpack it first"),
        [0x1b, ..] => COLOUR,
        [0x1e, ..] => (
            "a json-seq record separator",
            "leave out `--seq`, or remove the separators with `tr -d '\\036'`",
        ),
        [b'#', ..] | [b'/', b'/' | b'*', ..] => ("a comment", "JSON has no comments; remove it"),
        [b'`', ..] | [b'~', b'~', b'~', ..] => ("a Markdown fence", "remove the fence's lines"),
        _ if memchr::memmem::find(text, b"\n```").is_some() => {
            ("prose before a Markdown fence", "keep only what stands inside the fence")
        }
        _ => return None,
    })
}

/// Guesses the slip from what stands at the fault.
fn syntax_remedy(before: &[u8], rest: &[u8]) -> &'static str {
    match (before.trim_ascii_end().last(), rest) {
        (Some(b','), [b'}' | b']', ..]) => "remove the comma before it",
        (_, [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..]) => {
            "JSON has no NaN or Infinity; use null"
        }
        (_, [b'{' | b'[' | b'}' | b']' | b'"' | b',', ..]) => {
            "check its brackets, commas and colons"
        }
        _ => "JSON needs double quotes around keys and strings, as in {\"a\":1} or \"text\"",
    }
}
