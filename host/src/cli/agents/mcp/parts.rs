//! Cuts long replies into parts, so that one payload cannot fill an agent's context.

use std::collections::VecDeque;

use crate::error::{Error, Result};

const PART_BYTES: usize = 7600;
/// The reply of a claim may have 16 MiB.
const REPLIES_KEPT: usize = 4;

/// The latest replies that were cut, each with its number.
#[derive(Default)]
pub struct Parts(VecDeque<(u64, String)>);

impl Parts {
    /// The whole text if it is short. A part that `part` has returned, with a label, is short.
    pub fn first_part(&mut self, text: String) -> String {
        if text.len() <= PART_BYTES + 400 {
            return text;
        }
        let number = self.0.back().map_or(1, |(last, _)| last + 1);
        let first = cut(number, &text, 0);
        if self.0.len() == REPLIES_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((number, text));
        first
    }

    pub fn part(&self, number: u64, offset: usize) -> Result<String> {
        let (_, text) = self.0.iter().find(|(kept, _)| *kept == number).ok_or_else(|| {
            Error::invalid(format!("reply {number} is not kept"), "call look_up for the event")
        })?;
        if offset >= text.len() {
            let message = format!("reply {number} has only {} bytes", text.len());
            return Err(Error::invalid(message, "give the offset that its last part named"));
        }
        Ok(cut(number, text, text.floor_char_boundary(offset)))
    }
}

fn cut(number: u64, text: &str, start: usize) -> String {
    let end = text.floor_char_boundary(start + PART_BYTES);
    let part = &text[start..end];
    match text.len() - end {
        0 => part.into(),
        left => format!(
            "{part}\n[cut: {left} bytes are left; call more with reply={number} and offset={end}]"
        ),
    }
}
