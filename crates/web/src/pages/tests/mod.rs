mod layout;
mod made_up;

use hopline_journey::live::{Delivery, Overview, Point, Series, Status, StuckGroup, advice};
use hopline_journey::{Found, Journey, Reason, RecordOutcome, Report, Wanted};
use serde_json::json;

use self::made_up::{NOW_MS, done, journey, overview, record, status, stuck};
use super::address::{Params, Range};
use super::chart::Windows;
use super::frame::{Page, Surroundings, document};
use super::graph::{Graph, NODES_MAX};
use super::journey::scale::Scale;
use super::search::Question;
use super::{pipeline, reports, search, trends, words};

fn params(pairs: &[(&str, &str)]) -> Params {
    Params(pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect())
}

fn range() -> Range {
    Range::new(&params(&[]), "-15m", NOW_MS).unwrap()
}

fn render(page: &Page, status: &Status) -> String {
    document(
        page,
        &Surroundings { status, outage: None, export_problems: Vec::new(), panel: None, alarms: 0, now_ms: NOW_MS },
    )
    .into_string()
}

fn front_page(overview: &Overview, selected: Option<&str>) -> Page {
    pipeline::page(overview, &status(), &range(), selected)
}

fn journey_page(journey: Journey) -> Page {
    let question = Question::new(&params(&[("id", &journey.trace_id)]));
    search::page(&question, &Found { journeys: vec![journey], ..Found::default() }, &status())
}

/// Expects `texts` in this order.
#[track_caller]
fn says(html: &str, texts: &[&str]) {
    texts.iter().fold(html, |rest, text| rest.split_once(text).unwrap_or_else(|| panic!("no {text:?} in\n{rest}")).1);
}

#[test]
fn names_stay_text_on_every_page() {
    let name = "\"'><x\u{202e}>&amp;";
    let mut overview = overview([format!("{name} {name} {name}")]);
    overview.steps[0].stuck.insert(Reason::Dropped, 1);
    let step = overview.steps[0].step.clone();
    let group = StuckGroup {
        advice: advice(Reason::Dropped, &step),
        step: step.clone(),
        reason: Reason::Dropped,
        traces: 1,
        backlog_offsets: 0,
        stuck_for_ms: Some(1),
        detail: name.to_owned(),
        transaction: None,
    };
    let series = Series {
        step,
        points: vec![Point { window_start: NOW_MS, window_end: NOW_MS, delivery: made_up::delivery() }],
    };
    let mut rows = reports::Rows::default();
    rows.add(vec![json!(name); Report::StuckTrace.columns().len()]);
    let steps = vec![done(name, name, None, 1), stuck(name, Reason::Dropped, 5)];
    let mut status = status();
    (status.routes, status.coverage.notes, status.coverage.problems) =
        (vec![name.into()], vec![name.into()], vec![name.into()]);
    for page in [
        front_page(&overview, Some(&format!("service:{name}"))),
        front_page(&overview, Some(&format!("topic:{name}"))),
        journey_page(Journey { trace_id: name.to_owned(), ..journey(vec![record(name, 0, None, steps)]) }),
        search::page(&Question::new(&params(&[("q", name)])), &Found::default(), &status),
        super::stuck::all(&[group], &status),
        trends::page(&[series], Windows::covering(NOW_MS, NOW_MS), &range(), Some(name), 0),
        reports::page(&reports::Request::new(Report::StuckTrace, &params(&[]), NOW_MS).unwrap(), &rows, &status),
    ] {
        says(&page.body.0, &[r"&quot;'&gt;&lt;x\u{202e}&gt;&amp;amp;"]);
        let html = render(&page, &status);
        assert!(!html.contains("<x") && !html.contains(" style="), "{html}");
    }
}

#[test]
fn unknown_services_are_one_node_for_each_step() {
    let overview = overview(["- unknown a", "a unknown b", "b unknown c", "x unknown c"]);
    let graph = Graph::new(&overview);
    let edges = graph.edges.iter().map(|((from, to), edge)| format!("{} {} {:?}", from.id(), to.id(), edge.records));
    let expected = [
        "topic:a step:a:b None",
        "topic:b step:b:c None",
        "topic:x step:x:c None",
        "step:a:b topic:b Some(9000)",
        "step:b:c topic:c None",
        "step:x:c topic:c None",
    ];
    assert_eq!(edges.collect::<Vec<_>>(), expected);
}

#[test]
fn a_graph_over_the_cap_keeps_what_is_stuck_and_says_so() {
    let mut overview = overview((0..NODES_MAX).map(|index| format!("t{index} s{index}")));
    overview.steps.last_mut().unwrap().stuck.insert(Reason::NoConsumer, 7);
    assert_eq!(Graph::new(&overview).nodes.len(), NODES_MAX);
    let link = "/stuck?topic=t299&amp;service=s299&amp;reason=no-consumer";
    says(&front_page(&overview, None).body.0, &[link, "7 stuck", "No consumer", "leaves out 150 steps"]);
}

#[test]
fn nodes_keep_their_places_when_numbers_change() {
    let places = |overview: &Overview| -> Vec<String> {
        let html = front_page(overview, None).body.0;
        html.split("translate(").skip(1).map(|rest| rest.split(')').next().unwrap().to_owned()).collect()
    };
    let mut overview = overview(["- intake a", "a enrich b", "a audit", "b ship retry", "retry ship"]);
    let before = places(&overview);
    overview.steps[2].stuck.insert(Reason::Lagging, 1_000_000);
    overview.steps[0].delivery = Default::default();
    assert_eq!(places(&overview), before);
}

fn eventful_journey() -> Journey {
    let mut records = vec![
        record(
            "placed",
            0,
            None,
            vec![done("enrich", "enriched", Some(12), 42), stuck("audit", Reason::NoConsumer, 7_200_000)],
        ),
        record("enriched", 30, Some(0), vec![]),
        record("enriched", 42, Some(0), vec![done("ship", "shipped", Some(3_600_000), 3_600_025)]),
        record("enriched", 55, Some(0), vec![]),
        record("shipped", 3_600_067, Some(2), vec![done("bill", "billed", None, -20), done("sum", "totals", None, 18)]),
        record("billed", 3_600_047, Some(4), vec![]),
        record("totals", 3_600_085, Some(4), vec![]),
        record("mirrored", 3_600_090, Some(4), vec![]),
    ];
    records[1].outcome = RecordOutcome::Aborted;
    records[3].duplicate = true;
    records[5].outcome = RecordOutcome::Open;
    records[6].linked_trace_id = Some("other".to_owned());
    records[7].unstamped_copy = true;
    journey(records)
}

#[test]
fn a_waterfall_tells_each_thing_that_happened_in_order() {
    let texts = [
        "Stuck: no consumer",
        "Start audit.",
        "waited 12ms, processed in 30ms",
        "Aborted",
        "waited 1h 0m, processed in 25ms",
        "Clocks disagree",
        "In an open transaction",
        "18ms in all; no marker to split it",
        "/search?id=other",
        "Unstamped copy",
        "Duplicate",
        "Group audit has not reached it",
        "not to scale",
    ];
    says(&journey_page(eventful_journey()).body.0, &texts);
}

#[test]
fn absurd_times_still_give_a_waterfall() {
    let steps = vec![done("a", "b", Some(i64::MIN), i64::MAX), stuck("c", Reason::Lagging, i64::MIN)];
    let html =
        journey_page(journey(vec![record("a", i64::MIN, None, steps), record("b", i64::MAX, Some(0), vec![])])).body.0;
    assert!(html.contains("Clocks disagree") && !html.contains("NaN"), "{html}");
}

#[test]
fn only_a_stretch_that_dwarfs_the_rest_is_cut() {
    let scale = Scale::new(vec![0, 10, 3_600_010, 3_600_040]);
    assert_eq!(scale.cuts, [(10, 3_600_010)]);
    assert_eq!([0, 10, 3_600_010, 3_600_040].map(|time| scale.at(time).round()), [0.0, 16.0, 51.0, 100.0]);
    let even = Scale::new(vec![0, 2000, 8000]);
    assert_eq!((even.cuts.len(), even.at(2000)), (0, 25.0));
}

#[test]
fn a_search_tries_each_meaning_and_lists_a_journey_once() {
    let question = Question::new(&params(&[("q", "00FF ")]));
    for wanted in [
        Wanted::Id("00FF".into()),
        Wanted::Key(b"00FF ".into()),
        Wanted::Key(b"00FF".into()),
        Wanted::Key(vec![0, 255]),
    ] {
        assert!(question.readings().contains(&wanted), "{wanted:?}");
    }
    let found = || Found { journeys: vec![eventful_journey()], ..Found::default() };
    assert_eq!(question.merge(vec![found(), found()]).journeys.len(), 1);
}

#[test]
fn a_server_that_is_behind_or_cut_off_says_so() {
    let page = front_page(&overview(["a b"]), None);
    let behind = Status { judged_at_ms: Some(NOW_MS - 60_000), offsets_behind: 1200, ..status() };
    says(&render(&page, &behind), &["Catching up.", "1,200 offsets", "as of 2026-06-12 19:04:00 UTC"]);
    assert!(!render(&page, &status()).contains("Catching up"));
    let around = Surroundings {
        status: &behind,
        outage: Some("refused".to_owned()),
        export_problems: Vec::new(),
        panel: None,
        alarms: 0,
        now_ms: NOW_MS,
    };
    says(&document(&page, &around).0, &["The cluster cannot be read", "refused."]);
    says(&super::stuck::all(&[], &Status { judged_at_ms: None, ..status() }).body.0, &["Not judged yet"]);
}

#[test]
fn nothing_is_green_without_evidence() {
    let is_green =
        |page: Page| ["badge good", "edge good", "emblem good"].iter().any(|class| page.body.0.contains(class));
    let front = |overview: &Overview, status: &Status| pipeline::page(overview, status, &range(), None);
    let (mut overview, mut unread) = (overview(["a b"]), status());
    unread.coverage.problems.push("a cannot be read".to_owned());
    says(&front(&overview, &status()).body.0, &["Nothing is overdue", "edge good"]);
    assert!(!is_green(front(&overview, &Status { judged_at_ms: None, ..status() })));
    assert!(!is_green(front(&overview, &unread)));
    assert!(is_green(super::stuck::all(&[], &status())) && !is_green(super::stuck::all(&[], &unread)));
    overview.steps[0].delivery = Delivery { arrived: 5, unproven: 5, ..Delivery::default() };
    says(&front(&overview, &status()).body.0, &["Unproven at 1 of 1 step"]);
    assert!(!is_green(front(&overview, &status())));
}

#[test]
fn a_journey_shown_in_part_is_not_called_done() {
    let whole = || journey(vec![record("a", 0, None, vec![done("b", "c", None, 1)])]);
    says(&journey_page(whole()).body.0, &["Every step done"]);
    says(&journey_page(Journey { records_omitted: 3, ..whole() }).body.0, &["Shown in part", "3 other records"]);
}

#[test]
fn a_report_that_ends_before_it_begins_is_refused() {
    let failure = reports::Request::new(Report::Delivery, &params(&[("to", "-1h")]), NOW_MS).err().unwrap();
    assert_eq!(failure.status, 400);
    says(&failure.message, &["`to` is not after `from`"]);
}

#[test]
fn a_reports_command_reads_no_further_back_than_the_store() {
    let hour_ago = Some(NOW_MS - 3_600_000);
    for (stored_from, typed, shown) in [
        (hour_ago, "start", "2026-06-12T18:05:00Z"),
        (hour_ago, "-2h", "2026-06-12T18:05:00Z"),
        (hour_ago, "-5m", "-5m"),
        (None, "start", "start"),
    ] {
        let mut status = status();
        status.coverage.period.from = stored_from;
        let request = reports::Request::new(Report::StuckTrace, &params(&[("from", typed)]), NOW_MS).unwrap();
        let html = reports::page(&request, &reports::Rows::default(), &status).body.0;
        says(&html, &[&format!("hopline report stuck_trace --from {shown}<")]);
    }
}

#[test]
fn a_report_shows_its_first_rows_and_how_to_get_all() {
    let request = reports::Request::new(Report::Coverage, &params(&[("from", "-1h 5m"), ("to", "")]), NOW_MS).unwrap();
    let mut rows = reports::Rows::default();
    (0..1200).for_each(|_| rows.add(vec![json!(1); Report::Coverage.columns().len()]));
    let html = reports::page(&request, &rows, &status()).body.0;
    let csv = "/api/v1/reports/coverage?from=-1h+5m&amp;window=1m&amp;format=csv";
    says(&html, &[csv, "The first 500 of 1,200 rows", "hopline report coverage --from '-1h 5m' --window 1m"]);
    assert_eq!(html.matches("<tr>").count(), 501);
}

#[test]
fn any_range_is_charted_in_a_bounded_number_of_windows() {
    for from_ms in [i64::MIN, 0, NOW_MS - 604_800_000, NOW_MS - 900_000, NOW_MS, i64::MAX] {
        let windows = Windows::covering(from_ms, NOW_MS);
        assert!((1..=92).contains(&windows.count), "{windows:?}");
        assert!((0..windows.length_ms()).contains(&(NOW_MS - windows.starts().last().unwrap())), "{windows:?}");
    }
}

#[test]
fn numbers_never_round_some_to_none_or_most_to_all() {
    assert_eq!(
        [0, 1, 90, 11_160, 2_000_000].map(|records| words::rate(records, 900.0)),
        ["0/s", "4/h", "6/min", "12.4/s", "2.2k/s"]
    );
    assert_eq!([0.0, 1e-9, 0.5, 0.999_999, 1.0].map(words::percent), ["0%", "<0.01%", "50%", ">99.99%", "100%"]);
    assert_eq!([999.0, 999_999.0].map(words::compact), ["999", "1M"]);
    assert_eq!(words::shorten("注文注文注文-v2", 9), "注文…-v2");
}
