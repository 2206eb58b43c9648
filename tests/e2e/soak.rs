//! 32 processes on one file, killed at random, on a disk that fills and is freed.
//! `EVQ_SOAK_KILLS` sets its length.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::support::*;

const PROCESSES: usize = 32;
const WORK: &str =
    "work --worker pool --group pool --type task --lease 1s --max-attempts 9999 --backoff 1ms";

/// All that the processes printed.
#[derive(Default)]
struct Printed {
    /// Each id, with the payload that was sent for it.
    pushed: Vec<(u64, String)>,
    /// By cursor or feed.
    delivered: BTreeMap<String, BTreeSet<u64>>,
    batches: BTreeMap<String, Vec<u64>>,
    winners: BTreeMap<u64, BTreeSet<String>>,
    finished: Vec<u64>,
}

#[derive(Default)]
struct Soak {
    printed: Mutex<Printed>,
    kills: AtomicUsize,
    refusals: AtomicUsize,
    disk_was_filled: AtomicBool,
    faults_are_over: AtomicBool,
}

impl Soak {
    /// Runs a command, kills it at some moment if it is still there, and answers its whole lines.
    fn run(&self, place: &Place, line: &str, input: &str) -> Vec<Value> {
        let mut running = place.spawn(line);
        running.try_send(input);
        if !self.faults_are_over.load(SeqCst) {
            // From inside its start to well into its work, however fast the machine is.
            std::thread::sleep(
                Duration::from_micros(500 << fastrand::u32(0..12)).mul_f32(fastrand::f32() + 0.5),
            );
            running.signal(Signal::KILL);
        }
        let ran = running.finish();
        match ran.code {
            Some(0) => {}
            None => drop(self.kills.fetch_add(1, SeqCst)),
            Some(3) if self.disk_was_filled.load(SeqCst) && ran.err.contains("disk") => {
                self.refusals.fetch_add(1, SeqCst);
            }
            _ => panic!("{line}: {ran:?}"),
        }
        lines(&ran.out)
    }

    fn push(&self, place: &Place, tag: String, bulk: bool) {
        let (answers, payloads): (_, Vec<_>) = if bulk {
            let payloads: Vec<_> = (0..40).map(|n| format!("{tag}-{n}")).collect();
            let input: String =
                payloads.iter().map(|text| format!("{}\n", json!({"payload": text}))).collect();
            (self.run(place, "push --stdin --worker w --type note", &input), payloads)
        } else {
            let line = format!("push --worker w --type task --key {tag} --payload \"{tag}\"");
            (self.run(place, &line, ""), vec![tag])
        };
        self.printed
            .lock()
            .unwrap()
            .pushed
            .extend(numbers(&answers, "id").into_iter().zip(payloads));
    }

    fn watch(&self, place: &Place, worker: &str, flags: &str) {
        let events = self.run(place, &format!("watch --worker {worker} {flags}"), "");
        self.printed
            .lock()
            .unwrap()
            .delivered
            .entry(worker.into())
            .or_default()
            .extend(numbers(&events, "id"));
    }

    /// Answers whether there was a batch.
    fn take(&self, place: &Place, consumer: &str) -> bool {
        let Some(batch) =
            self.run(place, &format!("take --consumer {consumer} --max-batch 200"), "").pop()
        else {
            return false;
        };
        let Some(id) = batch["delivery_id"].as_str() else { return false };
        let mut printed = self.printed.lock().unwrap();
        let events = event_ids(&batch);
        assert_eq!(printed.batches.entry(id.into()).or_insert_with(|| events.clone()), &events);
        printed.delivered.entry(consumer.into()).or_default().extend(events);
        drop(printed);
        self.run(place, &format!("ack {id}"), "");
        true
    }

    fn work(&self, place: &Place, flags: &str) {
        let outcomes = self.run(place, &format!("{WORK} {flags} -- true"), "");
        let done = outcomes.iter().filter(|outcome| outcome["outcome"] == "done");
        self.printed.lock().unwrap().finished.extend(numbers(done, "event_id"));
    }

    fn claim(&self, place: &Place, worker: String, event: u64) {
        for answer in self.run(place, &format!("claim --worker {worker} --event {event}"), "") {
            let winner = answer["claimant"].as_str().unwrap_or(&worker).into();
            self.printed.lock().unwrap().winners.entry(event).or_default().insert(winner);
        }
    }

    fn play(&self, place: &Place, index: usize) {
        for round in (1..).take_while(|_| !self.faults_are_over.load(SeqCst)) {
            match index {
                // Each key goes twice.
                0..8 => self.push(place, format!("p{index}-{}", round / 2), false),
                8..12 => self.push(place, format!("p{index}-{round}"), true),
                12..16 => self.watch(place, &format!("watcher{index}"), "--idle-timeout 5"),
                16..20 => drop(self.take(place, &format!("feed{index}"))),
                20..26 => self.work(place, "--idle-timeout 5"),
                26..31 => self.claim(place, format!("claimer{index}"), round),
                _ => drop(self.run(place, "status --json", "")),
            }
        }
    }

    fn disturb(&self, place: &Place, kills: usize) {
        let await_kills = |count| (0..=count).for_each(|n| until(|| self.kills.load(SeqCst) >= n));
        await_kills(kills / 3);
        until(|| self.printed.lock().unwrap().pushed.len() > 100);
        self.disk_was_filled.store(true, SeqCst);
        until(|| {
            place.shell("cat /dev/zero >> ballast");
            self.refusals.load(SeqCst) >= 10
        });
        std::fs::remove_file(place.path("ballast")).unwrap();
        let before = self.printed.lock().unwrap().pushed.len();
        until(|| self.printed.lock().unwrap().pushed.len() > before + 100);
        await_kills(kills);
    }
}

/// Ends the players even if the one that holds it panics.
struct EndOfFaults<'a>(&'a Soak);

impl Drop for EndOfFaults<'_> {
    fn drop(&mut self) {
        self.0.faults_are_over.store(true, SeqCst);
    }
}

fn audit(place: &Place, printed: &Printed) {
    place.assert_sound();
    let log = lines(&place.ok("list --limit 0"));
    let all = numbers(&log, "id");
    assert_eq!(all, range(1, log.len() as u64));
    for (id, payload) in &printed.pushed {
        assert_eq!(log[*id as usize - 1]["payload"], **payload);
    }
    assert_eq!(
        BTreeSet::from_iter(log.iter().map(|event| event["payload"].as_str())).len(),
        log.len()
    );
    assert_eq!(printed.delivered.len(), 8);
    for (reader, seen) in &printed.delivered {
        assert!(seen.iter().eq(&all), "{reader} missed events");
    }
    for (event, winners) in &printed.winners {
        let claim = place.json(&format!("check-claim --event {event}"));
        assert!(winners.iter().eq([claim["worker_id"].as_str().unwrap()]), "{claim}: {winners:?}");
    }
    assert_eq!(
        BTreeSet::from_iter(&printed.finished).len(),
        printed.finished.len(),
        "finished twice"
    );
    let tasks = numbers(log.iter().filter(|event| event["type"] == "task"), "id");
    assert_eq!(numbers(&lines(&place.ok("claims --group pool --state done")), "event_id"), tasks);
    println!("{} events, {} printed ids, {} tasks", log.len(), printed.pushed.len(), tasks.len());
}

#[test]
#[ignore = "needs Linux's user namespaces: see docs/development.md"]
fn nothing_printed_is_lost() {
    if std::env::var_os("EVQ_SOAK_DISK").is_none() {
        // Again, with a small disk for its temporary folder.
        let disk = tempfile::tempdir().unwrap();
        let script = r#"mount -t tmpfs -o size=128m none "$TMPDIR" && exec "$0" "$@""#;
        let mut again = std::process::Command::new("unshare");
        again.args(["-Urm", "sh", "-c", script]).arg(std::env::current_exe().unwrap());
        again.args(["--ignored", "--nocapture", "--exact", "soak::nothing_printed_is_lost"]);
        let ran = Running::start(again.env("TMPDIR", disk.path()).env("EVQ_SOAK_DISK", "1"))
            .finish()
            .ok();
        assert!(ran.contains("1 passed"), "{ran}");
        return print!("{ran}");
    }
    let kills = std::env::var("EVQ_SOAK_KILLS").map_or(200, |count| count.parse().unwrap());
    let (place, soak) = (Place::new(), Soak::default());
    together(PROCESSES + 1, |index| {
        let _end = EndOfFaults(&soak);
        if index == PROCESSES { soak.disturb(&place, kills) } else { soak.play(&place, index) }
    });
    (12..16).for_each(|index| soak.watch(&place, &format!("watcher{index}"), "--idle-timeout 0.1"));
    (16..20).for_each(|index| while soak.take(&place, &format!("feed{index}")) {});
    until(|| {
        soak.work(&place, "--idle-timeout 0.1");
        place.ok("claims --group pool --state done").lines().count()
            == place.ids("list --limit 0 --type task").len()
    });
    println!("{:?} kills, {:?} commands met the full disk", soak.kills, soak.refusals);
    audit(&place, &soak.printed.lock().unwrap());
}
