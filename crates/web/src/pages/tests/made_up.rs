//! Answers such as a store would give, made from a few lines of text.

use hopline_journey::live::{Delivery, GroupLag, Overview, Status, StepName, StepSummary, TopicSummary, Writes};
use hopline_journey::{
    Counts, Coverage, Journey, JourneyRecord, JourneyStep, Period, Reason, RecordOutcome, StepState,
};

pub const NOW_MS: i64 = 1_781_291_100_000;

pub fn status() -> Status {
    Status {
        cluster_id: None,
        judged_at_ms: Some(NOW_MS),
        offsets_behind: 0,
        busy: false,
        routes: vec!["placed > enrich > enriched".to_owned()],
        routes_suggested: false,
        traces: 1000,
        stuck: 0,
        store_bytes: 1 << 20,
        names_overflowed: 0,
        records_evicted: 0,
        coverage: Coverage {
            topics: Vec::new(),
            period: Period::default(),
            now_ms: NOW_MS,
            counts: Counts::default(),
            suggested_routes: None,
            spilled_bytes: 0,
            notes: Vec::new(),
            problems: Vec::new(),
        },
    }
}

/// Each line is `TOPIC SERVICE [NEXT_TOPIC]`, with `-` for the topic of a service that only writes.
pub fn overview<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Overview {
    let mut overview = Overview { from_ms: NOW_MS - 900_000, seconds: 900.0, ..Overview::default() };
    for line in lines {
        let words: Vec<String> = line.as_ref().split(' ').map(str::to_owned).collect();
        let name = StepName { topic: words[0].clone(), service: words[1].clone(), next_topic: words.get(2).cloned() };
        if let Some(topic) = name.next_topic.clone() {
            overview.writes.push(Writes { service: Some(name.service.clone()), topic: topic.clone(), records: 9000 });
            overview.topics.push(TopicSummary {
                topic,
                partitions: 3,
                records: 9000,
                groups: vec![group(&name.service)],
            });
        }
        if name.topic != "-" {
            overview.steps.push(step(name));
        }
    }
    overview
}

fn group(name: &str) -> GroupLag {
    GroupLag { group: name.to_owned(), has_members: true, simple: false, lag: 3 }
}

pub fn delivery() -> Delivery {
    Delivery { arrived: 9000, done: 8990, pending: 10, p50_ms: Some(12.0), p99_ms: Some(48.0), ..Delivery::default() }
}

fn step(name: StepName) -> StepSummary {
    StepSummary {
        next_topics: name.next_topic.iter().cloned().collect(),
        dead_letter_topics: Vec::new(),
        deadline_ms: 60_000,
        group: Some(group(&name.service)),
        delivery: delivery(),
        stuck: [].into(),
        backlog_offsets: 0,
        step: name,
    }
}

pub fn journey(records: Vec<JourneyRecord>) -> Journey {
    Journey {
        trace_id: "0197659d7a607c3e9f1b2d4c6e8a0b1c".to_owned(),
        pipeline: Some("orders".to_owned()),
        origin_service: records[0].service.clone(),
        origin_ts_ms: Some(records[0].arrival_ms),
        inferred: false,
        records,
        records_omitted: 0,
    }
}

pub fn record(topic: &str, after_ms: i64, parent: Option<usize>, steps: Vec<JourneyStep>) -> JourneyRecord {
    let time_ms = (NOW_MS - 7_200_000).saturating_add(after_ms);
    JourneyRecord {
        topic: topic.to_owned(),
        partition: 0,
        offset: 41,
        timestamp_ms: time_ms,
        arrival_ms: time_ms,
        service: Some(format!("{topic}-writer")),
        hop_count: Some(1),
        key: Some(format!("key-on-{topic}")),
        key_encoding: Some("text".to_owned()),
        outcome: RecordOutcome::Committed,
        duplicate: false,
        unstamped_copy: false,
        linked_trace_id: None,
        parent,
        steps,
    }
}

pub fn done(service: &str, next: &str, waited_ms: Option<i64>, duration_ms: i64) -> JourneyStep {
    JourneyStep {
        service: service.to_owned(),
        next_topic: Some(next.to_owned()),
        state: StepState::Done,
        reason: None,
        detail: format!("its output is on {next}"),
        duration_ms: Some(duration_ms),
        waited_ms,
        stuck_for_ms: None,
        transaction: None,
    }
}

pub fn stuck(service: &str, reason: Reason, for_ms: i64) -> JourneyStep {
    JourneyStep {
        service: service.to_owned(),
        next_topic: None,
        state: StepState::Stuck,
        reason: Some(reason),
        detail: format!("group {service} has not reached it"),
        duration_ms: None,
        waited_ms: None,
        stuck_for_ms: Some(for_ms),
        transaction: None,
    }
}
