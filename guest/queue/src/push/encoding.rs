//! Turns input into UTF-8, whatever pieces it arrives in.

/// Never valid in UTF-8. It stands for broken UTF-16, so that the JSON check names the place.
const BROKEN: u8 = 0xff;

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Utf8,
    Utf16 { big_endian: bool },
}

#[derive(Default)]
pub struct Decoder {
    encoding: Option<Encoding>,
    /// The start of a BOM or a character whose rest has not come.
    held: Vec<u8>,
}

impl Decoder {
    /// Appends `bytes` to `out` as UTF-8, without a leading BOM.
    pub fn decode(&mut self, mut bytes: Vec<u8>, out: &mut Vec<u8>) {
        if !self.held.is_empty() {
            self.held.append(&mut bytes);
            bytes = std::mem::take(&mut self.held);
        }
        let (encoding, bom) = match (self.encoding, &bytes[..]) {
            (Some(encoding), _) => (encoding, 0),
            (None, [] | [0xff | 0xfe | 0xef] | [0xef, 0xbb]) => return self.held = bytes,
            (None, [0xff, 0xfe, ..]) => (Encoding::Utf16 { big_endian: false }, 2),
            (None, [0xfe, 0xff, ..]) => (Encoding::Utf16 { big_endian: true }, 2),
            (None, [0xef, 0xbb, 0xbf, ..]) => (Encoding::Utf8, 3),
            (None, _) => (Encoding::Utf8, 0),
        };
        self.encoding = Some(encoding);
        match encoding {
            Encoding::Utf8 if out.is_empty() && bom == 0 => *out = bytes,
            Encoding::Utf8 => out.extend_from_slice(&bytes[bom..]),
            Encoding::Utf16 { big_endian } => self.decode_utf16(&bytes[bom..], big_endian, out),
        }
    }

    fn decode_utf16(&mut self, bytes: &[u8], big_endian: bool, out: &mut Vec<u8>) {
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let mut pairs = bytes.as_chunks::<2>().0;
        if let Some((&last, rest)) = pairs.split_last()
            && (0xd800..0xdc00).contains(&unit(last))
        {
            pairs = rest;
        }
        self.held = bytes[pairs.len() * 2..].to_vec();
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            match character {
                Ok(character) => {
                    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes())
                }
                Err(_) => out.push(BROKEN),
            }
        }
    }

    /// Ends the input.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        if !std::mem::take(&mut self.held).is_empty() {
            out.push(BROKEN);
        }
    }
}
