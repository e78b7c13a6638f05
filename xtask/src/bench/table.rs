//! Results beside their targets, in Markdown.

pub fn head() {
    println!("| Measure | Result | Target |\n|---|--:|---|");
}

/// A target comes with whether it was met.
pub fn row(measure: &str, result: String, target: Option<(&str, bool)>) {
    let target = target.map(|(target, met)| format!("{target}: {}", if met { "met" } else { "MISSED" }));
    println!("| {measure} | {result} | {} |", target.unwrap_or_default());
}
