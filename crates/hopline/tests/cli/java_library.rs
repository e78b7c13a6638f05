//! Records that the Java isotope library wrote. The values are those of the README beside them:
//! `enrich` read `order-7` and `order-13` and wrote nothing, and handled `order-3` twice.

use testbed::Hopline;

use crate::hopline;

const ROUTE: &str = "placed > enrich > enriched > ship";

fn on_samples() -> Hopline {
    let samples = std::env::var("HOPLINE_SAMPLES").expect("HOPLINE_SAMPLES names the folder of samples");
    hopline().with(&["--log-dir", &format!("{samples}/isotope")])
}

/// Two minutes after the last write.
fn later() -> Hopline {
    let minutes = on_samples().rows(&["report", "coverage"]);
    let end = minutes.0.iter().filter_map(|row| row["window_end"].as_i64()).max().unwrap();
    on_samples().with(&["--route", ROUTE, "--now", &(end + 120_000).to_string()])
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_give_the_counts_of_their_readme() {
    let hopline = on_samples();
    hopline.report("coverage").are(
        "pipeline origin_service this_topic records distinct_traces",
        &["orders intake placed 20 20", "orders intake enriched 19 18"],
    );
    hopline.report("hop_distribution").are("this_topic hop_count records", &["placed 1 20", "enriched 2 19"]);
    hopline.report("bipartite_topology").are(
        "edge_type producer_service topic consumer_service records distinct_traces",
        &[
            "produce intake placed   -      20 20",
            "consume -      placed   enrich 21 20",
            "produce enrich enriched -      19 18",
            "consume -      enriched ship   19 18",
        ],
    );
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_have_nothing_stuck_at_their_newest_timestamp() {
    let hopline = on_samples().with(&["--route", ROUTE]);
    assert_eq!(hopline.rows(&["report", "stuck_trace", "--check"]).0.len(), 0);
    hopline.report("delivery").are("service arrived pending dropped done", &["enrich 20 2 0 18", "ship 18 0 0 18"]);
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_show_two_drops_and_a_duplicate_two_minutes_later() {
    let hopline = later();
    hopline.report("stuck_trace").are(
        "key last_topic offset waiting_for reason",
        &["order-7 placed 7 enrich dropped", "order-13 placed 13 enrich dropped"],
    );
    hopline.report("delivery").are(
        "topic service next_topic arrived dropped done duplicates drop_rate",
        &["placed enrich enriched 20 2 18 0 0.1", "enriched ship - 18 0 18 1 0"],
    );
    hopline
        .rows(&["trace", "--key", "order-3"])
        .nested("records")
        .are("topic offset duplicate", &["placed 3 false", "enriched 3 false", "enriched 4 true"]);
}

#[test]
#[ignore = "needs HOPLINE_SAMPLES, a folder of segments that other software wrote"]
fn samples_suggest_their_route() {
    let answer = on_samples().run(&["routes"]).exits(0);
    let config: toml::Table = answer.stdout.parse().unwrap();
    assert_eq!(config["routes"], toml::Value::from(vec![format!("orders: {ROUTE}")]));
}
