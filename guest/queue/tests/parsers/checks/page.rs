//! The packed layout of a page, against the table in `wit/queue/types.wit`.

use evq_guest::page::Row;
use evq_guest::wit::Page;

/// The first two bytes, little-endian, say how many of the rest are headers. Then comes the text.
pub fn check(input: &[u8]) {
    let Some((length, rest)) = input.split_first_chunk() else { return };
    let (headers, text) = rest.split_at(usize::from(u16::from_le_bytes(*length)).min(rest.len()));
    let page = Page { headers: headers.into(), text: text.into() };
    let rows = reference(headers, text);
    assert_eq!(page.rows().collect::<Vec<_>>(), rows);

    let packed: Page = rows.iter().copied().collect();
    assert_eq!(reference(&packed.headers, &packed.text), rows);
    assert!(packed.headers.chunks(56).all(|header| header[52..] == [0; 4]), "reserved bytes");
    assert_eq!((packed.len(), packed.last_id()), (rows.len(), rows.last().map(|row| row.id)));
    for index in (0..=rows.len()).chain([usize::MAX]) {
        assert_eq!(packed.id_at(index), rows.get(index).map(|row| row.id));
    }
}

/// The events up to the first that is not all there.
fn reference<'a>(headers: &[u8], text: &'a [u8]) -> Vec<Row<'a>> {
    let mut text_at = 0;
    let row = |header: &[u8; 56]| {
        let number = |at: usize, bytes: usize| {
            header[at..at + bytes].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let mut string = |length_at| {
            let start = text_at;
            text_at += number(length_at, 4) as usize;
            text.get(start..text_at)
        };
        Some(Row {
            id: number(0, 8),
            seconds: number(8, 8) as i64,
            job: number(16, 8),
            nanos: number(24, 4) as u32,
            flags: number(28, 4) as u32,
            event_type: string(32)?,
            worker: string(36)?,
            project: string(40)?,
            key: string(44)?,
            payload: string(48)?,
        })
    };
    headers.as_chunks().0.iter().map_while(row).collect()
}
