use hopline_alarms::{Desk, DeskOptions};
use hopline_inspect::watch::{Account, Hold, Transaction, Verdict};
use hopline_journey::Reason::{self, Lagging, NoConsumer, OpenTransaction};
use hopline_journey::live::{Delivery, GroupLag, StepName, StepSummary};

use super::conditions::Conditions;

fn step(topic: &str, service: &str, next: Option<&str>, stuck: Option<Reason>) -> StepSummary {
    StepSummary {
        step: StepName { topic: topic.into(), service: service.into(), next_topic: next.map(Into::into) },
        next_topics: next.map(Into::into).into_iter().collect(),
        dead_letter_topics: Vec::new(),
        deadline_ms: 5000,
        group: Some(GroupLag { group: service.into(), has_members: stuck != Some(NoConsumer), simple: false, lag: 3 }),
        delivery: Delivery::default(),
        stuck: stuck.map(|reason| (reason, 2)).into_iter().collect(),
        backlog_offsets: 0,
    }
}

fn transaction(started_ms: i64) -> Transaction {
    let (coordinator_state, timeout_ms, detail, groups, command, marker_offset) = Default::default();
    let (transactional_id, started_ms, verdict) = (Some("t".to_owned()), Some(started_ms), Verdict::Live);
    let account = Account {
        transactional_id,
        producer_id: 1,
        producer_epoch: 0,
        coordinator_state,
        started_ms,
        timeout_ms,
        verdict,
        detail,
    };
    let hold = Hold {
        topic: "b".into(),
        partition: 0,
        first_offset: 0,
        held_offsets: 1,
        groups,
        groups_omitted: 0,
        command,
        marker_offset,
    };
    Transaction { account, first_seen_ms: 0, last_seen_ms: 0, partitions: vec![hold], ending: None }
}

/// Its second, what is wrong at the two steps, when an open transaction began, and the alarms that are not normal.
type Moment<'a> = (i64, [Option<Reason>; 2], Option<i64>, &'a str);

#[track_caller]
fn check(moments: &[Moment<'_>]) {
    let dir = tempfile::tempdir().unwrap();
    let desk = Desk::open(dir.path(), DeskOptions::default()).unwrap();
    let mut conditions = Conditions::new(0.01, &desk);
    for (second, [first, last], began, expected) in moments {
        let steps = [step("a", "x", Some("b"), *first), step("b", "y", None, *last)];
        let open = Vec::from_iter(began.map(|second| transaction(second * 1000)));
        desk.update(&conditions.judge(&steps, &open, second * 1000), true, second * 1000).unwrap();
        let shown = desk.pipeline().into_iter().filter(|shown| !shown.held.is_empty() || shown.state.is_active());
        let mut lines = Vec::from_iter(shown.map(|shown| format!("{} {}", shown.name, shown.state.symbol())));
        lines.sort();
        assert_eq!(lines.join("; "), *expected, "at second {second}");
    }
}

#[test]
fn a_transaction_is_one_alarm_from_before_its_deadline_until_its_steps_have_caught_up() {
    const CAUSE: &str = "Blocking transaction: t ActiveLatched";
    let masked = format!("{CAUSE}; Stuck step: a > x > b NormalMasked; Stuck step: b > y NormalMasked");
    check(&[
        (4, [Some(OpenTransaction), None], Some(0), ""),
        (6, [Some(OpenTransaction); 2], Some(0), &masked),
        (10, [Some(Lagging); 2], None, &masked),
        (10, [None, None], None, CAUSE),
        (12, [None, None], None, CAUSE),
    ]);
}

#[test]
fn a_step_that_stays_stuck_after_its_cause_raises_its_own() {
    check(&[
        (
            6,
            [None, Some(OpenTransaction)],
            Some(0),
            "Blocking transaction: t ActiveLatched; Stuck step: b > y NormalMasked",
        ),
        (11, [None, Some(Lagging)], None, "Blocking transaction: t ActiveLatched; Stuck step: b > y ActiveLatched"),
    ]);
    check(&[
        (0, [None, Some(OpenTransaction)], None, ""),
        (16, [None, Some(OpenTransaction)], None, "Stuck step: b > y ActiveLatched"),
    ]);
}

#[test]
fn an_empty_group_masks_its_step_until_that_has_had_time_to_catch_up() {
    let masked = "Group without members: y ActiveLatched; Stuck step: b > y NormalMasked";
    check(&[(0, [None, Some(NoConsumer)], None, masked), (3, [None, Some(Lagging)], None, masked)]);
}

#[test]
fn drops_count_from_five_and_above_the_rate() {
    for (dropped, aborted, arrived, holds) in [(4, 0, 4, false), (3, 2, 499, true), (5, 0, 500, false)] {
        let step = StepSummary {
            delivery: Delivery { dropped, aborted, arrived, ..Delivery::default() },
            ..step("a", "x", Some("b"), None)
        };
        let dir = tempfile::tempdir().unwrap();
        let desk = Desk::open(dir.path(), DeskOptions::default()).unwrap();
        let raised =
            Conditions::new(0.01, &desk).judge(&[step], &[], 0).into_iter().filter(|alarm| alarm.note.is_some());
        assert_eq!(Vec::from_iter(raised.map(|alarm| alarm.name)), &["Drop rate: a > x > b"][..usize::from(holds)]);
    }
}

#[test]
fn an_alarm_that_had_to_last_does_not_clear_at_a_restart() {
    let (dir, mut idle) = (tempfile::tempdir().unwrap(), step("a", "x", None, Some(NoConsumer)));
    idle.stuck.clear();
    for looks in [&[(0, false), (6000, true)][..], &[(7000, true), (8000, true)]] {
        let desk = Desk::open(dir.path(), DeskOptions::default()).unwrap();
        let mut conditions = Conditions::new(0.01, &desk);
        for (now_ms, holds) in looks {
            let all = conditions.judge(std::slice::from_ref(&idle), &[], *now_ms);
            assert_eq!(all[0].note.is_some(), *holds, "at {now_ms}");
            desk.update(&all, true, *now_ms).unwrap();
        }
    }
}
