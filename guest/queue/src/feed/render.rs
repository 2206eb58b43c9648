//! The JSON of feeds.

use crate::error::Flow;
use crate::json::{Object, write_array, write_number};
use crate::output::{Render, open_list_event};
use crate::page::Row;
use crate::task::Context;
use crate::wit::{Batch, Page, Value};

/// How this store's events look in a feed.
pub fn event_form(cx: &Context) -> Render {
    if cx.store.text_log().is_some() { crate::shelbi::feed_event } else { database_event }
}

fn database_event(out: &mut Vec<u8>, row: &Row) {
    open_list_event(out, row);
    out.extend_from_slice(b",\"cursor\":\"");
    write_number(out, row.id);
    out.extend_from_slice(b"\"}");
}

pub fn write_events(cx: &Context, line: &mut Object, events: &Page) {
    let render = event_form(cx);
    write_array(line.key("events"), events.rows(), |out, row| render(out, &row));
}

pub async fn send_batch(cx: &Context, batch: Batch, ack_command: &[String]) -> Flow<()> {
    cx.answer(batch, Value::Batch, |line, batch| {
        if let Some(id) = &batch.delivery_id {
            line.text("delivery_id", id);
            line.text("project", &batch.project);
            line.object("cursor", |cursor| {
                cursor.digits("from", batch.after);
                cursor.digits("through", batch.through);
            });
            let words = ack_command.iter().map(String::as_str).chain(["ack", id]);
            line.text("ack", &words.map(shell_word).collect::<Vec<_>>().join(" "));
            line.number("attempt", batch.attempt);
            line.flag("more", batch.more);
        } else {
            line.text("project", &batch.project);
        }
        write_events(cx, line, &batch.events);
    })
    .await
}

/// Quotes a word for a POSIX shell.
fn shell_word(word: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./:@+,".contains(&byte);
    if !word.is_empty() && word.bytes().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', "'\\''"))
}
