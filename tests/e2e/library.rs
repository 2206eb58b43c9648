//! `evq::Queue`, sharing a file with the command.

use std::sync::mpsc;
use std::time::Duration;

use evq::{
    ClaimState, ErrorKind, Feed, Filter, List, NewEvent, Next, Options, Queue, Ticket, Watch,
};

use crate::support::*;

fn open(place: &Place) -> Queue {
    Queue::open(place.path("events.db")).unwrap()
}

#[test]
fn events_pass_between_the_library_and_the_command() {
    let place = Place::new();
    let mut queue = open(&place);
    let event = NewEvent::new("a.b", "w").payload("[1.10, 2]").project("p").job(3).key("k");
    let pushed = queue.push_all([event.clone(), event]).unwrap();
    assert_eq!(
        pushed.iter().map(|one| (one.id, one.duplicate)).collect::<Vec<_>>(),
        [(1, false), (1, true)]
    );
    assert_eq!(place.push("c"), 2);
    let listed = queue
        .list(&List::new().filter(Filter::new().event_type("a.*")))
        .unwrap()
        .map(Result::unwrap)
        .collect::<Vec<_>>();
    let [event] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!(
        (&*event.payload, &*event.project, event.job, event.worker.as_deref()),
        ("[1.10,2]", "p", Some(3), Some("w"))
    );

    let error = queue.push(NewEvent::new("t", "w").payload("{")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    place.run("push --worker w --type t --payload {").ends(1, &error.to_string());
}

#[test]
fn the_event_in_hand_comes_again_unless_the_watch_is_finished() {
    let place = Place::new();
    place.fill("t", 5);
    let mut queue = open(&place);
    assert_eq!(queue.watch("w", &Watch::new()).unwrap().nth(2).unwrap().unwrap().id, 3);
    assert_eq!(queue.cursor("w").unwrap(), 2);
    let mut events = queue.watch("w", &Watch::new()).unwrap();
    assert_eq!(events.next().unwrap().unwrap().id, 3);
    events.finish().unwrap();
    assert_eq!(place.cursor("w"), 3);
}

#[test]
fn another_thread_can_stop_a_wait() {
    let place = Place::new();
    place.push("t");
    let (sender, received) = mpsc::channel();
    let warn = sender.clone();
    let mut queue = Queue::open_with(
        place.path("events.db"),
        Options::new().on_warning(move |text| warn.send(text.to_owned()).unwrap()),
    )
    .unwrap();
    queue.set_cursor("far", 9).unwrap();
    assert!(received.recv().unwrap().contains("past the end"));
    let stopper = queue.stopper().unwrap();
    let watcher = std::thread::spawn(move || {
        queue
            .watch("w", &Watch::new())
            .unwrap()
            .for_each(|event| sender.send(event.unwrap().event_type).unwrap());
        queue.push(NewEvent::new("last", "w")).unwrap().id
    });
    assert_eq!(received.recv().unwrap(), "t");
    stopper.stop();
    assert_eq!((watcher.join().unwrap(), place.cursor("w")), (2, 1));
}

#[test]
fn leases_and_batches_can_be_finished_by_either() {
    let place = Place::new();
    place.fill("t", 2);
    let (mut queue, next) = (open(&place), Next::new().backoff(Duration::ZERO));
    let lease = queue.claim_next("x", &next).unwrap().unwrap();
    assert_eq!(queue.renew(lease.ticket(), None).unwrap().state, ClaimState::Held);
    assert_eq!(queue.fail(lease.ticket(), "why").unwrap().error.as_deref(), Some("why"));
    let token = place.json("claim --worker y --next")["token"].as_u64().unwrap();
    assert_eq!(queue.release(lease.ticket()).unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(queue.done(Ticket::new("default", 1, token)).unwrap().state, ClaimState::Done);
    assert_eq!((queue.claim("x", 1).unwrap(), queue.claim("x", 2).unwrap()), (false, true));
    assert_eq!(queue.check_claim(1).unwrap().unwrap().worker, "y");

    let batch = queue.take(&Feed::new().max_batch(1), Duration::ZERO).unwrap().unwrap();
    place.ok(&format!("ack {}", batch.delivery_id));
    assert!(queue.ack(place.json("take")["delivery_id"].as_str().unwrap()).unwrap().moved);
    assert!(queue.take(&Feed::new(), Duration::ZERO).unwrap().is_none());
}
