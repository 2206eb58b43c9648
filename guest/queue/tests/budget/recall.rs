//! What the component recalls of a store is what that store would say.

use std::rc::Rc;

use evq_guest::store::{Recalling, Store};
use evq_guest::wit::{
    Change, ClaimState, Entry, Intent, Lease, LeasesQuery, Mark, Page, Query, Read, Rows,
    UnfinishedQuery,
};
use fastrand::Rng;

use crate::meter::Meter;
use crate::states::push;
use crate::tables::{Tables, only_row};

const WRITE: Intent = Intent { write: true, durable: false, create: true };

fn store_with(events: u64) -> (Rc<Meter>, Recalling) {
    let mut tables = Tables::default();
    (0..events).for_each(|_| push(&mut tables, "t"));
    let meter = Rc::new(Meter::new(tables, 0));
    (meter.clone(), Recalling::new(meter))
}

fn lease(group: &str, event: u64, state: ClaimState, due_at_ms: u64) -> Change {
    Change::PutLease(Lease {
        group: group.into(),
        event,
        state,
        worker: "w".into(),
        token: due_at_ms,
        attempt: 1,
        max_attempts: 1,
        backoff_ms: 0,
        lease_ms: 0,
        claimed_at_ms: 0,
        changed_at_ms: 0,
        due_at_ms,
        error: None,
    })
}

fn mark(event: u64) -> Change {
    Change::PutMark(Mark { event, worker: "w".into(), claimed_at: 0 })
}

/// The reads of a claim that comes to an event.
fn reads_at(group: &str, event: u64, key: String, after_due_at_ms: u64, limit: u32) -> Vec<Read> {
    let group = String::from(group);
    vec![
        Read::Value(key),
        Read::Log(Query::after(event - 1, 1)),
        Read::Leases(LeasesQuery { group: group.clone(), events: vec![event] }),
        Read::Marks(vec![event]),
        Read::Unfinished(UnfinishedQuery { group, after_due_at_ms, after_event: 0, limit }),
    ]
}

/// Draws names and events, mostly the usual group and an event near a position.
struct Dice {
    rng: Rng,
    position: u64,
}

impl Dice {
    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn group(&mut self) -> &'static str {
        if self.one_in(20) { "other" } else { "usual" }
    }

    fn event(&mut self) -> u64 {
        if self.one_in(4) { self.position + self.rng.u64(..9) - 4 } else { self.position }
    }

    fn key(&mut self) -> String {
        self.rng.u8(..12).to_string()
    }

    fn change(&mut self) -> Change {
        let state = [ClaimState::Held, ClaimState::Done, ClaimState::Done][self.rng.usize(..3)];
        let length = if self.one_in(9) { 5000 } else { self.rng.usize(..9) };
        match self.rng.u8(..60) {
            0 => Change::Prune(self.event()),
            1 => Change::DeleteLease((self.group().into(), self.event())),
            2..6 => Change::DeleteMark(self.event()),
            6..10 => Change::DeleteRecord(self.key()),
            10..20 => mark(self.event()),
            20..35 => Change::PutRecord(Entry { key: self.key(), value: "v".repeat(length) }),
            _ => lease(self.group(), self.event(), state, self.rng.u64(..5)),
        }
    }

    fn reads(&mut self) -> Vec<Read> {
        reads_at(self.group(), self.event(), self.key(), self.rng.u64(..2), self.rng.u32(..20))
    }
}

/// A scan's `reached` may stop anywhere before the next event, so only its least value is compared.
fn comparable(rows: Rows) -> Rows {
    match rows {
        Rows::Scan(mut scan) => {
            scan.reached = scan.events.last_id().unwrap_or(scan.reached);
            Rows::Scan(scan)
        }
        rows => rows,
    }
}

#[test]
fn every_read_gives_what_the_tables_hold() {
    for seed in 0..300 {
        let mut dice = Dice { rng: Rng::with_seed(seed), position: 5 };
        let (meter, store) = store_with(dice.rng.u64(..100));
        let check = |reads: Vec<Read>, results: Vec<Rows>| {
            for (read, rows) in reads.iter().zip(results) {
                let stored = comparable(meter.tables.borrow().read(read));
                assert_eq!(comparable(rows), stored, "seed {seed}: {read:?}");
            }
        };
        for _ in 0..100 {
            if dice.one_in(15) {
                meter.tables.borrow_mut().apply(&dice.change());
                meter.undisturbed.set(false);
            }
            let intent = Intent { write: !dice.one_in(9), ..WRITE };
            let reads = dice.reads();
            check(reads.clone(), store.begin_with(intent, None, &reads).unwrap().rows);
            let mut before = None;
            if intent.write && dice.one_in(9) {
                before = Some(meter.tables.borrow().clone());
                let mut source = Tables::default();
                push(&mut source, "appended");
                let row = only_row(&source.log[&1]);
                store.append(&Page::from_iter([row]), false).unwrap();
            }
            let reads = dice.reads();
            check(reads.clone(), store.read_all(&reads).unwrap());
            if intent.write && !dice.one_in(15) {
                store.commit(&[dice.change(), dice.change()], false).unwrap();
            } else {
                store.rollback();
                before.into_iter().for_each(|tables| drop(meter.tables.replace(tables)));
            }
            dice.position += dice.rng.u64(..2);
        }
    }
}

#[test]
fn a_lone_worker_reads_only_its_events_and_those_in_pages() {
    let (meter, store) = store_with(1000);
    for event in 1..=1000 {
        for state in [ClaimState::Held, ClaimState::Done] {
            let mut reads = reads_at("usual", event, "key".into(), 0, 2);
            reads.retain(|read| state == ClaimState::Held || matches!(read, Read::Leases(_)));
            store.begin_with(WRITE, None, &reads).unwrap();
            store.commit(&[mark(event), lease("usual", event, state, 1)], false).unwrap();
        }
    }
    let cost = meter.cost.take();
    let calls_to_read = cost.calls - 4 * 1000;
    assert!(calls_to_read < 60 && cost.rows < 1020, "{cost:?}");
}
