//! Generators of input that is valid, or nearly so.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// The input as it is, or half the time with a few bytes changed, added or removed, or cut short.
pub fn damaged<T>(inputs: impl Strategy<Value = T>) -> impl Strategy<Value = Vec<u8>>
where
    T: Into<Vec<u8>> + std::fmt::Debug,
{
    let byte = prop_oneof![any::<u8>(), select(&b"\"\\{}[],:/-+.0eu \n\x0b\0"[..])];
    let edits = prop_oneof![Just(Vec::new()), vec((0..4, any::<Index>(), byte), 1..3)];
    (inputs, edits).prop_map(|(input, edits)| {
        let mut bytes = input.into();
        for (kind, index, byte) in edits {
            let at = index.index(bytes.len() + 1);
            match kind {
                0 if at < bytes.len() => bytes[at] = byte,
                1 if at < bytes.len() => drop(bytes.remove(at)),
                2 => bytes.truncate(at),
                _ => bytes.insert(at, byte),
            }
        }
        bytes
    })
}

fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", "", " ", "\n", "\r\n\t "][..])
}

fn string() -> impl Strategy<Value = String> {
    const ESCAPES: [&str; 7] =
        [r#"\""#, r"\\", r"\/", r"\n", r"\u0000", r"\u00E9", r"\ud83d\ude00"];
    let piece = prop_oneof![
        40 => "[a-z {}\\[\\],:]{0,12}",
        20 => select(&["é", "😀", "\u{7f}", "\u{85}", "\u{2028}", "\u{2029}"][..]).prop_map(String::from),
        20 => select(&ESCAPES[..]).prop_map(String::from),
        1 => select(&[r"\ud83d", r"\ude00", r"\x", "\t"][..]).prop_map(String::from),
    ];
    vec(piece, 0..4).prop_map(|pieces| format!("\"{}\"", pieces.concat()))
}

fn object(fields: impl Strategy<Value = Vec<(String, String)>>) -> impl Strategy<Value = String> {
    (fields, space(), space()).prop_map(|(fields, a, b)| {
        let fields: Vec<_> =
            fields.iter().map(|(key, value)| format!("{key}{a}:{b}{value}{a}")).collect();
        format!("{{{b}{}}}", fields.join(&format!(",{b}")))
    })
}

fn array(items: impl Strategy<Value = Vec<String>>) -> impl Strategy<Value = String> {
    (items, space(), space())
        .prop_map(|(items, a, b)| format!("[{a}{}{b}]", items.join(&format!("{b},{a}"))))
}

fn value() -> BoxedStrategy<String> {
    let number = r"-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,3})?([eE][+-]?[0-9]{1,3})?";
    let leaf = prop_oneof![string(), number, "true|false|null"];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![array(vec(inner.clone(), 0..4)), object(vec((string(), inner), 0..4))]
    })
    .boxed()
}

pub fn payload() -> impl Strategy<Value = String> {
    let nested = |(objects, inner): (Vec<bool>, String)| {
        let open = objects.iter().map(|&object| if object { "{\"k\":" } else { "[" });
        let close = objects.iter().rev().map(|&object| if object { "}" } else { "]" });
        open.chain([inner.as_str()]).chain(close).collect()
    };
    prop_oneof![
        4 => (space(), value(), space()).prop_map(|(a, value, b)| format!("{a}{value}{b}")),
        1 => (vec(any::<bool>(), 511..514), r"0|\[\]").prop_map(nested),
    ]
}

pub fn bulk_input() -> impl Strategy<Value = String> {
    let field = |key: &str, value: BoxedStrategy<String>| (Just(format!("\"{key}\"")), value);
    let other = prop_oneof![
        8 => field("payload", value()),
        3 => field("worker_id", string().boxed()),
        3 => field("project", r#""(default|[a-z][a-z._-]{0,5})"|null"#.boxed()),
        3 => field(r"k\u0065y", r#""[a-z]{1,4}"|null"#.boxed()),
        3 => field("job_id", "[1-9][0-9]{0,18}|null".boxed()),
        3 => (string(), value()),
        1 => (r#""(type|project|key|job_id)""#, value()),
    ];
    let fields = (field("type", r#""[a-z.]{1,8}""#.boxed()), vec(other, 0..4))
        .prop_map(|(kind, others)| [vec![kind], others].concat())
        .prop_shuffle();
    let objects = vec(object(fields), 0..5).boxed();
    let stream = (objects.clone(), select(&["\n", "\n", "\r\n", "\n\n", "", "\n\u{feff}"][..]))
        .prop_map(|(objects, between)| objects.join(between));
    // Past 4 KiB, an unfinished object is no longer parsed anew for each piece.
    let large =
        (4200..6000_usize, array(vec(string(), 0..9)), value()).prop_map(|(width, a, b)| {
            format!(r#"{{"type":"t","a":"{:width$}","b":{a},"payload":{b}}}"#, "")
        });
    prop_oneof![stream, array(objects), large]
}

pub fn delivery_id() -> impl Strategy<Value = String> {
    let name = || prop_oneof![20 => "[a-zA-Z0-9][a-z0-9._-]{0,6}", 1 => "a{1023,1026}"];
    let position = || prop_oneof![2 => "[0-2]", 2 => "[0-9]{1,3}", 1 => "922337203685477580[6-9]"];
    (vec(name(), 1..3), position(), position()).prop_map(|(names, from, through)| {
        format!("shelbi-event/{}/{from}-{through}", names.join("/"))
    })
}

pub fn shelbi_log() -> impl Strategy<Value = String> {
    let time = r"[0-9]{4}-[01][0-9]-[0-3][0-9]T12:34:56(\.[0-9]{1,12})?(Z|[+-]0[0-9]:30)";
    let word = prop_oneof![
        4 => "(project|task|workspace|workflow|reason|message|question|supervision|x|)=[a-c=\"é]{0,3}",
        2 => "mode=(zen|off)|(pane|server)_alive=(true|false)",
        1 => "heartbeat|dispatch|send|rebase|zen-dryrun|review-ready",
        2 => "->|[a-z]{1,5}",
    ];
    let gap = select(&[" ", " ", " ", "  ", "\t", "\x0b", "\x0c", "\u{a0}", "\u{2028}"][..]);
    let line = (time, vec((gap, word), 0..8), "\r?\n{1,2}").prop_map(|(time, words, end)| {
        let words: String = words.iter().flat_map(|(gap, word)| [*gap, word]).collect();
        time + &words + &end
    });
    vec(line, 1..4).prop_map(|lines| lines.concat())
}

/// In the form that `checks::page` takes.
pub fn page() -> impl Strategy<Value = Vec<u8>> {
    let event = (any::<[u8; 32]>(), [0..9_u32, 0..9, 0..9, 0..9, 0..40], any::<[u8; 4]>());
    (vec(event, 0..5), vec(any::<u8>(), 0..300)).prop_map(|(events, text)| {
        let mut bytes = (56 * events.len() as u16).to_le_bytes().to_vec();
        for (numbers, lengths, reserved) in events {
            bytes.extend(numbers);
            bytes.extend(lengths.into_iter().flat_map(u32::to_le_bytes));
            bytes.extend(reserved);
        }
        [bytes, text].concat()
    })
}
