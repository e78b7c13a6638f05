//! A report as a table, with its download and its command line.

use hopline_journey::live::Status;
use hopline_journey::{Period, Report, Row, Window};
use hopline_runtime::{text, values};
use maud::{Markup, html};
use serde_json::Value;

use super::address::{Params, Range, invalid, journey_link, link, time};
use super::frame::{Page, Section};
use super::parts::{self, Tone, name};
use super::words;
use crate::Failure;
use crate::api::report::checked_period;

const ROWS_MAX: usize = 500;

pub struct Request {
    report: Report,
    pub window: Window,
    pub period: Period,
    now_ms: i64,
    /// `from`, `to` and `window` as they were typed.
    typed: [(&'static str, Option<String>); 3],
}

impl Request {
    pub fn new(report: Report, params: &Params, now_ms: i64) -> Result<Request, Failure> {
        // A recent range would hide just those traces that have been stuck longest.
        let is_windowed = report != Report::StuckTrace;
        let range = Range::new(params, if is_windowed { "-15m" } else { "start" }, now_ms)?;
        let (to, window) = (params.get("to"), params.get("window").unwrap_or("1m"));
        let end = |to| time("to", to, now_ms)?.ok_or_else(|| invalid("to", to, "leave it empty to read to the end"));
        let length = values::window(window).map_err(|remedy| invalid("window", window, remedy))?;
        Ok(Request {
            report,
            window: length.and_then(Window::of).unwrap_or(Window::ALL),
            period: checked_period(range.from_ms, to.map(end).transpose()?)?,
            now_ms,
            typed: [
                ("from", Some(range.from)),
                ("to", to.map(str::to_owned)),
                ("window", is_windowed.then(|| window.to_owned())),
            ],
        })
    }

    fn params(&self) -> Vec<(&str, Option<&str>)> {
        self.typed.iter().map(|(name, value)| (*name, value.as_deref())).collect()
    }

    /// A command reads Kafka, which may hold records from before the store began.
    fn command(&self, stored_from_ms: Option<i64>) -> String {
        let start = stored_from_ms.filter(|start| self.period.from < Some(*start)).map(text::time);
        let params = self.params().into_iter();
        let params = params.map(|(name, value)| (name, start.as_deref().filter(|_| name == "from").or(value)));
        let flag = |(name, value): (&str, Option<&str>)| Some(format!(" --{name} {}", shlex::try_quote(value?).ok()?));
        format!("hopline report {}{}", self.report, params.filter_map(flag).collect::<String>())
    }
}

/// The first rows of a report, and how many it has.
#[derive(Default)]
pub struct Rows {
    shown: Vec<Row>,
    total: usize,
}

impl Rows {
    pub fn add(&mut self, row: Row) {
        self.total += 1;
        if self.shown.len() < ROWS_MAX {
            self.shown.push(row);
        }
    }
}

/// Its title, and what it tells.
fn describe(report: Report) -> (&'static str, &'static str) {
    match report {
        Report::Delivery => ("Delivery", "What became of the traces that reached each step."),
        Report::StuckTrace => ("Stuck traces", "Each trace and step that is stuck now, and why."),
        Report::Latency => ("Latency", "The mean, least and greatest time from the origin to each topic."),
        Report::LatencyPercentiles => ("Percentiles", "Percentiles of the time from the origin to each topic."),
        Report::Topology => ("Topology", "Which service writes to which topic."),
        Report::BipartiteTopology => ("Bipartite topology", "Which services write to and read from each topic."),
        Report::HopDistribution => ("Hop distribution", "How many hops records have made on reaching each topic."),
        Report::Coverage => ("Coverage", "How many traces from each origin reach each topic."),
    }
}

pub fn page(request: &Request, rows: &Rows, status: &Status) -> Page {
    let (title, purpose) = describe(request.report);
    let csv = [request.params(), vec![("format", Some("csv"))]].concat();
    let csv = link(&format!("/api/v1/reports/{}", request.report), &csv);
    let download = html! { a #csv .button href=(csv) download={ (request.report) ".csv" } { "Download CSV" } };
    let body = html! {
        (parts::heading("Reports", html! { (purpose) }, download))
        (tabs(request))
        (form(request))
        @if rows.total == 0 { (nothing(request.report)) } @else { (table(request, rows)) }
        p.command {
            code { (request.command(status.coverage.period.from)) }
            span.muted { "gives the same from a terminal, with this server's connection and source flags added." }
        }
    };
    Page::new(Section::Reports, title, body)
}

fn tabs(request: &Request) -> Markup {
    let href = |report: Report| {
        let shares_range = ![report, request.report].contains(&Report::StuckTrace);
        link(&format!("/reports/{report}"), &if shares_range { request.params() } else { Vec::new() })
    };
    html! {
        nav.tabs aria-label="Reports" {
            @for report in Report::ALL {
                a href=(href(report))
                aria-current=[(report == request.report).then_some("page")] { (describe(report).0) }
            }
        }
    }
}

fn form(request: &Request) -> Markup {
    let [from, to, window] = request.typed.each_ref().map(|(_, value)| value.as_deref());
    html! {
        form.fields action={ "/reports/" (request.report) } {
            label { "From" input name="from" value=[from] title="-15m, start, or a time such as 2026-03-01T09:30:00Z"; }
            label { "To" input name="to" value=[to] placeholder="the end"; }
            @if let Some(window) = window {
                label { "Window" input name="window" value=(window) title="A duration such as 1m, or all"; }
            }
            button.button.primary { "Run" }
            span.muted { "Run at " (words::moment(request.now_ms)) ". Reports do not update by themselves." }
        }
    }
}

fn nothing(report: Report) -> Markup {
    let why = match report {
        Report::StuckTrace => "A row appears for each trace in this range that is past a step's deadline.",
        Report::Delivery => "No trace that began in this range has reached a step of a route.",
        _ => "No traced record in this range counts in this report.",
    };
    parts::empty(
        Tone::Quiet,
        "No rows",
        html! {
            p {
                (why) " " code { "start" } " in From covers all that is stored, and the " a href="/" { "pipeline page" }
                " shows what is traced."
            }
        },
    )
}

fn table(request: &Request, rows: &Rows) -> Markup {
    // A window's end follows from its start, and is in the download.
    let is_shown = |column: &str| column != "window_end" && (column != "window_start" || request.window != Window::ALL);
    let columns = request.report.columns().into_iter().enumerate().filter(|(_, column)| is_shown(column));
    let is_numeric = |index: usize, column| !is_time(column) && rows.shown.iter().any(|row| row[index].is_number());
    let columns: Vec<_> = columns.map(|(index, column)| (index, column, is_numeric(index, column))).collect();
    html! {
        section.card {
            div.scroll.tall tabindex="0" role="region" aria-label="Rows" {
                table.dense {
                    thead { tr { @for (_, column, is_numeric) in &columns { th.number[*is_numeric] { (column) } } } }
                    tbody {
                        @for row in &rows.shown {
                            tr {
                                @for (index, column, is_numeric) in &columns {
                                    td.number[*is_numeric] { (cell(column, &row[*index])) }
                                }
                            }
                        }
                    }
                }
            }
            p.foot {
                @if rows.total > ROWS_MAX {
                    "The first " (ROWS_MAX) " of " (words::count(rows.total as u64)) " rows. The download has them all."
                }
                @else { (words::counted(rows.total as u64, "row")) "." }
                " Times are UTC."
            }
        }
    }
}

fn is_time(column: &str) -> bool {
    column == "window_start" || column.ends_with("_ts_ms")
}

fn cell(column: &str, value: &Value) -> Markup {
    let plain = match (value, value.as_i64(), value.as_f64()) {
        (Value::Null, ..) => return html! { span.faint { (words::NONE) } },
        (Value::String(id), ..) if column == "trace_id" => return html! { a href=(journey_link(id)) { (name(id)) } },
        (Value::String(detail), ..) if column == "detail" => text::escape(detail).into_owned(),
        (Value::String(text), ..) => return name(text),
        (_, Some(ms), _) if is_time(column) => words::clock(ms, "%Y-%m-%d %H:%M:%S%.f"),
        (.., Some(0.0)) if !matches!(column, "partition" | "offset") => return html! { span.faint { "0" } },
        (.., Some(share)) if column.ends_with("_rate") => words::percent(share),
        (_, Some(count @ 0..), _) if column != "offset" => words::count(count.unsigned_abs()),
        (_, None, Some(number)) => format!("{number:.1}").trim_end_matches(".0").to_owned(),
        _ => value.to_string(),
    };
    html! { (plain) }
}
