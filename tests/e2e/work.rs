//! The worker pool, with real handlers.

use std::fs::File;

use crate::support::*;

/// Whether the handler that holds `alive` open for writing, and all that it started, has ended.
fn all_ended(alive: &File) -> bool {
    rustix::io::read(alive, &mut [0; 16]) == Ok(0)
}

/// Starts a pool whose handler starts a grandchild and runs `rest`, and waits for that.
fn with_family(place: &Place, flags: &str, rest: &str) -> (Running, File) {
    use std::os::unix::fs::OpenOptionsExt;
    place.push("t");
    place.shell("mkfifo alive").ok();
    let alive = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(place.path("alive"))
        .unwrap();
    place.write(
        "handler",
        format!("exec 3> alive; trap '' TERM; sleep 999 & {rest}; touch started; wait"),
    );
    let pool = place.spawn(&format!("work --worker w {flags} -- sh handler"));
    until(|| place.path("started").exists());
    (pool, alive)
}

#[test]
fn a_handler_gets_the_event_as_text_and_nothing_else() {
    let place = Place::new();
    let hostile = "$(touch pwned); `touch pwned` ' \" | &";
    place
        .feed("push --stdin --worker w", json!({"type": hostile, "payload": hostile}).to_string())
        .ok();
    place.write("handler", "cat > event; cd /; printf '%s\\n' \"$EVQ_EVENT_ID $EVQ_ATTEMPT $EVQ_TOKEN $EVQ_EVENT_TYPE $1\"; evq claims");
    let ran = place.run("work --worker x --max-events 1 -- sh handler '$HOME *'");
    assert!(
        ran.err.starts_with(&format!("1 1 1 {hostile} $HOME *\n{{\"event_id\":1,")),
        "{}",
        ran.err
    );
    assert_eq!(parse(&ran.ok())["outcome"], "done");
    assert_eq!(place.read("event"), place.ok("list"));
    assert!(!place.path("pwned").exists());
}

#[test]
fn a_handler_that_ignores_its_input_or_floods_its_output_blocks_nothing() {
    let place = Place::new();
    place
        .feed(
            "push --stdin --worker w --type t",
            json!({"payload": "x".repeat(4 << 20)}).to_string().repeat(2),
        )
        .ok();
    let ran = place.run("work --worker x --max-events 1 -- head -c 20000000 /dev/zero");
    assert_eq!((ran.err.len(), &parse(&ran.out)["outcome"]), (20_000_000, &json!("done")));
    let counted = place.run("work --worker x --max-events 1 -- wc -c").err;
    assert_eq!(counted.trim(), place.ok("list --since 1").len().to_string());
}

#[test]
fn a_handler_that_dies_each_time_ends_up_dead_and_later_events_flow() {
    let place = Place::new();
    place.fill("t", 2);
    let outcomes = lines(&place.ok(
        "work --worker x --backoff 0 --max-events 4 -- sh -c '[ $EVQ_EVENT_ID = 2 ] || kill -9 0'",
    ));
    let summary: Vec<_> =
        outcomes.iter().map(|line| json!([line["event_id"], line["outcome"]])).collect();
    assert_eq!(json!(summary), json!([[1, "failed"], [1, "failed"], [1, "dead"], [2, "done"]]));
    assert_eq!(place.json("claims --state dead")["error"], "killed by signal 9");
}

#[test]
fn a_command_that_cannot_start_costs_no_attempt() {
    let place = Place::new();
    place.push("t");
    place.run("work --worker x --max-attempts 1 -- ./missing").ends(1, "./missing");
    assert_eq!(place.json("claim --worker y --next")["attempt"], 1);
}

#[test]
fn a_long_handler_keeps_its_claim() {
    let place = Place::quick();
    place.push("t");
    // The handler is itself the rival, for three leases' time.
    let ran = place
        .run("work --worker x --lease 2s --max-events 1 -- evq claim --worker y --next --wait 6s");
    assert!(ran.err.contains("{\"claimed\":false}"), "{}", ran.err);
    assert_eq!(parse(&ran.ok())["outcome"], "done");
}

#[test]
fn a_waiter_gets_the_event_when_its_lease_lapses() {
    let place = Place::new();
    place.push("t");
    place.ok("claim --worker x --next --lease 300ms");
    let mut queue =
        evq::Queue::open_with(place.path("events.db"), evq::Options::new().poll(PATIENCE * 9))
            .unwrap();
    let waiter =
        std::thread::spawn(move || queue.claim_next("x", &evq::Next::new().wait(PATIENCE * 9)));
    until(|| waiter.is_finished());
    assert_eq!(waiter.join().unwrap().unwrap().unwrap().attempt, 2);
    place.run("done --event 1 --token 1").ends(5, "token 1");
}

#[test]
fn nothing_outlives_a_killed_pool() {
    let place = Place::new();
    let (pool, alive) = with_family(&place, "", "true");
    assert!(!all_ended(&alive));
    pool.end_by(Signal::KILL);
    until(|| all_ended(&alive));
}

#[test]
fn a_time_out_stops_the_whole_process_group() {
    let place = Place::new();
    let (mut pool, alive) = with_family(&place, "--timeout 3s --max-attempts 1", "true");
    assert_eq!(pool.json()["error"], "timed out");
    until(|| all_ended(&alive));
    assert!(!pool.has_ended());
}

#[test]
fn a_lost_lease_stops_the_whole_process_group() {
    let place = Place::new();
    let (mut pool, alive) = with_family(&place, "--lease 1s", "trap - TERM");
    place.ok("release --event 1 --force");
    place.ok("claim --worker rival --event 1");
    assert_eq!(pool.json()["outcome"], "lost");
    until(|| all_ended(&alive));
}

#[test]
fn a_first_signal_waits_for_handlers_and_a_second_stops_them() {
    let place = Place::new();
    place.fill("t", 3);
    let handler = "touch started$EVQ_EVENT_ID; until [ -e go$EVQ_EVENT_ID ]; do sleep 0.02; done";
    let mut pool = place.spawn(&format!("work --worker x --jobs 2 -- sh -c '{handler}'"));
    until(|| place.path("started1").exists() && place.path("started2").exists());
    pool.signal(Signal::INT);
    until(|| pool.errors().contains("a second signal"));
    place.write("go1", "");
    assert_eq!(pool.json()["outcome"], "done");
    assert_eq!(parse(&pool.end_by(Signal::TERM).ok())["outcome"], "released");
    assert!(!place.path("started3").exists());
}

#[test]
fn under_random_kills_each_event_is_finished_once() {
    const EVENTS: u64 = 5000;
    let place = Place::quick();
    place.fill("t", EVENTS as usize);
    // One token in 37 has its handler killed, and one in 101 its pool.
    place.write("handler", "case 0 in $((EVQ_TOKEN % 37))) kill -9 $$;; $((EVQ_TOKEN % 101))) kill -9 $PPID;; esac; echo $EVQ_TOKEN >> ran");
    let unfinished = || {
        ["held", "waiting"]
            .iter()
            .any(|state| !place.ok(&format!("claims --state {state}")).is_empty())
    };
    let outputs = together(8, |index| {
        let mut output = String::new();
        for round in 1.. {
            let mut pool = place.spawn(&format!(
                "work --worker w{index} --lease 1s --backoff 10ms --idle-timeout 0.5 -- sh handler"
            ));
            // Others are killed from outside, wherever they then are.
            if round % 3 == 0 && round < 30 {
                std::thread::sleep(std::time::Duration::from_millis(
                    17 * round + 29 * index as u64,
                ));
                if !pool.has_ended() {
                    pool.signal(Signal::KILL);
                }
            }
            let ran = pool.finish();
            output += &ran.out;
            assert!(matches!(ran.code, None | Some(0)), "{}", ran.err);
            if ran.code.is_some() && !unfinished() {
                break;
            }
        }
        output
    });
    let claims = lines(&place.ok("claims"));
    assert_eq!(numbers(&claims, "event_id"), range(1, EVENTS));
    let ran: std::collections::HashSet<_> = place.read("ran").lines().map(parse).collect();
    assert!(claims.iter().all(|claim| claim["state"] == "dead"
        || claim["state"] == "done" && ran.contains(&claim["token"])));
    assert!(claims.iter().filter(|claim| claim["attempt"] != 1).count() > 100);
    let outcomes = lines(&outputs.concat());
    let done =
        sorted(numbers(outcomes.iter().filter(|line| line["outcome"] == "done"), "event_id"));
    assert!(done.len() > 4000 && done.windows(2).all(|pair| pair[0] < pair[1]));
}
