//! The part of the job that every runtime shares: from `hopline_records` to the reports' tables.

use super::{Dialect, Job, JobError, apache, sql};
use crate::report::Report;

const FUNCTIONS: [&str; 7] = ["Read", "Follow", "Check", "Settle", "Gather", "Total", "Stuck"];

pub fn statements(job: &Job<'_>, jar: &str) -> Result<Vec<String>, JobError> {
    let is_apache = matches!(job.dialect, Dialect::Apache { .. });
    let create = if is_apache { "CREATE TEMPORARY" } else { "CREATE" };
    let mut statements = Vec::from(FUNCTIONS.map(|class| {
        let name = class.to_lowercase();
        format!("{create} FUNCTION hopline_{name} AS 'hopline.flink.{class}' USING JAR {};", sql::string(jar))
    }));
    let view = |name: &str, query: String| format!("{create} VIEW hopline_{name} AS\n{query};");
    // A function's input is a view of the messages that are for it, and its output a view of those that it sends.
    let mut stage = |name: &str, about: &str, function: &str, inputs: &[(&str, &str)], arguments: &[&str]| {
        let mut input = "TABLE hopline_records".to_owned();
        if !inputs.is_empty() {
            // Every later stage reads from this one, and so has its time.
            let ticks = (is_apache && name == "traces").then(|| apache::TICKS.to_owned());
            let selects = inputs.iter().map(|(view, kind)| messages(view, kind)).chain(ticks);
            statements.push(view(&format!("to_{name}"), Vec::from_iter(selects).join("\n  UNION ALL\n")));
            input = format!("TABLE hopline_to_{name} PARTITION BY address");
        }
        let arguments = String::from_iter(arguments.iter().map(|argument| format!(",\n    {argument}")));
        let query = format!(
            "  SELECT to_kind AS kind, to_address AS address, to_time AS sent_at, to_body AS body\n  \
             FROM hopline_{function}(\n    input => {input}{arguments},\n    uid => 'hopline-{name}')"
        );
        statements.push(format!("-- {about}\n{}", view(name, query)));
    };
    let reading = format!("reading => {}", job.reading()?);
    let routes = format!("routes => {}", job.routes()?);
    let horizon = format!("horizon => {}", job.horizon());
    let keep = format!("keepMs => CAST({} AS BIGINT)", job.signs_kept_ms());
    stage("facts", "What each record's headers say.", "read", &[], &[&reading, &routes]);
    stage(
        "traces",
        "Judges each trace, and again when it changes.",
        "follow",
        &[("facts", "fact")],
        &[&routes, &horizon],
    );
    let checks = [
        (
            "by_id",
            "a stuck record's correlation id on records that lost their trace",
            "traces",
            "id sign",
            "KEY",
            &keep[..],
        ),
        ("by_key", "its key on such records", "by_id", "key sign", "STEP", &keep),
        (
            "by_step",
            "any trace that its service continued",
            "by_key",
            "step sign",
            "",
            "keepMs => CAST(NULL AS BIGINT)",
        ),
    ];
    for (name, sought, before, signs, next, keep) in checks {
        let mut inputs = vec![(before, "inquiry"), ("facts", signs)];
        inputs.extend((name == "by_step").then_some(("traces", signs)));
        stage(name, &format!("Looks for {sought}."), "check", &inputs, &[&format!("`next` => '{next}'"), keep]);
    }
    stage("verdicts", "Gives each stuck step its reason.", "settle", &[("by_step", "inquiry")], &[]);
    stage(
        "parts",
        "Sums what changed, in parts.",
        "gather",
        &[("traces", "change"), ("verdicts", "change")],
        &[&horizon],
    );

    for report in Report::ALL {
        let (stage, kind) = match report {
            Report::StuckTrace => ("verdicts", report),
            Report::LatencyPercentiles => ("parts", Report::Latency),
            _ => ("parts", report),
        };
        statements.push(view(&format!("to_{report}"), messages(stage, kind.name())));
    }
    let inserts = String::from_iter(Report::ALL.map(|report| insert(job, report)));
    statements.push(format!("EXECUTE STATEMENT SET BEGIN\n{inserts}END;"));
    Ok(statements)
}

fn messages(view: &str, kind: &str) -> String {
    format!("  SELECT * FROM hopline_{view} WHERE kind = '{kind}'")
}

fn insert(job: &Job<'_>, report: Report) -> String {
    let function = if report == Report::StuckTrace { "stuck" } else { "total" };
    let values = Vec::from_iter(report.columns().into_iter().map(value)).join(", ");
    format!(
        "  INSERT INTO {}\n  SELECT address, {values}\n  \
         FROM hopline_{function}(input => TABLE hopline_to_{report} PARTITION BY address, uid => 'hopline-{report}');\n",
        sql::name(&job.topic(report)),
    )
}

/// A report's column, from those of the function.
fn value(column: &str) -> String {
    let expression = match column {
        "this_topic" => "topic",
        "service" => "consumer_service",
        "sample_count" => "records",
        "arrived" => "distinct_traces",
        "min_latency_ms" => "min_ms",
        "max_latency_ms" => "max_ms",
        "avg_latency_ms" => "sum_ms / NULLIF(durations, 0)",
        "drop_rate" => "CAST(dropped AS DOUBLE) / NULLIF(distinct_traces, 0)",
        "duplicate_rate" => "CAST(duplicates AS DOUBLE) / NULLIF(distinct_traces, 0)",
        // Flink sees neither aborted records nor a group's backlog.
        "aborted" => "0",
        "offsets" => "CAST(NULL AS BIGINT)",
        _ => return sql::name(column),
    };
    expression.to_owned()
}
