use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::pages::graph::layout::{Layout, Link, Point, Size, lay_out};

const NODE: Size = Size { width: 100.0, height: 40.0 };
const LABEL: Size = Size { width: 80.0, height: 60.0 };

fn layout(pairs: &[(usize, usize)]) -> Layout {
    let count = pairs.iter().map(|(from, to)| from.max(to) + 1).max().unwrap_or(0);
    let links: Vec<Link> = pairs.iter().map(|&(from, to)| Link { from, to, label: LABEL }).collect();
    lay_out(&vec![NODE; count], &links)
}

fn overlap((a, a_size): (Point, Size), (b, b_size): (Point, Size)) -> bool {
    2.0 * (a.x - b.x).abs() < a_size.width + b_size.width && 2.0 * (a.y - b.y).abs() < a_size.height + b_size.height
}

#[test]
fn a_chain_is_one_straight_line_whatever_its_numbering() {
    let layout = layout(&[(2, 0), (0, 3), (3, 1)]);
    let line = [2, 0, 3, 1].map(|node| layout.centres[node]);
    assert!(line.is_sorted_by(|a, b| a.x < b.x && a.y == b.y), "{line:?}");
}

#[test]
fn a_cycle_is_cut_where_it_returns() {
    let layout = layout(&[(3, 1), (1, 2), (2, 0), (0, 1)]);
    assert_eq!(layout.routes.iter().map(|route| route.is_back).collect::<Vec<_>>(), [false, false, false, true]);
}

#[test]
fn separate_pipelines_are_stacked() {
    let layout = layout(&[(0, 2), (0, 4), (1, 3), (1, 5)]);
    let heights = |nodes: [usize; 3]| nodes.map(|node| layout.centres[node].y);
    assert!(heights([0, 2, 4]).iter().all(|upper| heights([1, 3, 5]).iter().all(|lower| upper + NODE.height < *lower)));
}

#[test]
fn crossings_that_can_be_avoided_are() {
    // Sources 0 to 2 and sinks 3 to 6 form a zigzag, listed in an order that tangles it.
    let pairs = [(0, 4), (0, 5), (1, 3), (1, 4), (2, 6), (2, 5)];
    let layout = layout(&pairs);
    let y = |node: usize| layout.centres[node].y;
    for (a, b) in pairs.iter().flat_map(|a| pairs.iter().map(move |b| (a, b))) {
        assert!((y(a.0) - y(b.0)) * (y(a.1) - y(b.1)) >= 0.0, "{a:?} crosses {b:?}");
    }
}

#[test]
fn a_late_source_stands_next_to_what_it_feeds() {
    let layout = layout(&[(0, 1), (1, 2), (2, 3), (4, 3)]);
    assert_eq!(layout.centres[4].x, layout.centres[2].x);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_collides_in_any_graph(pairs in prop::collection::btree_set((0..40_usize, 0..40_usize), 0..60)) {
        let pairs: Vec<_> = pairs.into_iter().filter(|(from, to)| from != to).collect();
        let layout = layout(&pairs);
        let nodes = layout.centres.iter().map(|centre| (*centre, NODE));
        let boxes: Vec<_> = nodes.chain(layout.routes.iter().map(|route| (route.label, LABEL))).collect();
        for (index, (centre, size)) in boxes.iter().enumerate() {
            prop_assert!(boxes[..index].iter().all(|other| !overlap(*other, (*centre, *size))));
            prop_assert!((size.width / 2.0..=layout.size.width - size.width / 2.0).contains(&centre.x));
            prop_assert!((size.height / 2.0..=layout.size.height - size.height / 2.0).contains(&centre.y));
        }
        for ((from, to), route) in pairs.iter().zip(&layout.routes) {
            let heading = if route.is_back { -1.0 } else { 1.0 };
            prop_assert!(route.points.is_sorted_by(|a, b| heading * a.x < heading * b.x));
            prop_assert_eq!(route.points[0].x, layout.centres[*from].x + heading * NODE.width / 2.0);
            prop_assert_eq!(route.points.last().unwrap().x, layout.centres[*to].x - heading * NODE.width / 2.0);
            for pair in route.points.windows(2) {
                let centre = Point { x: pair[0].x.midpoint(pair[1].x), y: pair[0].y.midpoint(pair[1].y) };
                let reach = Size { width: (pair[0].x - pair[1].x).abs(), height: (pair[0].y - pair[1].y).abs() };
                prop_assert!(boxes.iter().all(|other| other.0 == route.label || !overlap(*other, (centre, reach))));
            }
        }
    }
}
