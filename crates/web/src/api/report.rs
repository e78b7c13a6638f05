//! A report, sent while it is written, so that one of any length takes little memory.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use hopline_journey::{Period, Report, Table, Window};
use hopline_runtime::values::{self, Time};
use hopline_runtime::{clock_ms, rows};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::params::Params;
use crate::{App, Failure};

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_QUEUED_MAX: usize = 4;
/// A download holds one of the few turns for reports.
const DOWNLOAD_TIME_MAX: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Csv,
}

pub async fn report(
    State(app): State<App>,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
) -> Result<Response, Failure> {
    let name = name.map(|name| name.0).unwrap_or_default();
    let report: Report = name.parse().map_err(|message: String| Failure::new(StatusCode::NOT_FOUND, message))?;
    let params = Params::of(&uri, &["from", "to", "window", "format"])?;
    let window = params.get("window", values::window)?;
    let window = window.map_or(Window::MINUTE, |length| length.and_then(Window::of).unwrap_or(Window::ALL));
    let (period, format) = (period(&params)?, params.get("format", Format::parse)?.unwrap_or(Format::Json));

    let (begin, begun) = oneshot::channel();
    let asking = app.ask_slowly(move |view| {
        let table = view.report(report, window, period)?;
        let (chunks, body) = Chunks::new();
        if begin.send(body).is_ok()
            && let Err(error) = format.write(report, &table, chunks)
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            tracing::warn!("a download of {report} was cut short: {error}");
        }
        Ok(())
    });
    // The thread goes on writing after `asking` is dropped.
    let body = tokio::select! {
        Ok(body) = begun => body,
        Err(failure) = asking => return Err(failure),
    };
    Ok(format.respond(report, body))
}

fn period(params: &Params) -> Result<Period, Failure> {
    let to =
        params.get("to", |text| text.parse::<Time>()?.resolve(clock_ms()).ok_or("`start` is a value for `from`"))?;
    checked_period(params.time_ms("from", Time::Start)?, to)
}

/// Refuses a period with no time in it, whose empty report would pass for an answer.
pub fn checked_period(from: Option<i64>, to: Option<i64>) -> Result<Period, Failure> {
    if from.zip(to).is_some_and(|(from, to)| from >= to) {
        return Err(Failure::bad_request("`to` is not after `from`; give an earlier `from`"));
    }
    Ok(Period { from, to })
}

impl Format {
    fn parse(text: &str) -> Result<Format, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "json" => Ok(Format::Json),
            "csv" => Ok(Format::Csv),
            _ => Err("expected json or csv"),
        }
    }

    fn write(self, report: Report, table: &Table<'_>, mut chunks: Chunks) -> io::Result<()> {
        let (columns, mut out) = (report.columns(), BufWriter::with_capacity(CHUNK_BYTES, &mut chunks));
        if self == Format::Csv {
            rows::write_csv_heading(&mut out, &columns)?;
        }
        table.each(|row| match self {
            Format::Json => rows::write_json(&mut out, &columns, &row),
            Format::Csv => rows::write_csv(&mut out, &row),
        })?;
        out.into_inner().map_err(|error| error.into_error())?.send(None)
    }

    fn respond(self, report: Report, body: Body) -> Response {
        match self {
            Format::Json => ([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response(),
            Format::Csv => {
                let file = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{report}.csv\""))];
                ([(header::CONTENT_TYPE, "text/csv; charset=utf-8")], file, body).into_response()
            }
        }
    }
}

/// The writing end of a body, for a thread that may block. Unless it is sent `None` last, the body ends in an error
/// and the connection breaks: part of a report must not pass for the whole.
struct Chunks {
    sender: mpsc::Sender<Option<Bytes>>,
    deadline: Instant,
}

impl Chunks {
    fn new() -> (Chunks, Body) {
        let (sender, mut receiver) = mpsc::channel::<Option<Bytes>>(CHUNKS_QUEUED_MAX);
        let stream = futures_util::stream::poll_fn(move |context| {
            receiver
                .poll_recv(context)
                .map(|sent| sent.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof)).transpose())
        });
        (Chunks { sender, deadline: Instant::now() + DOWNLOAD_TIME_MAX }, Body::from_stream(stream))
    }

    fn send(&self, chunk: Option<Bytes>) -> io::Result<()> {
        let sent = Handle::current().block_on(timeout_at(self.deadline, self.sender.send(chunk)))?;
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Some(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_is_whole_only_when_its_writer_says_so() {
        for is_whole in [true, false] {
            let (mut chunks, body) = Chunks::new();
            tokio::task::spawn_blocking(move || {
                (0..100).try_for_each(|_| chunks.write_all(b"row\n"))?;
                if is_whole { chunks.send(None) } else { Ok(()) }
            });
            let length = axum::body::to_bytes(body, usize::MAX).await.map(|bytes| bytes.len());
            assert_eq!(length.ok(), is_whole.then_some(400));
        }
    }
}
