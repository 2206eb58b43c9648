//! What a run tells: failed checks, its trace, and how often it met each hard case.

use std::cell::Cell;

/// Fails the seed, naming the check, unless a condition holds.
macro_rules! check {
    ($name:literal, $holds:expr, $($detail:tt)+) => {
        assert!($holds, "check `{}` failed: {}", $name, format_args!($($detail)+))
    };
}

/// Prints a line when a failed seed is run again.
macro_rules! trace {
    ($($line:tt)+) => {
        if crate::report::tracing() {
            println!($($line)+);
        }
    };
}

macro_rules! cases {
    ($($case:ident),+ $(,)?) => {
        /// Something that a run of many seeds must meet, or its checks would prove little.
        #[derive(Clone, Copy, Debug)]
        pub enum Case { $($case),+ }
        const CASES: &[Case] = &[$(Case::$case),+];
    };
}

cases! {
    Step, Crash, StoreError, UnknownOutcome, ShortWrite, ClockStep,
    EventStored, DuplicateKey, AtomicLoad, BadLine, Prune, PruneHeldBack,
    CursorAdvanced, CursorSet, WatchSuperseded,
    Batch, Redelivery, Ack, AckRefused, Drain, FollowerSuperseded, Resynchronized,
    Lease, LapsedLeaseTaken, Renewal, Failure, Done, Dead, Release, StaleToken, WaitRestarted,
    PlainClaim, HandlerStopped, BatchLeased, BatchSettled, TicketRefused, ManyDue, RetriesPassed,
    GroupLock, ReservedToken, Confirmed, SleeperRoused, ReleasedStep, FilterForgotten,
    GroupForgotten, Undisturbed,
    TimerFired, TimerRepeated, FiringsMerged, TimerRestarted, TimerChanged, TimerRemoved,
    TimersListed, TimerMetKey, EventMetTimer, TimerOvertaken, NameRefused, SleptBeforeTimer,
    PriorityFirst, LaneFollowed, LaneRetry, LaneEnteredById, LaneRefusedById, LaneReentered,
    LaneUnblocked, PruneMetLane, RateRenewed, RateHeldBack, PutOff, Fatal, BackoffCapped,
    DetailsShown, FullPoolSlept, FormatRaised, ReleasedShutOut,
    CauseRecorded, CauseDropped, BudgetRefused, Cancelled, CancelledInLane, CancelledLater,
    PushedIntoCancelled, TimerCancelled, DeadDiscarded, Retried, Waited, WaitedForTree, ResultTold,
    OrphansFound, ShownReady, ShownInLane, ShownNotDue, ShownAtRate, ShownUnread, PendingCounted,
}

thread_local! {
    static TRACING: Cell<bool> = const { Cell::new(false) };
    static TALLIES: [Cell<u64>; CASES.len()] = const { [const { Cell::new(0) }; CASES.len()] };
}

pub fn start_tracing() {
    TRACING.set(true);
}

pub fn tracing() -> bool {
    TRACING.get()
}

pub fn met(case: Case) {
    TALLIES.with(|tallies| tallies[case as usize].update(|times| times + 1));
}

pub fn tallies() -> Vec<(Case, u64)> {
    TALLIES.with(|tallies| CASES.iter().copied().zip(tallies.iter().map(Cell::get)).collect())
}
