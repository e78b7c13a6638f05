//! Charts over time. Across is in percent and down in pixels, so they fit any width without stretching their text.

use maud::{Markup, html};

use super::words;

const HEIGHT: f64 = 140.0;
const WINDOWS_MAX: i64 = 90;
const MINUTE_MS: i64 = 60_000;
const DAY_MINUTES: i64 = 1440;
const ROUND_MINUTES: [i64; 10] = [1, 2, 5, 10, 15, 30, 60, 120, 360, 720];

/// The equal windows that a chart is divided into, aligned to the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    pub start_ms: i64,
    pub minutes: u32,
    pub count: i64,
}

impl Windows {
    pub fn covering(from_ms: i64, now_ms: i64) -> Windows {
        let from_ms = from_ms.min(now_ms).max(0);
        let minutes = round_minutes((now_ms - from_ms) / MINUTE_MS / WINDOWS_MAX + 1);
        let length = minutes * MINUTE_MS;
        Windows {
            start_ms: from_ms / length * length,
            minutes: minutes as u32,
            count: now_ms / length - from_ms / length + 1,
        }
    }

    pub fn length_ms(self) -> i64 {
        i64::from(self.minutes) * MINUTE_MS
    }

    pub fn starts(self) -> impl Iterator<Item = i64> {
        (0..self.count).map(move |index| self.start_ms + index * self.length_ms())
    }

    /// The place that is so many windows in.
    fn x(self, windows: f64) -> String {
        format!("{:.2}%", 100.0 * windows / self.count as f64)
    }
}

fn round_minutes(least: i64) -> i64 {
    let days = (least + DAY_MINUTES - 1) / DAY_MINUTES;
    ROUND_MINUTES.into_iter().find(|minutes| *minutes >= least).unwrap_or(days * DAY_MINUTES)
}

/// One value for each window, or none.
pub struct Measure {
    pub label: &'static str,
    pub class: &'static str,
    pub values: Vec<Option<f64>>,
}

/// A value axis that includes zero, in round steps.
struct Axis {
    step: f64,
    lowest: i32,
    highest: i32,
}

impl Axis {
    /// `units` are what a step may be a round multiple of, smallest first.
    fn new(values: impl Iterator<Item = f64>, units: &[f64]) -> Axis {
        let (low, high) = values.fold((0.0, 1.0), |(low, high), value| (value.min(low), value.max(high)));
        let least = ((high - low) / 4.0).max(1.0);
        let unit = units.iter().copied().rfind(|unit| least > unit * 0.8).unwrap_or(1.0);
        let power = unit * 10_f64.powf((least / unit).log10().floor().max(0.0));
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0);
        Axis { step, lowest: (low / step).floor() as i32, highest: (high / step).ceil() as i32 }
    }

    fn y(&self, value: f64) -> f64 {
        let share = (f64::from(self.highest) - value / self.step) / f64::from(self.highest - self.lowest);
        (share * HEIGHT * 10.0).round() / 10.0
    }
}

/// Durations as lines, which break where a window has no value.
pub fn lines(title: &str, windows: Windows, measures: &[Measure]) -> Markup {
    let values = measures.iter().flat_map(|measure| measure.values.iter().flatten().copied());
    let axis = Axis::new(values, &[1e3, 60e3, 3600e3, 86_400e3]);
    let x = |index: usize| windows.x(index as f64 + 0.5);
    let marks = html! {
        @for measure in measures {
            g.curve.(measure.class) {
                @for (index, value) in measure.values.iter().enumerate() {
                    @if let Some(value) = value {
                        @if let Some(Some(next)) = measure.values.get(index + 1) {
                            line x1=(x(index)) y1=(axis.y(*value)) x2=(x(index + 1)) y2=(axis.y(*next)) {}
                        } @else {
                            circle cx=(x(index)) cy=(axis.y(*value)) r="3" {}
                        }
                    }
                }
            }
        }
    };
    let show = |ms| words::latency(Some(ms));
    figure(title, measures, html! { (grid(windows, &axis, show)) (marks) (hover(windows, measures, show)) })
}

/// Counts as stacked bars.
pub fn bars(title: &str, windows: Windows, measures: &[Measure]) -> Markup {
    let total = |measures: &[Measure], index: usize| measures.iter().filter_map(|measure| measure.values[index]).sum();
    let axis = Axis::new((0..windows.count as usize).map(|index| total(measures, index)), &[]);
    let marks = html! {
        @for (layer, measure) in measures.iter().enumerate() {
            g.stack.(measure.class) {
                @for (index, value) in measure.values.iter().enumerate() {
                    @if let Some(value) = value {
                        // One lost trace among a million still shows.
                        @let height = (HEIGHT - axis.y(*value)).max(2.0);
                        rect x=(windows.x(index as f64 + 0.12)) width=(windows.x(0.76))
                            y=(format!("{:.1}", axis.y(total(&measures[..layer], index)) - height))
                            height=(format!("{height:.1}")) {}
                    }
                }
            }
        }
    };
    let hover = hover(windows, measures, |count| words::count(count as u64));
    figure(title, measures, html! { (grid(windows, &axis, words::compact)) (marks) (hover) })
}

fn figure(title: &str, measures: &[Measure], plot: Markup) -> Markup {
    html! {
        figure {
            figcaption.legend {
                strong { (title) }
                @for measure in measures.iter().filter(|measure| measure.values.iter().any(Option::is_some)) {
                    span { i.swatch.(measure.class) {} (measure.label) }
                }
            }
            svg.chart height=(HEIGHT) tabindex="0" role="img"
            aria-label={ (title) ". The left and right arrow keys give its values." } { (plot) }
        }
    }
}

fn grid(windows: Windows, axis: &Axis, show: impl Fn(f64) -> String) -> Markup {
    let apart = round_minutes(i64::from(windows.minutes) * windows.count / 5 + 1);
    let pattern = if apart >= DAY_MINUTES { "%b %-d" } else { "%H:%M" };
    let ticks = windows.starts().enumerate().filter(|(_, start)| start % (apart * MINUTE_MS) < windows.length_ms());
    html! {
        g.grid {
            @for value in (axis.lowest..=axis.highest).map(|steps| f64::from(steps) * axis.step) {
                line x2="100%" y1=(axis.y(value)) y2=(axis.y(value)) {}
                text x="-8" y=(axis.y(value)) dy="4" text-anchor="end" { (show(value)) }
            }
            @for (index, start) in ticks {
                text x=(windows.x(index as f64 + 0.5)) y=(HEIGHT + 18.0)
                text-anchor="middle" { (words::clock(start, pattern)) }
            }
        }
    }
}

/// A column for each window that has values, which the script shows when it is pointed at.
fn hover(windows: Windows, measures: &[Measure], show: impl Fn(f64) -> String) -> Markup {
    let tip = |index: usize| -> String {
        let line = |measure: &Measure| Some(format!("\n{}: {}", measure.label, show(measure.values[index]?)));
        measures.iter().filter_map(line).collect()
    };
    html! {
        g.columns {
            @for (index, start) in windows.starts().enumerate() {
                @let tip = tip(index);
                @if !tip.is_empty() {
                    rect x=(windows.x(index as f64)) width=(windows.x(1.0)) height=(HEIGHT)
                        data-tip={ (words::clock(start, "%b %-d, %H:%M UTC")) (tip) } {}
                }
            }
        }
    }
}
