//! Connects a `Filter` to evq, which then asks about a whole page of events in one call.
//! There is nothing here to change.

/// An event to judge.
#[allow(dead_code, reason = "a filter reads only some fields")]
pub struct Event<'a> {
    pub id: u64,
    /// Unix seconds.
    pub timestamp: i64,
    pub event_type: &'a str,
    /// Empty if the event has none.
    pub worker: &'a str,
    pub project: &'a str,
    pub job: Option<u64>,
    /// Compact JSON text.
    pub payload: &'a str,
}

pub trait Filter: Sized {
    /// Gets the text after `=` in `--filter FILE=CONFIG`. An error says what is wrong with it.
    fn configure(config: String) -> Result<Self, String>;

    /// The types to see, such as `task.*`. None is all.
    fn types(&self) -> Vec<String> {
        Vec::new()
    }

    /// An event may be shown more than once, and not in order.
    fn accept(&mut self, event: &Event) -> Result<bool, String>;
}

const HEADER_BYTES: usize = 56;

/// The events of a page, whose layout `evq:queue/types` describes.
pub fn events<'a>(headers: &'a [u8], mut text: &'a str) -> impl Iterator<Item = Event<'a>> {
    headers.as_chunks::<HEADER_BYTES>().0.iter().map(move |header| {
        let number = |at: usize| u64::from_le_bytes(header.as_chunks().0[at / 8]);
        let mut string = |at: usize| {
            let length = u32::from_le_bytes(header.as_chunks().0[at / 4]);
            let (string, rest) = text.split_at(length as usize);
            text = rest;
            string
        };
        let [event_type, worker, project, _, payload] =
            [string(32), string(36), string(40), string(44), string(48)];
        Event {
            id: number(0),
            timestamp: number(8) as i64,
            event_type,
            worker,
            project: if project.is_empty() { "default" } else { project },
            job: Some(number(16)).filter(|&job| job != 0),
            payload,
        }
    })
}

/// Exports a type that implements `Filter`. It must follow `wit_bindgen::generate!`.
macro_rules! export_filter {
    ($filter:ty) => {
        const _: () = {
            use exports::evq::filter::plugin as single;
            use plugin::Filter as _;

            thread_local! {
                static FILTER: std::cell::RefCell<Option<$filter>> = const { std::cell::RefCell::new(None) };
            }

            fn with_filter<T>(body: impl FnOnce(&mut $filter) -> T) -> T {
                FILTER.with_borrow_mut(|filter| body(filter.as_mut().expect("it is configured first")))
            }

            struct Exports;

            impl single::Guest for Exports {
                fn configure(config: String) -> Result<Vec<String>, String> {
                    FILTER.set(Some(<$filter>::configure(config)?));
                    Ok(with_filter(|filter| filter.types()))
                }

                fn accept(event: single::Event) -> Result<bool, String> {
                    let single::Event { id, timestamp, job, .. } = event;
                    let event = plugin::Event {
                        id,
                        timestamp,
                        event_type: &event.event_type,
                        worker: &event.worker,
                        project: &event.project,
                        job,
                        payload: &event.payload,
                    };
                    with_filter(|filter| filter.accept(&event))
                }
            }

            impl exports::evq::filter_pages::pages::Guest for Exports {
                fn accept_page(headers: Vec<u8>, text: String) -> Vec<u8> {
                    with_filter(|filter| {
                        let events = plugin::events(&headers, &text);
                        events.map_while(|event| filter.accept(&event).ok()).map(u8::from).collect()
                    })
                }
            }

            export!(Exports);
        };
    };
}
pub(crate) use export_filter;
