//! A list of numbered jobs that survives a crash. docs/components.md says how to build and run it.
//!
//!     todo FILE add COUNT    pushes so many jobs
//!     todo FILE work         does the jobs, and ends once none has come for a while

use evq::ready::queue::{Error, ErrorKind, Filter, NewEvent, Queue, Search};

wit_bindgen::generate!({ path: "../../wit/ready", world: "application" });

/// A job whose worker has died comes again after this long.
const LEASE_MS: u64 = 1000;

fn add(queue: &Queue, count: u32) -> Result<(), Error> {
    let job = |number| NewEvent {
        event_type: "job".into(),
        worker: "todo".into(),
        payload: format!(r#"{{"number":{number}}}"#),
        project: None,
        key: None,
        lane: None,
        priority: None,
        delay_ms: None,
        cause: None,
    };
    queue.push(&Vec::from_iter((1..=count).map(job))).map(drop)
}

fn work(queue: &Queue) -> Result<(), Error> {
    let search = Search {
        worker: "todo".into(),
        group: None,
        filter: Filter { types: vec!["job".into()], conditions: Vec::new(), project: None },
        lease_ms: Some(LEASE_MS),
        max_attempts: Some(100),
        backoff_ms: Some(0),
        wait_ms: Some(2 * LEASE_MS),
    };
    while let Some(lease) = queue.claim(&search, 1)?.pop() {
        match queue.done(&lease.ticket, None) {
            Ok(()) => println!("did job {}", lease.event.id),
            // The lease has lapsed, and the job is another worker's now.
            Err(error) if error.kind == ErrorKind::Conflict => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [file, "add", count] => Ok(add(&Queue::open(Some(file))?, count.parse()?)?),
        [file, "work"] => Ok(work(&Queue::open(Some(file))?)?),
        _ => Err("usage: todo FILE add COUNT, or todo FILE work".into()),
    }
}
