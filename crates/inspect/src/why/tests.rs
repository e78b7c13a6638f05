use hopline_cluster::{GroupKind, Producer, Span, Standing, Transaction};

use super::ask::Look;
use super::reason::{Holder, Place};
use super::{Finding, Verdict, judge};

/// Open from `offset`. Its coordinator's state, `hangs` or `hidden`.
fn standing(topic: &str, offset: i64, state: &str) -> Standing {
    let partition = (topic.to_owned(), 0);
    let owner = Transaction {
        transactional_id: "it's".into(),
        coordinator: 2,
        producer_id: 7,
        producer_epoch: 1,
        state: state.into(),
        timeout_ms: 60_000,
        start_ms: Some(0),
        partitions: [partition.clone()].into(),
    };
    let producer = Producer {
        id: 7,
        epoch: 1,
        last_sequence: 0,
        last_timestamp: 0,
        coordinator_epoch: 0,
        open_since: Some(offset),
    };
    let (owner, doubt) =
        (state.starts_with(char::is_uppercase).then_some(owner), (state == "hidden").then(String::new));
    Standing { partition, first_offset: offset, producer, owner, doubt }
}

/// `COMMITTED/STABLE/END`, then words: a transaction's state, `pending:STATE@OFFSET`, or something about the group.
fn place(text: &str) -> Place {
    let mut words = text.split_whitespace();
    let offsets = Vec::from_iter(words.next().unwrap().split('/').map(|number| number.parse().ok()));
    let (stable, end) = (offsets[1].unwrap(), offsets[2].unwrap());
    let mut place = Place {
        kind: GroupKind::Classic,
        has_members: true,
        is_rebalancing: false,
        holder: Holder::Member("app at 10.0.0.1".into()),
        committed: offsets[0],
        span: Span { topic: "t".into(), partition: 0, log_start: 0, first: 0, start: 0, stable, end },
        open: Ok(Vec::new()),
        pending: None,
    };
    for word in words {
        match (word, word.strip_prefix("pending:").and_then(|rest| rest.split_once('@'))) {
            (_, Some((state, at))) => place.pending = Some(Ok(vec![standing("o", at.parse().unwrap(), state)])),
            ("pending", _) => place.pending = Some(Err("denied".into())),
            ("denied", _) => place.open = Err("denied".into()),
            ("empty", _) => (place.has_members, place.holder) = (false, Holder::Nobody),
            ("simple", _) => (place.has_members, place.holder, place.kind) = (false, Holder::Nobody, GroupKind::Simple),
            ("unheld", _) => place.holder = Holder::Nobody,
            ("rebalancing", _) => place.is_rebalancing = true,
            ("kip848", _) => place.kind = GroupKind::Consumer,
            (state, _) => place.open = Ok(vec![standing("t", stable, state)]),
        }
    }
    place
}

fn finding(first: &str, second: &str, next: &str) -> Finding {
    let second = if second == "same" { first } else { second };
    Finding::new("my group", &place(first), place(second), next.parse().ok())
}

#[test]
fn the_first_reason_that_fits() {
    let table = "
        9/9/9                       | same                        | - | caught-up fine
        5/9/9 empty                 | same                        | - | caught-up fine
        5/5/9 hangs                 | same                        | - | hanging-transaction abort
        3/5/9 hangs empty           | same                        | - | hanging-transaction abort
        -/0/9 hangs                 | same                        | - | hanging-transaction abort
        3/5/9 hangs                 | same                        | 3 | lagging
        9/5/9 hangs                 | same                        | - | caught-up fine
        7/5/9 hangs                 | same                        | 7 | lagging
        5/5/9 hidden                | same                        | - | open-transaction incomplete
        5/5/9 hidden                | 5/5/9 hangs                 | - | open-transaction incomplete
        5/5/9 Ongoing               | 5/5/9 hangs                 | - | open-transaction incomplete
        5/5/9 denied                | same                        | - | open-transaction incomplete
        5/5/9 Ongoing rebalancing   | same                        | - | open-transaction
        5/5/9 Ongoing               | 5/5/9 PrepareCommit         | - | open-transaction
        5/5/9 PrepareCommit         | same                        | - | coordinator-stuck
        5/5/9                       | same                        | - | coordinator-stuck
        5/5/9 Ongoing               | 10/10/12 Ongoing            | - | caught-up fine
        5/5/9 Ongoing               | 5/10/12 Ongoing             | 5 | caught-up fine
        5/5/9 Ongoing               | 5/5/9                       | - | caught-up fine
        5/5/5                       | 5/5/9 Ongoing               | - | caught-up fine
        5/9/9 pending:Ongoing@3     | same                        | 5 | pending-offset-commit
        5/9/9 pending:hangs@3 empty | same                        | 5 | pending-offset-commit abort
        5/9/9 pending               | same                        | 5 | pending-offset-commit incomplete
        5/9/9 pending:Ongoing@3     | 5/9/9 pending:Ongoing@6     | 5 | lagging
        5/9/9 pending               | 7/9/9 pending               | 7 | lagging fine
        5/9/9                       | 5/9/9 rebalancing unheld    | 5 | rebalancing
        5/9/9 kip848                | 7/9/9 kip848 rebalancing    | 7 | lagging fine
        5/9/9 empty                 | same                        | 5 | no-consumer
        5/9/9 unheld                | same                        | 5 | no-consumer
        5/9/9                       | 7/9/9 empty                 | 7 | no-consumer
        5/9/9 empty                 | 7/9/9 empty                 | 7 | lagging fine
        5/9/9 simple                | same                        | 5 | lagging
        5/5/5                       | 5/9/9                       | 5 | caught-up fine
        -/9/9                       | same                        | 0 | unknown
        -/0/0                       | same                        | - | caught-up fine
        12/9/9                      | same                        | - | unknown";
    for row in table.lines().skip(1) {
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        let found = finding(cells[0], cells[1], cells[2]);
        let marks = [
            (true, found.reason.name()),
            (found.is_fine(), "fine"),
            (found.hanging().is_some(), "abort"),
            (found.is_incomplete(), "incomplete"),
        ];
        assert_eq!(Vec::from_iter(marks.iter().filter(|mark| mark.0).map(|mark| mark.1)).join(" "), cells[3], "{row}");
    }
}

#[test]
fn a_coordinator_with_an_older_epoch_proves_nothing() {
    let mut stale = standing("t", 5, "CompleteCommit");
    stale.owner.as_mut().unwrap().partitions.clear();
    assert_eq!(judge(&stale, &stale), Some(Verdict::Hanging));
    stale.producer.epoch += 1;
    assert!(matches!(judge(&stale, &stale), Some(Verdict::Unproven(_))));
}

#[test]
fn it_names_the_culprit_and_keeps_names_as_text_in_commands() {
    let words = |found: &Finding| shlex::split(&found.command(&["-b".into(), "k:1".into()]).unwrap()).unwrap();
    let live = finding("5/5/9 Ongoing", "same", "-");
    assert!(
        live.detail(12_000).starts_with("it waits at offset 5 behind transaction \"it's\" of producer 7, open for 12")
    );
    assert_eq!(words(&live)[4..], ["forceTerminateTransaction", "--transactionalId=it's"]);
    assert_eq!(
        words(&finding("5/5/9 hangs", "same", "-")),
        ["hopline", "why", "-b", "k:1", "--group=my group", "--abort"]
    );
    assert_eq!(finding("5/5/9 hidden", "same", "-").command(&[]), None);
    for unblamed in ["9/5/9 hangs", "-/5/9 hangs"] {
        let detail = finding(unblamed, "same", if unblamed.starts_with('-') { "0" } else { "-" }).detail(0);
        assert!(detail.ends_with("open from offset 5, and holds any read_committed consumer"), "{detail}");
    }
    let still = finding("3/9/9", "same", "4").detail(0);
    assert_eq!(still, "offset 4 is next, and its commit did not move between the looks; app at 10.0.0.1 holds it");
}

#[test]
fn a_group_is_new_only_if_the_look_before_could_have_seen_it() {
    let (key, after, mut look) = (("ship".to_owned(), ("t".to_owned(), 0)), place("5/5/9 hangs"), Look::default());
    assert!(Finding::new("ship", &look.before(&key, &after).unwrap(), after.clone(), None).is_fine());
    look.problems.push("broker 2 is down".to_owned());
    assert!(look.before(&key, &after).is_err_and(|why| why.contains("broker 2 is down")));
}
