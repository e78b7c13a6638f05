//! Each transaction as a bar on one linear time axis, which ends at the last look.

use hopline_inspect::watch::{Transaction, Transactions};
use maud::{Markup, html};

use super::{Choice, element_id, length, place, standing, title};
use crate::pages::address::transaction_link;
use crate::pages::parts::{self, badge, name};
use crate::pages::words;

const PAGE_ROWS: usize = 50;
const AXIS_MS_MIN: i64 = 10_000;
const TICKS: i32 = 4;
const DAY_MS: i64 = 24 * 3_600_000;

struct Axis {
    from_ms: i64,
    to_ms: i64,
}

/// None when there is nothing to draw.
pub fn section(choice: &Choice, known: &Transactions, selected: Option<&Transaction>) -> Option<Markup> {
    let earliest_ms = choice.range.from_ms.unwrap_or(i64::MIN);
    let in_range = |transaction: &&Transaction| transaction.ending.is_none_or(|end| end.noticed_ms >= earliest_ms);
    let rows: Vec<&Transaction> = known.all().filter(in_range).collect();
    let (began_ms, to_ms) = (rows.iter().map(|row| row.open_since_ms()).min()?, known.looked_at_ms?);
    let axis = Axis { from_ms: began_ms.max(earliest_ms).min(to_ms.saturating_sub(AXIS_MS_MIN)), to_ms };
    Some(html! {
        section #timeline .card {
            div.lane.axis { span.muted { "Timeline, in UTC" } (axis.ticks()) span {} }
            @for row in rows.iter().skip(choice.skip).take(PAGE_ROWS) {
                (axis.row(row, selected == Some(*row), &choice.range.from))
            }
            p.foot {
                "Transactions that stayed open for a few seconds or more"
                @if let Some(time) = known.since_ms { ", and had not ended by " (words::moment(time)) }
                ". A dashed bar is still open."
            }
        }
        (parts::pager(choice.skip, PAGE_ROWS, rows.len(), |skip| choice.link(&choice.range.from, skip)))
    })
}

impl Axis {
    fn length_ms(&self) -> i64 {
        self.to_ms.saturating_sub(self.from_ms).max(1)
    }

    fn percent(&self, time_ms: i64) -> f64 {
        (100.0 * time_ms.saturating_sub(self.from_ms) as f64 / self.length_ms() as f64).clamp(0.0, 100.0)
    }

    fn ticks(&self) -> Markup {
        let pattern = if self.length_ms() < DAY_MS { "%H:%M:%S" } else { "%m-%d %H:%M" };
        html! {
            svg.track aria-hidden="true" {
                @for tick in 0..=TICKS {
                    @let time = self.from_ms.saturating_add(self.length_ms() / i64::from(TICKS) * i64::from(tick));
                    @let x = format!("{}%", 100 * tick / TICKS);
                    @let anchor = if tick == 0 { "start" } else if tick == TICKS { "end" } else { "middle" };
                    text x=(x) y="20" text-anchor=(anchor) { (words::clock(time, pattern)) }
                    line x1=(x) x2=(x) y1="27" y2="100%" {}
                }
            }
        }
    }

    fn row(&self, transaction: &Transaction, is_selected: bool, from: &str) -> Markup {
        let (tone, label) = standing(transaction);
        let end_ms = transaction.ending.and_then(|ending| ending.ended_ms).unwrap_or(transaction.last_seen_ms);
        let left = self.percent(transaction.open_since_ms()).min(99.5);
        let width = (self.percent(end_ms) - left).max(0.5);
        let from = form_urlencoded::Serializer::new(String::new()).append_pair("from", from).finish();
        html! {
            div.lane id=[element_id("lane", transaction)] aria-current=[is_selected.then_some("true")] {
                div.label {
                    @if let Some(hold) = transaction.partitions.first() {
                        div {
                            a href={ (transaction_link(&place(hold))) "&" (from) } { (title(transaction)) }
                            small {
                                (name(&hold.topic)) ", partition " (hold.partition) ", offset " (hold.first_offset)
                                @if let more @ 1.. = transaction.partitions.len() - 1 { ", and " (more) " more" }
                            }
                        }
                    }
                }
                div.plot {
                    svg.track aria-hidden="true" {
                        svg y="50%" {
                            rect.toned.(tone.class()).unended[transaction.ending.is_none()]
                                x=(format!("{left:.2}%")) width=(format!("{width:.2}%")) y="-7" height="14" {}
                        }
                    }
                }
                div.notes { (badge(tone, label)) span { (length(transaction)) } }
            }
        }
    }
}
