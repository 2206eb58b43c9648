//! A server can lose its last events in a crash, and give their ids to others. No consumer that
//! outlives that may pass the new ones.

use std::rc::Rc;

use evq_guest::wit::Value;

use crate::commands::{self, of_type};
use crate::host::Bill;
use crate::meter::Meter;
use crate::states::{NOW_MS, push};
use crate::tables::Tables;

/// Pushes three events of the type `lost`, and returns the tables with three of `new` in their place.
fn fork(queue: &Meter) -> Tables {
    let mut survivor = queue.tables.borrow().clone();
    for _ in 0..3 {
        push(&mut queue.tables.borrow_mut(), "lost");
        push(&mut survivor, "new");
    }
    survivor
}

fn types(bill: &Bill) -> Vec<&str> {
    let pages = bill.values.iter().filter_map(|value| match value {
        Value::Events(page) => Some(page),
        Value::Batch(batch) => Some(&batch.events),
        _ => None,
    });
    pages.flat_map(|page| page.rows()).map(|row| str::from_utf8(row.event_type).unwrap()).collect()
}

fn empty_queue() -> Rc<Meter> {
    Rc::new(Meter::new(Tables::default(), NOW_MS))
}

#[test]
fn a_pool_looks_again_at_what_it_had_rejected() {
    let queue = &empty_queue();
    let mut pool = commands::work(queue, of_type("new"), 1, None);
    pool.run_until_idle();
    let survivor = fork(queue);
    assert_eq!(pool.run_until_idle().handlers, 0);
    queue.crash_to(survivor);
    assert_eq!(pool.run_until_idle().handlers, 3);
}

#[test]
fn a_watch_saves_no_position_from_before() {
    let queue = &empty_queue();
    let mut watch = commands::watcher(queue, 100);
    watch.run_until_idle();
    queue.survivor.replace(Some(fork(queue)));
    assert_eq!(types(&watch.run_until_idle()), ["lost", "lost", "lost", "new", "new", "new"]);
}

#[test]
fn a_watch_goes_back_before_it_shows_more() {
    let queue = &empty_queue();
    let mut watch = commands::watcher(queue, 100);
    watch.run_until_idle();
    let mut survivor = fork(queue);
    push(&mut survivor, "last");
    watch.run_until_idle();
    queue.crash_to(survivor);
    assert_eq!(types(&watch.run_until_idle()), ["new", "new", "new", "last"]);
}

#[test]
fn a_feed_stores_no_batch_from_before() {
    let queue = &empty_queue();
    commands::take(queue, 10);
    queue.survivor.replace(Some(fork(queue)));
    assert_eq!(types(&commands::take(queue, 10)), ["new", "new", "new"]);
}
