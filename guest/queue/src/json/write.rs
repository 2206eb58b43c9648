//! Writes compact JSON.

use super::{line_break_escape, plain_run_end};

/// Appends UTF-8 text as a JSON string.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    let plain = plain_run_end(text, 0);
    out.extend_from_slice(&text[..plain]);
    if plain < text.len() {
        write_escaped(out, &text[plain..]);
    }
    out.push(b'"');
}

fn write_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    while let Some(&byte) = text.first() {
        let mut length = 1;
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0c => out.extend_from_slice(b"\\f"),
            0..0x20 => {
                let hex = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                out.extend_from_slice(&[b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]);
            }
            _ => match line_break_escape(text) {
                Some((escape, bytes)) => {
                    out.extend_from_slice(escape);
                    length = bytes;
                }
                None => out.push(byte),
            },
        }
        let plain = plain_run_end(text, length);
        out.extend_from_slice(&text[length..plain]);
        text = &text[plain..];
    }
}

#[inline]
pub fn write_number(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub fn write_array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(b']');
}

/// One object as a line.
pub fn line(fields: impl FnOnce(&mut Object)) -> Vec<u8> {
    let mut out = Vec::with_capacity(256);
    Object::write(&mut out, fields);
    out.push(b'\n');
    out
}

/// An object being written. Its keys need no escapes.
pub struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl Object<'_> {
    pub fn write(out: &mut Vec<u8>, fields: impl FnOnce(&mut Object)) {
        out.push(b'{');
        fields(&mut Object { out, empty: true });
        out.push(b'}');
    }

    /// Writes a key; the caller writes its value.
    pub fn key(&mut self, key: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        self.out.push(b'"');
        self.out.extend_from_slice(key.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    /// A value that is JSON already.
    pub fn raw(&mut self, key: &str, json: &str) {
        self.key(key).extend_from_slice(json.as_bytes());
    }

    pub fn text(&mut self, key: &str, text: &str) {
        write_string(self.key(key), text.as_bytes());
    }

    pub fn number(&mut self, key: &str, value: impl Into<u64>) {
        write_number(self.key(key), value.into());
    }

    /// A number or null.
    pub fn optional(&mut self, key: &str, value: Option<u64>) {
        match value {
            Some(value) => self.number(key, value),
            None => self.raw(key, "null"),
        }
    }

    /// A number in a string, as feeds print their cursors.
    pub fn digits(&mut self, key: &str, value: u64) {
        self.text(key, itoa::Buffer::new().format(value));
    }

    pub fn flag(&mut self, key: &str, value: bool) {
        self.raw(key, if value { "true" } else { "false" });
    }

    pub fn object(&mut self, key: &str, fields: impl FnOnce(&mut Object)) {
        Object::write(self.key(key), fields);
    }

    pub fn objects<T>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        mut fields: impl FnMut(&mut Object, T),
    ) {
        write_array(self.key(key), items, |out, item| Object::write(out, |o| fields(o, item)));
    }
}
