//! Files as editors, mail and copying by hand leave them.

use super::rig::{RIG, check_each};

type Habit = fn(&str) -> String;

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

/// Where a line does not go on in the next.
fn after_lines(text: &str, addition: &str) -> String {
    let is_open = |line: &str| line.ends_with('\\');
    text.lines().map(|line| format!("{line}{}\n", if is_open(line) { "" } else { addition })).collect()
}

fn in_lower_case(text: &str) -> String {
    let words = ["=SASL_SSL", "=SSL", "=SCRAM-SHA", "=OAUTHBEARER", "=PEM", "=PKCS12"];
    words.iter().fold(text.to_owned(), |text, word| text.replace(word, &word.to_lowercase()))
}

#[test]
fn a_properties_file_reads_like_a_clean_one() {
    let habits: [(&str, Habit); 6] = [
        ("CRLF and a byte-order mark", from_windows),
        ("blank lines", |text| format!("\n \n{}", after_lines(text, "\n\t\n"))),
        ("trailing spaces", |text| after_lines(text, " \t")),
        ("lower case", in_lower_case),
        ("no last line end", |text| text.trim_end().to_owned()),
        ("all at once", |text| from_windows(&after_lines(&in_lower_case(text), "  \n"))),
    ];
    let names = ["java/scram-256", "java/pkcs12", "java/pem-inline", "java/oauth-jaas", "librdkafka/scram-512"];
    let cases = names
        .iter()
        .flat_map(|name| habits.map(|(habit, save)| (format!("{name} with {habit}"), save(&RIG.fixture(name)))));
    check_each(cases, |properties| RIG.check_reads_the_orders(&RIG.hopline(properties)));
}

#[test]
fn so_does_each_text_file_that_it_names() {
    let named = [
        ("librdkafka/pem-encrypted", &["ca.pem", "client.pem", "encrypted.key"][..]),
        ("java/pem", &["ca.pem", "encrypted-keystore.pem"]),
        ("java/token-file", &["token"]),
        ("java/indirect-secrets", &["secrets.properties"]),
    ];
    check_each(named.map(|case| (case.0.to_owned(), case)), |(name, files)| {
        let mut properties = RIG.fixture(name);
        for file in files {
            let saved = RIG.secured.write(file, from_windows(&format!("{}\n\n", RIG.read(file))));
            assert!(properties.contains(&RIG.path(file)));
            properties = properties.replace(&RIG.path(file), &saved);
        }
        RIG.check_reads_the_orders(&RIG.hopline(&properties));
        RIG.librdkafka(&properties, &RIG.scope.name("echo")).check_echo();
    });
}

#[test]
fn what_is_ambiguous_is_named_by_line_and_cause() {
    let clean = RIG.fixture("java/scram-256");
    let cases = [
        ("a space after a backslash", clean.replace("required \\\n", "required \\ \n"), ["line 6", "backslash"]),
        ("a lost backslash", clean.replace("\"admin\" \\\n", "\"admin\"\n"), ["line 6", "sasl.jaas.config"]),
        ("curly quotes", clean.replace("\"admin-s3cr3t\"", "“admin-s3cr3t”"), ["line 6", "quote"]),
    ];
    check_each(cases.map(|(name, text, words)| (name.to_owned(), (text, words))), |(text, words)| {
        RIG.report(&RIG.hopline(text)).exits(2).says(&words).says(&["client.properties"]);
    });
}
