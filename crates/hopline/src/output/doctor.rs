//! What `doctor` found: a page for people, or every row for programs.

use std::io::{self, Write};

use hopline_cluster::Shown;
use hopline_cluster::doctor::{Check, Finding, Status};
use hopline_runtime::text;
use serde_json::{Value, json};

use super::table::Table;
use super::{Format, Rows};

const COLUMNS: [&str; 5] = ["check", "subject", "status", "detail", "remedy"];
/// More checks of one kind that passed are only counted on the page.
const PASSED_MAX: usize = 6;

pub struct Diagnosis<'a> {
    pub settings: &'a [Shown],
    pub findings: &'a [Finding],
    pub grants: Vec<Grants>,
}

/// The `kafka-acls` lines for one command.
pub struct Grants {
    pub command: &'static str,
    pub required: Vec<String>,
    pub optional: Vec<String>,
}

impl Diagnosis<'_> {
    pub fn write_rows(&self, format: Format) -> io::Result<()> {
        let mut rows = Rows::new(format, &COLUMNS, &[]);
        for Shown { key, value, origin, used } in self.settings {
            let status = if *used { Status::Ok } else { Status::Skipped }.name();
            rows.write(&[
                json!("setting"),
                json!(key),
                json!(status),
                json!(format!("{value} ({origin})")),
                Value::Null,
            ])?;
        }
        self.findings.iter().try_for_each(|finding| rows.write(&row(finding)))?;
        for Grants { command, required, optional } in &self.grants {
            for (check, lines) in [("acl", required), ("optional-acl", optional)] {
                let row = |line| [json!(check), json!(command), Value::Null, json!(line), Value::Null];
                lines.iter().try_for_each(|line| rows.write(&row(line)))?;
            }
        }
        rows.finish()
    }

    /// What went wrong comes last, where a terminal leaves it in sight.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_settings(out)?;
        self.write_findings(out)?;
        self.write_grants(out)?;
        self.write_remedies(out)
    }

    fn write_settings(&self, out: &mut impl Write) -> io::Result<()> {
        let columns = ["setting", "value", "from"];
        let mut table = Table::new(&columns, &columns);
        let (used, unused): (Vec<_>, Vec<_>) = self.settings.iter().partition(|setting| setting.used);
        for Shown { key, value, origin, .. } in used {
            table.write(&[json!(key), json!(value), json!(origin.to_string())], out)?;
        }
        table.flush(out)?;
        if !unused.is_empty() {
            let keys: Vec<_> = unused.iter().map(|setting| setting.key.as_str()).collect();
            writeln!(out, "Passed over: {}", text::escape(&keys.join(", ")))?;
        }
        writeln!(out)
    }

    fn write_findings(&self, out: &mut impl Write) -> io::Result<()> {
        let mut table = Table::new(&COLUMNS, &["check", "status", "subject", "detail"]);
        let findings: Vec<_> = self.findings.iter().filter(|finding| !self.is_repeat(finding)).collect();
        for run in findings.chunk_by(|a, b| (a.check, a.status) == (b.check, b.status)) {
            let listed = if run[0].status == Status::Ok && run.len() > PASSED_MAX { PASSED_MAX - 1 } else { run.len() };
            run[..listed].iter().try_for_each(|finding| table.write(&row(finding), out))?;
            if let Some(&next) = run.get(listed) {
                let subject = format!("and {} more", run.len() - listed);
                table.write(&row(&Finding { subject, detail: String::new(), ..next.clone() }), out)?;
            }
        }
        table.flush(out)
    }

    /// For each further bootstrap address that works, its connection's row says enough.
    fn is_repeat(&self, finding: &Finding) -> bool {
        let has_failed = |other: &Finding| other.subject == finding.subject && other.status == Status::Failed;
        matches!(finding.check, Check::Lookup | Check::Tls | Check::Login)
            && finding.subject != self.findings[0].subject
            && !self.findings.iter().any(has_failed)
    }

    /// Every line is a command or a comment, so that all can be pasted at once.
    fn write_grants(&self, out: &mut impl Write) -> io::Result<()> {
        for alike in self.grants.chunk_by(|a, b| (&a.required, &a.optional) == (&b.required, &b.optional)) {
            let commands = alike.iter().map(|grants| grants.command).collect::<Vec<_>>().join(", ");
            writeln!(out, "\n# The least ACLs for {commands}, to be granted by an administrator")?;
            alike[0].required.iter().try_for_each(|line| writeln!(out, "{}", text::escape(line)))?;
            if !alike[0].optional.is_empty() {
                writeln!(out, "# Optional, for more detail")?;
            }
            alike[0].optional.iter().try_for_each(|line| writeln!(out, "# {}", text::escape(line)))?;
        }
        Ok(())
    }

    fn write_remedies(&self, out: &mut impl Write) -> io::Result<()> {
        let with = |status| self.findings.iter().filter(move |finding| finding.status == status);
        writeln!(out)?;
        let mut told: Vec<(Check, &str)> = Vec::new();
        for finding in with(Status::Failed) {
            let remedy = (finding.check, finding.remedy.as_deref().unwrap_or(&finding.detail));
            if !told.contains(&remedy) {
                writeln!(out, "The {} check failed: {}", remedy.0.name(), text::escape(remedy.1))?;
                told.push(remedy);
            }
        }
        match with(Status::Unknown).count() {
            _ if !told.is_empty() => Ok(()),
            0 => writeln!(out, "No problem found."),
            untested => writeln!(out, "No problem found, but {untested} of the rights could not be tested."),
        }
    }
}

fn row(Finding { check, subject, status, detail, remedy }: &Finding) -> [Value; 5] {
    let subject = Some(subject).filter(|subject| !subject.is_empty());
    [json!(check.name()), json!(subject), json!(status.name()), json!(detail), json!(remedy)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_cluster_fits_on_a_page_that_hides_no_failure() {
        let finding = |node: usize| Finding {
            check: Check::Broker,
            subject: format!("node-{node}\u{1b}"),
            status: if node < 58 { Status::Ok } else { Status::Failed },
            detail: "d".to_owned(),
            remedy: Some("mend it".to_owned()),
        };
        let grants = |command| Grants { command, required: vec!["must".into()], optional: vec!["may".into()] };
        let findings: Vec<_> = (0..60).map(finding).collect();
        let mut page = Vec::new();
        let diagnosis = Diagnosis { settings: &[], findings: &findings, grants: vec![grants("a"), grants("b")] };
        diagnosis.write_text(&mut page).unwrap();

        let page = String::from_utf8(page).unwrap();
        assert!(page.lines().count() < 20 && !page.contains('\u{1b}'), "{page}");
        for part in ["and 53 more", "node-58", "node-59", "for a, b,", "\nmust\n", "\n# may\n", "failed: mend it"] {
            assert_eq!(page.matches(part).count(), 1, "{part} in {page}");
        }
    }
}
