//! Adding events: `push` and `load`.

mod encoding;
mod event;
mod input;

pub use input::Loader;

use crate::error::{Flow, Halt, invalid, storage};
use crate::json::write_number;
use crate::limits::PAGE_EVENTS;
use crate::task::{Access, Context};
use crate::wit::log::NewEvent;
use crate::wit::{Page, Pushed, Report, Step, Value};
use event::Template;

pub async fn push(cx: &Context, events: Vec<NewEvent>) -> Flow<()> {
    let (mut page, several) = (Page::empty(), events.len() > 1);
    for (index, event) in events.into_iter().enumerate() {
        let added = Template::new(event).and_then(|event| event.fields().add_to(&mut page));
        added
            .map_err(|halt| if several { halt.at(format!("event {}", index + 1)) } else { halt })?;
    }
    answer(cx, append(cx, &page).await?).await
}

pub async fn load(cx: &Context, defaults: NewEvent, atomic: bool) -> Flow<()> {
    if defaults.key.is_some() {
        return Err(invalid(
            "one key cannot stand for many events",
            "drop --key and give each object its own \"key\"",
        ));
    }
    let mut loader = Loader::new(defaults)?;
    if atomic {
        let outcome = load_all(cx, &mut loader).await;
        if cx.holds_transaction.take() {
            cx.store.rollback();
        }
        return outcome;
    }
    let mut page = Page::empty();
    loop {
        let (ended, parsed) = read_piece(cx, &mut loader, &mut page).await;
        match answer(cx, append(cx, &page).await?).await {
            Err(Halt::ReaderLeft) => return parsed.and(refuse_rest(cx, &mut loader, ended).await),
            answered => answered.and(parsed)?,
        }
        if ended {
            return Ok(());
        }
    }
}

/// Replaces `page` with the events in the next piece of input, up to any bad one.
/// Answers whether the input has ended.
async fn read_piece(cx: &Context, loader: &mut Loader, page: &mut Page) -> (bool, Flow<()>) {
    page.headers.clear();
    page.text.clear();
    // A signal is reported once, perhaps beside other news, and the host may wait long for input.
    if let Err(halt) = cx.check_signals() {
        return (false, Err(halt));
    }
    cx.ask(Step::ReadInput).await;
    match cx.reply(|report| matches!(report, Report::Input(_) | Report::InputEnded(_))) {
        Some(Report::Input(bytes)) => (false, loader.feed(bytes, page)),
        Some(Report::InputEnded(None)) => (true, loader.finish(page)),
        Some(Report::InputEnded(Some(cause))) => (
            true,
            Err(storage(format!("the input could not be read: {cause}"), "check its source")),
        ),
        _ => (false, cx.check()),
    }
}

/// With nobody to tell the ids to, storing more would leave the caller unsure what was stored.
async fn refuse_rest(cx: &Context, loader: &mut Loader, mut ended: bool) -> Flow<()> {
    let (line, mut page) = (loader.line(), Page::empty());
    while !ended {
        let parsed;
        (ended, parsed) = read_piece(cx, loader, &mut page).await;
        if parsed.is_err() || !page.is_empty() {
            return Err(storage(
                format!(
                    "the output was closed with input left; nothing from line {line} on was stored"
                ),
                "keep reading the ids, or send them to /dev/null",
            ));
        }
    }
    Ok(())
}

async fn load_all(cx: &Context, loader: &mut Loader) -> Flow<()> {
    // Results as runs of consecutive ids, so that memory does not grow with the input.
    let mut runs: Vec<(Pushed, u64)> = Vec::new();
    let (mut page, mut ended) = (Page::empty(), false);
    while !ended {
        let parsed;
        (ended, parsed) = read_piece(cx, loader, &mut page).await;
        parsed?;
        if page.is_empty() {
            continue;
        }
        if !cx.holds_transaction.get() {
            let begin =
                || cx.store.begin(cx.intent(Access::Create)).inspect_err(|_| cx.store.rollback());
            cx.retry(|| Ok(begin()?)).await?;
            cx.holds_transaction.set(true);
        }
        for pushed in cx.store.append(&page, false)? {
            match runs.last_mut() {
                Some((first, count))
                    if first.duplicate == pushed.duplicate && first.id + *count == pushed.id =>
                {
                    *count += 1;
                }
                _ => runs.push((pushed, 1)),
            }
        }
    }
    if cx.holds_transaction.get() {
        cx.store.commit(&[], true)?;
        cx.holds_transaction.set(false);
    }
    let mut results = runs.into_iter().flat_map(|(first, count)| {
        (first.id..first.id + count).map(move |id| Pushed { id, ..first })
    });
    loop {
        let some: Vec<_> = results.by_ref().take(PAGE_EVENTS as usize).collect();
        if some.is_empty() {
            return Ok(());
        }
        answer(cx, some).await?;
    }
}

async fn append(cx: &Context, page: &Page) -> Flow<Vec<Pushed>> {
    if page.is_empty() {
        return Ok(Vec::new());
    }
    cx.retry(|| Ok(cx.store.append(page, cx.settings.durable)?)).await
}

async fn answer(cx: &Context, results: Vec<Pushed>) -> Flow<()> {
    let Some(last) = results.last().map(|pushed| pushed.id) else { return Ok(()) };
    let step = if cx.typed() {
        Step::Value(Value::Pushed(results))
    } else {
        let mut out = Vec::with_capacity(results.len() * 16);
        for pushed in results {
            out.extend_from_slice(b"{\"id\":");
            write_number(&mut out, pushed.id);
            if pushed.duplicate {
                out.extend_from_slice(b",\"duplicate\":true");
            }
            out.extend_from_slice(b"}\n");
        }
        Step::Write(out)
    };
    cx.send(step).await.map_err(|cut| cut.halt.at(format!("stored through id {last}")))
}
