//! Feeds under real processes, on a database and on shelbi's folder alike.

use std::any::Any;

use crate::support::*;

/// The feed of the project `shop`, on either store.
pub struct Feed {
    place: Place,
    flags: &'static str,
}

fn on_both_stores(test: impl Fn(&Feed)) {
    test(&Feed { place: Place::new(), flags: "--db events.db -p shop" });
    let place = Place::new();
    place.write("projects/shop.yaml", "");
    test(&Feed { place, flags: "--root . -p shop" });
}

impl Feed {
    fn is_folder(&self) -> bool {
        self.flags.contains("--root")
    }

    fn add(&self, count: usize) {
        if self.is_folder() {
            crate::shelbi::append(
                &self.place,
                "2030-05-06T07:08:09Z project=shop message=hello\n".repeat(count),
            );
        } else {
            self.place
                .feed(
                    &format!("push --stdin --worker w --type t {}", self.flags),
                    "{}".repeat(count),
                )
                .ok();
        }
    }

    fn spawn(&self, line: &str) -> Running {
        self.place.spawn(&format!("{line} {}", self.flags))
    }

    fn json(&self, line: &str) -> Value {
        parse(&self.spawn(line).finish().ok())
    }

    fn ack(&self, batch: &Value) -> Value {
        parse(&self.place.shell(&format!("cd /; {}", batch["ack"].as_str().unwrap())).ok())
    }

    /// Holds the store's write lock, as another program.
    fn lock(&self) -> Box<dyn Any> {
        if self.is_folder() {
            return Box::new(crate::shelbi::lock(&self.place));
        }
        let other = self.place.sql("events.db");
        other.execute_batch("BEGIN IMMEDIATE").unwrap();
        Box::new(other)
    }
}

fn count(batch: &Value) -> usize {
    batch["events"].as_array().unwrap().len()
}

#[test]
fn a_killed_follower_s_batch_comes_again_though_the_log_grew() {
    on_both_stores(|feed| {
        feed.add(2);
        let mut follower = feed.spawn("next --follow");
        let first = follower.json();
        follower.end_by(Signal::KILL);
        feed.add(3);
        let mut follower = feed.spawn("next --follow --visibility-timeout 20ms");
        for attempt in [2, 3] {
            let again = follower.json();
            assert_eq!(
                json!([again["delivery_id"], again["events"], again["attempt"]]),
                json!([first["delivery_id"], first["events"], attempt])
            );
        }
        assert_eq!(feed.ack(&first)["outcome"], "acked");
        let next = std::iter::repeat_with(|| follower.json())
            .find(|batch| batch["delivery_id"] != first["delivery_id"])
            .unwrap();
        assert_eq!((count(&next), &next["cursor"]["from"]), (3, &first["cursor"]["through"]));
    });
}

#[test]
fn a_follower_killed_before_its_batch_is_out_loses_nothing() {
    on_both_stores(|feed| {
        feed.add(1500);
        let follower = feed.spawn("next --follow");
        follower.await_stall();
        drop(follower);
        let batch = feed.json("take");
        assert_eq!(
            (count(&batch), &batch["cursor"]["from"], &batch["attempt"], &batch["more"]),
            (1000, &json!("0"), &json!(2), &json!(true))
        );
    });
}

#[test]
fn of_racing_acks_one_wins_and_releases_the_next_batch() {
    on_both_stores(|feed| {
        feed.add(2);
        let mut follower = feed.spawn("next --follow --max-batch 1");
        let batch = follower.json();
        let outcomes = together(8, |_| feed.ack(&batch)["outcome"] == "acked");
        assert_eq!(outcomes.iter().filter(|&&acked| acked).count(), 1);
        assert_eq!(follower.json()["cursor"]["from"], batch["cursor"]["through"]);
    });
}

#[test]
fn a_slow_drain_does_not_rewind_a_later_ack() {
    on_both_stores(|feed| {
        feed.add(5000);
        let slow = feed.spawn("drain");
        slow.await_stall();
        feed.add(1);
        let end = feed.json("drain")["cursor"].clone();
        assert_eq!(count(&parse(&slow.finish().ok())), 5000);
        assert_eq!(feed.json("drain"), json!({"project": "shop", "cursor": end, "events": []}));
    });
}

#[test]
fn a_newer_follower_takes_over() {
    on_both_stores(|feed| {
        feed.add(1);
        let mut older = feed.spawn("next --follow");
        let batch = older.json();
        let mut newer = feed.spawn("next --follow");
        assert_eq!(newer.json()["delivery_id"], batch["delivery_id"]);
        assert_eq!(parse(&older.finish().ok())["feed"], "superseded");
        assert!(!newer.has_ended());
    });
}

#[test]
fn each_signal_ends_a_follower_with_a_notice() {
    on_both_stores(|feed| {
        feed.add(1);
        for (signal, name) in
            [(Signal::TERM, "SIGTERM"), (Signal::HUP, "SIGHUP"), (Signal::INT, "SIGINT")]
        {
            let mut follower = feed.spawn("next --follow");
            assert_eq!(count(&follower.json()), 1);
            let notice = parse(&follower.end_by(signal).ok());
            assert_eq!(
                json!([notice["feed"], notice["project"], notice["reason"]]),
                json!(["terminated", "shop", name])
            );
        }
    });
}

#[test]
fn a_follower_that_waits_for_a_lock_still_ends() {
    on_both_stores(|feed| {
        feed.add(1);
        let mut follower = feed.spawn("next --follow --visibility-timeout 10ms");
        follower.line();
        let _lock = feed.lock();
        assert_eq!(feed.json("next --follow --max-lifetime 200ms")["feed"], "expired");
        assert_eq!(lines(&follower.end_by(Signal::TERM).ok()).pop().unwrap()["feed"], "terminated");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_drain_into_a_full_disk_moves_nothing() {
    on_both_stores(|feed| {
        feed.add(3);
        feed.place
            .shell(&format!("evq drain {} > /dev/full", feed.flags))
            .ends(3, "could not be written");
        assert_eq!(count(&feed.json("drain")), 3);
    });
}

#[test]
fn a_batch_holds_about_a_mebibyte_but_at_least_one_event() {
    let place = Place::new();
    let event = |bytes: usize| json!({"payload": "x".repeat(bytes)}).to_string();
    place
        .feed(
            "push --stdin --worker w --type t",
            [2 << 20, 400_000, 400_000, 400_000].map(event).concat(),
        )
        .ok();
    for expected in [vec![1], vec![2, 3], vec![4]] {
        let batch = place.json("take");
        assert_eq!(event_ids(&batch), expected);
        place.ok(&format!("ack {}", batch["delivery_id"].as_str().unwrap()));
    }
}
