//! Topic patterns, as Kafka's tools read them: a Java regex for the whole name, in which a comma means "or".

use fancy_regex::Regex;

/// Java's names for the ASCII classes.
const CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];

#[derive(Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(given: &str) -> Result<Self, String> {
        let cleaned = given.trim().replace(',', "|").replace(' ', "");
        let java = cleaned.trim_matches(['"', '\'']);
        // Alone first, since the brackets around it could balance a stray one.
        let compile = |text: String| Regex::new(&text).and_then(|_| Regex::new(&format!("^(?:{text})$"))).ok();
        translate(java).and_then(compile).map(Self).ok_or_else(|| format!("{java} is an invalid regex."))
    }

    pub fn matches(&self, topic: &str) -> Result<bool, String> {
        self.0.is_match(topic).map_err(|error| format!("cannot match {topic}: {error}; simplify the pattern"))
    }
}

/// Rewrites what only Java has: `\Q…\E` and `\p{Alpha}`. `None` for a brace that is no count, which Java refuses.
fn translate(mut java: &str) -> Option<String> {
    let (mut text, mut class_depth) = (String::new(), 0usize);
    while let Some(first) = java.chars().next() {
        if let Some(rest) = java.strip_prefix(r"\Q") {
            let (literal, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            text.extend(literal.chars().map(|c| format!(r"\x{{{:x}}}", c as u32)));
            java = rest;
            continue;
        }
        let length = match first {
            '\\' if [r"\p{", r"\P{", r"\x{"].iter().any(|start| java.starts_with(start)) => java.find('}')? + 1,
            '\\' => 1 + java[1..].chars().next()?.len_utf8(),
            '{' if class_depth == 0 => {
                java[1..].split_once('}').filter(|(n, _)| n.parse::<u32>().is_ok()).map(|_| 1)?
            }
            _ => first.len_utf8(),
        };
        let (token, rest) = java.split_at(length);
        match token {
            "[" => class_depth += 1,
            "]" => class_depth = class_depth.saturating_sub(1),
            _ => {}
        }
        match token.get(3..length - 1).filter(|name| CLASSES.contains(name)) {
            Some(name) => {
                let not = if token.starts_with(r"\P") { "^" } else { "" };
                text.push_str(&format!("[[:{not}{}:]]", name.to_lowercase()));
            }
            None => text.push_str(token),
        }
        java = rest;
    }
    Some(text)
}
