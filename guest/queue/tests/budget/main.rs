//! Counts the calls, rows and changes that the rules ask of a store, and holds them under a budget
//! in large queues. docs/testing.md describes the budget.

mod backlogs;
mod commands;
mod crowds;
mod host;
mod meter;
mod outcomes;
mod recall;
mod scheduling;
mod setbacks;
mod states;
#[path = "../support/tables.rs"]
mod tables;

use evq_guest::limits::IDLE_SAVE_MS;
use evq_guest::push::EventOptions;
use evq_guest::wit::requests::Action;
use evq_guest::wit::{Filter, Mark, Plugin, Value};

use commands::of_type;
use states::{Crowd, FINISHED, WANTED, push};

fn by_plugin() -> Filter {
    Filter { plugins: vec![Plugin { name: "p".into(), config: String::new() }], ..of_type("bulk") }
}

#[test]
fn a_plugin_judges_each_due_retry_once() {
    for size in [20, 80, 1000, 70_000] {
        let queue = &Crowd::DueRetries.queue(size);
        let mut pool = commands::work(queue, by_plugin(), 1, None);
        let first = pool.run_until_idle();
        assert_eq!(first.judged as u64, size);
        let rows = first.total().rows as u64;
        assert!(rows < 20 * (size + FINISHED + WANTED), "{size} retries cost {rows} rows");
        assert_eq!(pool.run_until_idle().judged, 0, "at the next look");

        pool.signal();
        pool.run();
        let next = commands::claim_next(queue, by_plugin(), 1);
        assert_eq!(next.judged, 0, "for the next worker, beside {size}");
        assert!(next.total().rows < 10, "the next worker beside {size} costs {:?}", next.total());
    }
}

#[test]
fn an_idle_look_at_a_rejected_event_only_reads() {
    for filter in [of_type("rare"), by_plugin()] {
        let queue = &Crowd::DueRetries.queue(5000);
        let mut pool = commands::work(queue, filter, 1, None);
        pool.run_until_idle();
        for _ in 0..200 {
            push(&mut queue.tables.borrow_mut(), "bulk");
            pool.pass_time(10);
            let look = pool.run_until_idle();
            assert!(look.holds.is_empty(), "a look took the lock: {:?}", look.holds);
            assert!(look.total().rows < 10, "a look costs {:?}", look.total());
        }
    }
}

#[test]
fn a_repeated_claim_that_finds_nothing_only_reads() {
    for size in [20, 1000] {
        let queue = &Crowd::DueRetries.queue(size);
        let [_, _, third] = [(); 3].map(|()| commands::claim_next(queue, of_type("rare"), 1));
        assert!(third.holds.is_empty(), "beside {size} retries: {:?}", third.holds);
    }
}

#[test]
fn an_idle_worker_saves_its_position_seldom_and_wakes_nobody() {
    let queue = &Crowd::Done.queue(0);
    let mut pool = commands::work(queue, by_plugin(), 1, None);
    pool.run_until_idle();
    let mut holds = Vec::new();
    for _ in 0..35 {
        push(&mut queue.tables.borrow_mut(), "bulk");
        pool.pass_time(IDLE_SAVE_MS / 10);
        holds.extend(pool.run_until_idle().holds);
    }
    assert_eq!(holds.len(), 3);
    pool.signal();
    holds.extend(pool.run().holds);
    assert_eq!(holds.len(), 4, "it saves at its exit too");
    assert!(holds.iter().all(|hold| !hold.woke));
    assert_eq!(commands::claim_next(queue, by_plugin(), 1).judged, 0);
}

#[test]
fn status_and_prune_pass_what_an_idle_worker_has_not_saved() {
    let queue = &Crowd::Done.queue(0);
    let claims = commands::claim_next(queue, of_type("wanted"), WANTED as u32).claims();
    commands::settle(queue, Action::Done, &claims);
    (0..500).for_each(|_| push(&mut queue.tables.borrow_mut(), "unwanted"));

    let status = commands::status(queue, None).values;
    assert!(matches!(&status[..], [Value::Status(status)] if status.consumers[0].lag == 0));
    commands::prune(queue, 0, false);
    assert!(queue.tables.borrow().log.is_empty());
}

#[test]
fn prune_keeps_a_prioritised_event_whose_claim_the_first_release_has_erased() {
    let queue = &Crowd::Done.queue(0);
    let erased = FINISHED + WANTED + 1;
    let urgent = |_| EventOptions { priority: Some(9), ..EventOptions::default() };
    commands::push(queue, "wanted", 2, urgent);
    let plain_claim = Mark { event: erased, worker: "bob".into(), claimed_at: 0 };
    queue.tables.borrow_mut().marks.insert(erased, plain_claim);
    commands::settle(queue, Action::Done, &commands::claim_at(queue, None, 1).claims());

    queue.tables.borrow_mut().marks.remove(&erased);
    let older = commands::claim_at(queue, None, WANTED as u32).claims();
    commands::settle(queue, Action::Done, &older);
    commands::prune(queue, 0, false);
    assert_eq!(queue.tables.borrow().pruned, erased - 1);
}

#[test]
fn a_batch_is_one_commit_and_a_few_calls() {
    let queue = &Crowd::Unclaimed.queue(10_000);
    let leased = commands::claim_next(queue, of_type("bulk"), 10_000);
    assert_eq!(leased.claims().len(), 10_000);
    assert!(matches!(&leased.holds[..], [hold] if hold.group.is_some() && hold.cost.calls < 20));
    for action in [Action::Renew, Action::Done] {
        let settled = commands::settle(queue, action, &leased.claims());
        assert_eq!(settled.claims().len(), 10_000);
        let [hold] = &settled.holds[..] else { panic!("{:?}", settled.holds) };
        assert_eq!(hold.group.as_deref(), Some("default"), "it locks only its group");
        assert!(hold.cost.calls < 5, "{hold:?}");
    }
}

#[test]
fn a_pool_records_and_claims_in_one_commit() {
    let queue = &Crowd::Done.queue(0);
    let bill = commands::work(queue, of_type("wanted"), 8, Some(80)).run();
    assert_eq!(bill.handlers, 80);
    assert_eq!(bill.holds.len(), 11, "one to begin, and one for each round of handlers");
}
