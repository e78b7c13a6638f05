use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fake::{Fake, KAFKA_2_4, KAFKA_4};
use super::log::Log;
use super::*;

const P: i64 = b'p' as i64;

fn words() -> impl Strategy<Value = String> {
    let word = prop_oneof![
        4 => (prop::sample::select(vec!['n', 'p', 'q', 'r']), 1..9).prop_map(|(who, n)| format!("{who}{n}")),
        2 => prop::sample::select(vec!["p+", "p-", "q+", "q-", "r+", "r-"]).prop_map(String::from),
        1 => (1..40).prop_map(|n| format!("_{n}")),
    ];
    prop::collection::vec(word, 0..40).prop_map(|words| words.join(" "))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// `later` is written between the plan and the scan, and must change nothing.
    #[test]
    fn every_source_gives_the_outcomes_at_the_plans_end(
        text in words(),
        later in words(),
        since in prop::option::of(0..150i64),
        fetch_bytes in 1..1000usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let log = Log::new(&text);
            let dir = log.save(0);
            let source = Source::open(dir.path()).unwrap();
            let files = plan(&source, since).await;
            let span = &files.spans[0];
            let first = since.map_or(0, |time| log.first_since(time).unwrap_or(log.end()));
            assert_eq!((span.first, span.stable, span.end), (first, log.stable(), log.end()));
            let sketch = &log.sketch()[span.start as usize..];
            let seen = scan(&source, &files, ScanOptions::default()).await;
            assert_eq!((seen.sketches, seen.problems), (vec![sketch.to_owned()], vec![]));
            assert_eq!(log.open, seen.open.into_iter().collect());

            for versions in [KAFKA_4, KAFKA_2_4] {
                let fake = Fake::start(versions, vec![log.clone(); 3]).await;
                fake.state().fetch_bytes_max = Some(fetch_bytes);
                let source = fake.source().await;
                let brokers = plan(&source, since).await;
                assert_eq!(brokers.spans[0], crate::Span { topic: "t0".into(), ..span.clone() });
                assert_eq!(log.open, scan(&source, &brokers, ScanOptions::default()).await.open.into_iter().collect());

                fake.state().topic("t0").log.append(&later);
                let seen = scan(&source, &brokers, ScanOptions::default()).await;
                assert_eq!((seen.sketches, seen.problems), (vec![sketch.to_owned(); 3], vec![]));
            }
        });
    }
}

#[tokio::test]
async fn an_open_transaction_holds_back_no_later_commit() {
    let fake = Fake::start(KAFKA_4, vec![Log::new("q2 p1 q- r2 r+ n1 q1 q-")]).await;
    let seen = scan_all(&fake.source().await).await;
    assert_eq!(seen.sketches, ["aao.cc.ca."]);
    assert_eq!((seen.open, seen.names), (vec![(P, 2)], vec![Some("txn-p".into())]));
}

#[tokio::test]
async fn a_transaction_opened_before_the_start_is_found_without_reading_it() {
    let log = Log::with_values(1000, "p1 n100 n100 p1 n1");
    let fake = Fake::start(KAFKA_4, vec![log]).await;
    let (source, options) = (fake.source().await, ScanOptions::default());
    let plan = plan(&source, Some(202)).await;
    assert_eq!((plan.spans[0].stable, plan.spans[0].start), (0, 170));
    assert_eq!(scan(&source, &plan, options.clone()).await.open, [(P, 0)]);
    assert!((200_000..220_000).contains(&options.progress.bytes()));
}

#[tokio::test]
async fn requests_do_not_grow_with_the_topics() {
    let fake = Fake::start(KAFKA_4, vec![Log::new("n1 p1"); 2000]).await;
    let seen = scan_all(&fake.source().await).await;
    assert_eq!(seen.sketches, ["co"; 2000]);
    let state = fake.state();
    let per_broker = [ApiKey::ListOffsets, ApiKey::Fetch, ApiKey::DescribeProducers];
    assert_eq!(per_broker.map(|key| state.count(key)), [6, 6, 2]);
    assert!(state.requests.len() <= 24, "{:?}", state.requests);
}

#[tokio::test]
async fn without_sizes_the_estimate_assumes_one() {
    let fake = Fake::start(KAFKA_4, vec![Log::new("n10")]).await;
    assert_eq!(plan(&fake.source().await, None).await.estimated_bytes, 10 * 1024);
}

#[tokio::test]
async fn batches_above_the_memory_limit_get_through() {
    let log = Log::with_values(100_000, "n3 p3 p- n1");
    let dir = log.save(0);
    let fake = Fake::start(KAFKA_4, vec![log; 3]).await;
    for source in [fake.source().await, Source::open(dir.path()).unwrap()] {
        let options = ScanOptions { memory_bytes: 0, ..ScanOptions::default() };
        let seen = scan(&source, &plan(&source, None).await, options).await;
        assert!(seen.sketches.iter().all(|sketch| sketch == "cccaaa.c"));
    }
}

#[tokio::test]
async fn one_large_fetch_becomes_several_pieces() {
    let fake = Fake::start(KAFKA_4, vec![Log::with_values(300_000, &"n1 ".repeat(10))]).await;
    let source = fake.source().await;
    let (plan, visitors) = (plan(&source, None).await, vec![Sketcher::default()]);
    let scan = source.scan(&plan, ScanOptions::default(), visitors).await.unwrap();
    let pieces: Vec<_> = scan.visitors[0].pieces.iter().map(|piece| piece.1.clone()).collect();
    assert_eq!(pieces, [0..4, 4..8, 8..10]);
    assert_eq!(fake.state().count(ApiKey::Fetch), 1);
}

#[tokio::test]
async fn the_rate_holds_over_all_brokers() {
    let fake = Fake::start(KAFKA_4, vec![Log::with_values(1000, &"n1 ".repeat(100)); 2]).await;
    let source = fake.source().await;
    let (plan, started) = (plan(&source, None).await, Instant::now());
    let options = ScanOptions { max_bytes_per_second: Some(200_000), ..ScanOptions::default() };
    scan(&source, &plan, options).await;
    assert!(started.elapsed() > Duration::from_millis(800));
}

/// Ends the scan at its first record, in one way or the other.
struct Quitter {
    panics: bool,
}

impl Visitor for Quitter {
    fn piece(&mut self, _: usize, _: Range<i64>) {}

    fn record(&mut self, _: &Record<'_>, _: Outcome) -> ControlFlow<()> {
        assert!(!self.panics, "the visitor's own fault");
        ControlFlow::Break(())
    }

    fn lost(&mut self, offsets: Range<i64>) {
        unreachable!("{offsets:?} were not lost");
    }
}

/// The number of fetches, of the hundred that the whole log takes.
async fn quit_early(panics: bool) -> usize {
    let fake = Fake::start(KAFKA_4, vec![Log::with_values(40_000, &"n1 ".repeat(100))]).await;
    let source = fake.source().await;
    let options = ScanOptions { memory_bytes: 0, ..ScanOptions::default() };
    let (plan, visitors) = (plan(&source, None).await, vec![Quitter { panics }]);
    source.scan(&plan, options, visitors).await.unwrap();
    fake.state().count(ApiKey::Fetch)
}

#[tokio::test]
async fn a_break_ends_the_scan() {
    assert!(quit_early(false).await < 5);
}

#[tokio::test]
#[should_panic = "the visitor's own fault"]
async fn a_visitors_panic_reaches_the_caller() {
    quit_early(true).await;
}

#[tokio::test]
async fn files_say_which_partitions_they_lack() {
    let dir = Log::new("n2").save(1);
    let source = Source::open(dir.path()).unwrap();
    let plan = source.plan(&["t".into(), "other".into()], None).await.unwrap();
    let seen = scan(&source, &plan, ScanOptions::default()).await;
    assert_eq!(seen.sketches, ["cc"]);
    assert_start_with(
        &seen.problems,
        &[
            "topic other: the directory has no partition of it",
            "topic t: the directory has only some of its partitions, and not 0",
        ],
    );
}
