//! The `-wal`, `-shm` and `-bell` beside a file that is moved, removed or shared between users.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

/// A writer that holds the file open and is idle, with its one event in the WAL.
fn idle_writer(place: &Place) -> Running {
    let mut writer = place.spawn("push --stdin --worker w --type old");
    writer.send("{}\n");
    writer.line();
    writer
}

#[test]
fn copy_refuses_a_target_with_stale_side_files() {
    let place = Place::new();
    place.push("t");
    for side in ["new.db-wal", "new.db-shm", "new.db-journal"] {
        place.write(side, "stale");
        place.run("copy --to new.db").ends(2, side);
        assert_eq!(place.files(), ["events.db", side]);
        place.write("new.db", "");
        place.run("copy --to new.db").ends(2, side);
        place.shell("rm new.db*").ok();
    }
}

#[test]
fn a_backup_can_be_restored_after_a_follower_lost_its_file() {
    let place = Place::quick();
    place.fill("old", 10);
    place.ok("copy --to backup.db");
    let mut watch = place.spawn("watch --worker w --type new --poll 1h");
    place.await_consumer("w");
    place.push("new");
    watch.line();
    fs::remove_file(place.path("events.db")).unwrap();
    watch.finish().ends(3, "evq --db BACKUP copy --to FILE");
    assert_eq!(place.files(), ["backup.db"]);
    place.ok("--db backup.db copy --to events.db");
    assert_eq!(place.ids("list"), range(1, 10));
    place.assert_sound();
}

#[test]
fn a_moved_file_is_left_whole_at_the_next_write_or_on_closing() {
    for (input, status) in [("{}\n", 3), ("", 0)] {
        let place = Place::new();
        let writer = idle_writer(&place);
        fs::rename(place.path("events.db"), place.path("moved.db")).unwrap();
        writer.finish_with(input.as_bytes()).ends(status, "");
        assert_eq!(place.files(), ["moved.db"]);
        assert_eq!(place.ids("list --db moved.db"), [1]);
    }
}

#[test]
fn a_new_file_shares_nothing_with_a_process_that_holds_the_old_one() {
    let place = Place::quick();
    let old = idle_writer(&place);
    fs::rename(place.path("events.db"), place.path("moved.db")).unwrap();
    let new = together(4, |_| idle_writer(&place));
    old.finish().ok();
    assert!(place.path("events.db-wal").exists() && place.path("events.db-shm").exists());
    assert_eq!(place.push("t"), 5);
    drop(new);
    assert_eq!(place.ids("list"), range(1, 5));
    assert_eq!(place.ids("list --db moved.db"), [1]);
    place.assert_sound();
}

#[test]
fn nothing_is_committed_to_a_wal_that_was_removed() {
    let place = Place::new();
    let writer = idle_writer(&place);
    fs::remove_file(place.path("events.db-wal")).unwrap();
    assert_eq!(writer.finish_with(b"{}\n").ends(3, "events.db-wal was deleted"), "");
}

#[test]
fn a_writer_whose_shm_was_removed_takes_nothing_from_those_that_came_after() {
    for pushes_again in [true, false] {
        let place = Place::new();
        let writer = idle_writer(&place);
        fs::remove_file(place.path("events.db-shm")).unwrap();
        assert_eq!(place.push("later"), 2);
        match pushes_again {
            true => writer.finish_with(b"{}\n").ends(3, "events.db-shm was deleted"),
            false => writer.finish().ok(),
        };
        assert_eq!(place.ids("list --type later"), [2]);
        assert_eq!(place.ids("list"), [1, 2]);
        place.assert_sound();
    }
}

/// A folder that all may write to, with one event in a file that only this user may change.
fn shared_place() -> Place {
    let place = Place::new();
    place.push("t");
    place.shell("cp \"$(command -v evq)\" . && chmod 777 . && chmod 644 events.db").ok();
    place
}

/// Root runs it as another user. Anyone else can only take away their own permission to write.
fn as_reader(place: &Place, protected: &str, line: &str) -> Command {
    let mut command = place.program(place.path("evq"));
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    } else {
        place.shell(&format!("chmod 444 {protected}")).ok();
    }
    command.args(words(line));
    command
}

#[test]
fn a_user_who_may_only_read_leaves_nothing() {
    let place = shared_place();
    let start = |line| Running::start(&mut as_reader(&place, "events.db", line));
    assert_eq!(ids(&start("list").finish().ok()), [1]);
    start("status").finish().ok();
    start("push --worker w --type t").finish().ends(3, "permissions");
    let mut follower = start("events --json --follow --since-id 0");
    assert_eq!(follower.json()["id"], 1);
    start("events --json --follow --idle-timeout 50ms").finish().ok();
    assert_eq!(place.files(), ["events.db", "evq"]);

    place.shell("chmod 644 events.db").ok();
    assert_eq!(place.push("t"), 2);
    assert_eq!(follower.json()["id"], 2);
}

#[test]
fn a_permission_error_names_the_side_file_at_fault() {
    let place = shared_place();
    let _holder = idle_writer(&place);
    place.shell("chmod 666 events.db events.db-shm && chmod 644 events.db-wal").ok();
    let mut push = as_reader(&place, "events.db-wal", "push --worker w --type t");
    let wal = place.path("events.db-wal");
    Running::start(&mut push).finish().ends(3, &format!("denied for {}", wal.display()));
}

#[test]
fn a_removed_bell_returns_only_after_a_write() {
    let place = Place::new();
    place.push("t");
    let bell = place.path("events.db-bell");
    let follow = "events --json --follow --poll-interval 5ms";
    let _follower = place.spawn(follow);
    until(|| bell.exists());
    // On another file, its time-out marks the passing of many of the follower's looks.
    let mut clock = place.command(&format!("{follow} --db other.db --idle-timeout 300ms"));
    fs::remove_file(&bell).unwrap();
    Running::start(&mut clock).finish().ok();
    assert!(!bell.exists(), "`rm -r` of the folder would have failed");
    until(|| place.push("t") > 0 && bell.exists());
}

#[test]
fn a_name_that_looks_like_no_path_makes_a_file_with_a_warning() {
    const WARNING: &str = "is taken as the name of an ordinary file";
    for name in [":memory:", "file:q.db?mode=ro", "sqlite:q.db", "service=q"] {
        let place = Place::new();
        let push = place.run(&format!("push --worker w --type t --db {name}"));
        assert!(push.err.contains("created"), "{}", push.err);
        push.ends(0, WARNING);
        assert_eq!(place.files(), [name]);
        assert_eq!(ids(&place.shell(&format!("EVQ_DB='{name}' evq list")).ends(0, WARNING)), [1]);
        assert_eq!(place.run(&format!("list --db ./{name}")).err, "");
        place.run(&format!("copy --db {name} --to copy.db")).ends(0, WARNING);
        place.run(&format!("copy --db copy.db --to {name}2")).ends(0, WARNING);

        let (sender, warnings) = std::sync::mpsc::channel();
        let options =
            evq::Options::new().on_warning(move |text| sender.send(text.to_owned()).unwrap());
        evq::Queue::open_with(name, options).unwrap();
        assert!(warnings.try_recv().unwrap().contains(WARNING));
    }
}

#[test]
fn a_url_with_a_broken_start_is_refused_without_its_password() {
    let place = Place::new();
    for start in ["", "postgres:", "postgres:/", "postgresql//"] {
        let ran = place.run(&format!("push --worker w --type t --db {start}me:secret@db/app"));
        assert!(!ran.err.contains("secret"), "{}", ran.err);
        ran.ends(1, "postgres://");
    }
    assert!(place.files().is_empty());
    place.shell("mkdir a:b@c").ok();
    place.ok("push --worker w --type t --db ./a:b@c/q.db");
    assert_eq!(place.ids("list --db a:b@c/q.db"), [1]);
    place.ok("push --worker w --type t --db 12:00@home.db");
}
