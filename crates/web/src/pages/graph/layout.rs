//! A layered, left-to-right layout of a directed graph.
//!
//! Nodes take the even columns and edge labels the odd ones, and an edge has a slot in each column that it crosses.
//! Slots never overlap, so neither do nodes, labels and passing edges. The same input gives the same picture.

use std::cmp::Reverse;

const MARGIN: f64 = 24.0;
const COLUMN_GAP: f64 = 22.0;
const ROW_GAP: f64 = 18.0;
const PART_GAP: f64 = 44.0;
/// Between the ends of edges that meet one side of a node.
const PORT_GAP: f64 = 10.0;
const SWEEPS: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// `from` and `to` are the indexes of two different nodes.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub label: Size,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    /// From the side of one node to the side of the other. The edge is level at each point.
    pub points: Vec<Point>,
    pub label: Point,
    /// It closes a cycle, and runs right to left.
    pub is_back: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub size: Size,
    pub centres: Vec<Point>,
    pub routes: Vec<Route>,
}

pub fn lay_out(nodes: &[Size], links: &[Link]) -> Layout {
    let (ranks, is_back) = rank(nodes.len(), links);
    let mut grid = Grid::default();
    for (size, rank) in nodes.iter().zip(ranks) {
        grid.add(*size, 2 * rank);
    }
    let chains: Vec<Vec<usize>> = links.iter().zip(&is_back).map(|(link, back)| grid.chain(link, *back)).collect();
    let mut size = Size { width: 0.0, height: MARGIN - PART_GAP };
    for part in grid.parts(nodes.len()) {
        let columns = grid.order(&part);
        size.height = grid.place_rows(&columns, size.height + PART_GAP);
        size.width = size.width.max(grid.place_columns(&columns));
    }
    Layout {
        size: Size { width: size.width + MARGIN, height: size.height.max(0.0) + MARGIN },
        centres: grid.slots[..nodes.len()].iter().map(|slot| slot.centre).collect(),
        routes: chains.iter().zip(is_back).map(|(chain, back)| grid.route(chain, back)).collect(),
    }
}

/// Each node's rank, and which links must be turned round for every link to lead to a higher rank.
fn rank(count: usize, links: &[Link]) -> (Vec<usize>, Vec<bool>) {
    fn finish(node: usize, next: &[Vec<usize>], seen: &mut [bool], finished: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[node], true) {
            next[node].iter().for_each(|child| finish(*child, next, seen, finished));
            finished.push(node);
        }
    }
    let (mut next, mut inputs) = (vec![Vec::new(); count], vec![0; count]);
    for link in links {
        next[link.from].push(link.to);
        inputs[link.to] += 1;
    }
    // Starting at the sources cuts each cycle where it returns, and not where it is entered.
    let (mut seen, mut finished) = (vec![false; count], Vec::new());
    for node in (0..count).filter(|node| inputs[*node] == 0).chain(0..count) {
        finish(node, &next, &mut seen, &mut finished);
    }
    let mut turn = vec![0; count];
    finished.iter().enumerate().for_each(|(at, node)| turn[*node] = at);
    let is_back: Vec<bool> = links.iter().map(|link| turn[link.from] < turn[link.to]).collect();
    let turned = |(link, back): (&Link, &bool)| if *back { (link.to, link.from) } else { (link.from, link.to) };
    let mut forward: Vec<(usize, usize)> = links.iter().zip(&is_back).map(turned).collect();
    forward.sort_by_key(|(from, _)| Reverse(turn[*from]));
    let mut ranks = vec![0; count];
    for (from, to) in &forward {
        ranks[*to] = ranks[*to].max(ranks[*from] + 1);
    }
    // A node moves up to its outputs when that shortens more links than it lengthens.
    for node in finished.into_iter().filter(|node| inputs[*node] <= next[*node].len()) {
        let nearest = forward.iter().filter(|(from, _)| *from == node).map(|(_, to)| ranks[*to]).min();
        ranks[node] = nearest.map_or(ranks[node], |rank| rank - 1);
    }
    (ranks, is_back)
}

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The place of a node, a label or a passing edge.
#[derive(Default)]
struct Slot {
    size: Size,
    column: usize,
    row: usize,
    /// The slots that it is joined to, on its [`LEFT`] and [`RIGHT`].
    sides: [Vec<usize>; 2],
    centre: Point,
    column_width: f64,
}

/// The slots of one connected part, top to bottom in each column.
type Columns = Vec<Vec<usize>>;

#[derive(Default)]
struct Grid {
    slots: Vec<Slot>,
}

impl Grid {
    fn add(&mut self, size: Size, column: usize) -> usize {
        self.slots.push(Slot { size, column, ..Slot::default() });
        self.slots.len() - 1
    }

    /// The slots of a link, left to right. The first after its node holds the label.
    fn chain(&mut self, link: &Link, is_back: bool) -> Vec<usize> {
        let (left, right) = if is_back { (link.to, link.from) } else { (link.from, link.to) };
        let mut chain = vec![left];
        for column in self.slots[left].column + 1..self.slots[right].column {
            chain.push(self.add(if chain.len() == 1 { link.label } else { Size::default() }, column));
        }
        chain.push(right);
        for pair in chain.windows(2) {
            self.slots[pair[0]].sides[RIGHT].push(pair[1]);
            self.slots[pair[1]].sides[LEFT].push(pair[0]);
        }
        chain
    }

    /// The slots of each connected part, from one of its sources on.
    fn parts(&self, nodes: usize) -> Vec<Vec<usize>> {
        let mut starts: Vec<usize> = (0..nodes).collect();
        starts.sort_by_key(|node| self.slots[*node].column);
        let mut seen = vec![false; self.slots.len()];
        starts.into_iter().map(|start| self.walk(start, &mut seen)).filter(|part| !part.is_empty()).collect()
    }

    /// Depth first, along links in either direction.
    fn walk(&self, start: usize, seen: &mut [bool]) -> Vec<usize> {
        let (mut walked, mut stack) = (Vec::new(), vec![start]);
        while let Some(index) = stack.pop() {
            if !std::mem::replace(&mut seen[index], true) {
                walked.push(index);
                stack.extend(self.slots[index].sides.iter().flat_map(|side| side.iter().rev()));
            }
        }
        walked
    }

    /// Sorting only finds the best order near the one it began with, so it begins with walks from several places.
    fn order(&mut self, part: &[usize]) -> Columns {
        let mut best = (usize::MAX, Columns::new());
        for start in [0, part.len() - 1, part.len() / 2] {
            let mut columns = Columns::new();
            for index in self.walk(part[start], &mut vec![false; self.slots.len()]) {
                let column = self.slots[index].column;
                columns.resize(columns.len().max(column + 1), Vec::new());
                columns[column].push(index);
            }
            columns.retain(|column| !column.is_empty());
            self.untangle(&mut columns, &mut best);
        }
        best.1
    }

    /// Sorts each column by where its neighbours are, back and forth, and keeps the order with the fewest crossings.
    fn untangle(&mut self, columns: &mut Columns, best: &mut (usize, Columns)) {
        columns.iter().for_each(|column| self.number(column));
        for sweep in 0..SWEEPS {
            let crossings = self.crossings(columns);
            if crossings < best.0 {
                *best = (crossings, columns.clone());
            }
            if best.0 == 0 {
                return;
            }
            let side = sweep % 2;
            for at in sweep_order(columns.len(), side) {
                let row = |slot: &Slot| slot.row as f64;
                let pull = |index: &usize| self.mean(*index, &[side], row);
                // A slot with no neighbour on that side keeps its row.
                let mut moving: Vec<(f64, usize)> = columns[at].iter().filter_map(|i| Some((pull(i)?, *i))).collect();
                moving.sort_by(|a, b| a.0.total_cmp(&b.0));
                for (place, (_, index)) in columns[at].iter_mut().filter(|index| pull(index).is_some()).zip(moving) {
                    *place = index;
                }
                self.number(&columns[at]);
            }
        }
    }

    fn number(&mut self, column: &[usize]) {
        column.iter().enumerate().for_each(|(row, index)| self.slots[*index].row = row);
    }

    fn mean(&self, index: usize, sides: &[usize], value: impl Fn(&Slot) -> f64) -> Option<f64> {
        let neighbours = sides.iter().flat_map(|side| &self.slots[index].sides[*side]);
        let (sum, count) = neighbours.fold((0.0, 0.0), |(sum, n), other| (sum + value(&self.slots[*other]), n + 1.0));
        (count > 0.0).then(|| sum / count)
    }

    fn crossings(&self, columns: &Columns) -> usize {
        let mut crossings = 0;
        for column in columns {
            let mut ends: Vec<usize> = Vec::new();
            for index in column {
                let mut rows: Vec<usize> = self.slots[*index].sides[RIGHT].iter().map(|i| self.slots[*i].row).collect();
                rows.sort_unstable();
                for row in rows {
                    let at = ends.partition_point(|end| *end <= row);
                    crossings += ends.len() - at;
                    ends.insert(at, row);
                }
            }
        }
        crossings
    }

    /// Puts each slot as level with its neighbours as its column allows, below `top`. Returns the lower edge.
    fn place_rows(&mut self, columns: &Columns, top: f64) -> f64 {
        // The last sweep looks left alone, which makes plain chains straight.
        for sweep in 0..=2 * SWEEPS {
            let sides: &[usize] = if sweep % 4 < 2 { &[sweep % 2] } else { &[LEFT, RIGHT] };
            for at in sweep_order(columns.len(), sweep % 2) {
                let level = |index: &usize| self.mean(*index, sides, |slot| slot.centre.y);
                let wanted =
                    columns[at].iter().map(|i| (level(i).unwrap_or(self.slots[*i].centre.y), self.slots[*i].size));
                for (index, y) in columns[at].iter().zip(spread(wanted)) {
                    self.slots[*index].centre.y = y;
                }
            }
        }
        let edges = columns.iter().flatten().map(|index| (self.slots[*index].centre.y, self.slots[*index].size.height));
        let (high, low) = edges.fold((f64::MAX, f64::MIN), |(a, b), (y, h)| (a.min(y - h / 2.0), b.max(y + h / 2.0)));
        for index in columns.iter().flatten() {
            self.slots[*index].centre.y = (self.slots[*index].centre.y + top - high).round();
        }
        (low + top - high).ceil()
    }

    /// Returns the right edge.
    fn place_columns(&mut self, columns: &Columns) -> f64 {
        let mut left = MARGIN;
        for column in columns {
            let width = column.iter().map(|index| self.slots[*index].size.width).fold(0.0, f64::max);
            let drop = |index: &usize| {
                let slot = &self.slots[*index];
                slot.sides[RIGHT]
                    .iter()
                    .map(|next| (self.slots[*next].centre.y - slot.centre.y).abs())
                    .fold(0.0, f64::max)
            };
            // Steep edges get more room to turn in.
            let gap = COLUMN_GAP + (column.iter().map(drop).fold(0.0, f64::max) / 5.0).min(4.0 * COLUMN_GAP).round();
            for index in column {
                self.slots[*index].centre.x = left + width / 2.0;
                self.slots[*index].column_width = width;
            }
            left += width + gap;
        }
        left - COLUMN_GAP
    }

    fn route(&self, chain: &[usize], is_back: bool) -> Route {
        let last = chain.len() - 1;
        let mut points = Vec::new();
        for (at, index) in chain.iter().enumerate() {
            let slot = &self.slots[*index];
            let (column, own) = (slot.column_width / 2.0, slot.size.width / 2.0);
            let (reach, y) = match at {
                0 => ([own, column], self.port(slot, RIGHT, chain[1])),
                _ if at == last => ([-column, -own], self.port(slot, LEFT, chain[last - 1])),
                _ => ([-column, column], slot.centre.y),
            };
            points.extend(reach.map(|by| Point { x: slot.centre.x + by, y }));
        }
        points.dedup();
        if is_back {
            points.reverse();
        }
        Route { points, label: self.slots[chain[1]].centre, is_back }
    }

    /// The height at which the edge to `neighbour` meets a node.
    fn port(&self, node: &Slot, side: usize, neighbour: usize) -> f64 {
        let others = &node.sides[side];
        let above = others.iter().filter(|other| self.slots[**other].centre.y < self.slots[neighbour].centre.y).count();
        let gap = PORT_GAP.min(node.size.height * 0.6 / others.len() as f64);
        node.centre.y + gap * (above as f64 - (others.len() - 1) as f64 / 2.0)
    }
}

/// The columns in the order in which each has just had its neighbour on `side` moved.
fn sweep_order(count: usize, side: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |at| if side == LEFT { at } else { count - 1 - at })
}

/// The heights nearest to those wanted that keep slots in order and apart: slots that collide move as one block.
fn spread(wanted: impl Iterator<Item = (f64, Size)>) -> Vec<f64> {
    let (mut packed, mut bottom) = (Vec::new(), 0.0);
    // For each block, the sum of its slots' distances from their packed heights, and their number.
    let mut blocks: Vec<(f64, usize)> = Vec::new();
    for (y, size) in wanted {
        let at = bottom + size.height / 2.0;
        packed.push(at);
        bottom += size.height + ROW_GAP;
        let (mut sum, mut count) = (y - at, 1);
        while let Some(above) = blocks.pop_if(|above| above.0 / above.1 as f64 > sum / count as f64) {
            (sum, count) = (sum + above.0, count + above.1);
        }
        blocks.push((sum, count));
    }
    let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f64, count));
    packed.into_iter().zip(shifts).map(|(at, shift)| at + shift).collect()
}
