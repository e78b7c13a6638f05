//! Which service a client is.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::config::{Name, Whole};

/// A longer name is cut, since each record carries it four times.
pub const NAME_BYTES_MAX: usize = 255;
const UNKNOWN: &str = "unknown";

/// What clients call themselves when they are given no id. Java's consumer puts its group in it.
static STOCK: LazyLock<Regex> = LazyLock::new(|| {
    let ids = r"|rdkafka|sarama|kgo|kafkajs|ruby-kafka|(?:kafka-python|aiokafka)(?:-producer|-consumer)?-[\d.]+";
    let java = r"(?:console-|perf-)(?:producer|consumer)(?:-client)?|(?:producer|consumer)-\d+|consumer-(.+?)(?:-\d+)+";
    Regex::new(&format!("^(?:{ids}|{java})$")).expect("a valid pattern")
});

/// Kafka Streams adds a process id and a thread, Spring a role and a number, and Connect a role and a task.
static DECORATED: LazyLock<Regex> = LazyLock::new(|| {
    let uuid = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let suffix =
        format!(r"{uuid}|(?:StreamThread|GlobalStreamThread|StateUpdater).*|(?:global-)?consumer|producer|\d+");
    Regex::new(&format!("(?s)^(?:connector-(?:producer|consumer)-)?(.+?)(?:-(?:{suffix}))*$")).expect("a valid pattern")
});

/// `[[gateway.trace.service]]`. It fits a client that matches each pattern that it has.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rule {
    #[serde(alias = "client_id")]
    pub client_id: Option<Whole>,
    pub principal: Option<Whole>,
    /// `$1` and `${name}` stand for groups of the client id's pattern or, without one, of the principal's.
    pub name: Name,
}

impl Rule {
    fn name(&self, client_id: &str, principal: Option<&str>) -> Option<String> {
        let mut groups = None;
        for (pattern, text) in [(&self.principal, principal), (&self.client_id, Some(client_id))] {
            if let Some(pattern) = pattern {
                groups = Some(pattern.0.captures(text?)?);
            }
        }
        let mut name = String::new();
        match groups {
            Some(groups) => groups.expand(&self.name.0, &mut name),
            None => name.clone_from(&self.name.0),
        }
        Some(name).filter(|name| !name.is_empty())
    }
}

pub fn service(rules: &[Rule], client_id: &str, principal: Option<&str>) -> String {
    let ruled = rules.iter().find_map(|rule| rule.name(client_id, principal));
    let mut name = ruled.unwrap_or_else(|| by_default(client_id, principal).to_owned());
    name.truncate(name.floor_char_boundary(NAME_BYTES_MAX));
    name
}

fn by_default<'a>(client_id: &'a str, principal: Option<&'a str>) -> &'a str {
    let name = match STOCK.captures(client_id) {
        Some(stock) => principal.filter(|name| !name.is_empty()).or(stock.get(1).map(|group| group.as_str())),
        None => DECORATED.captures(client_id).and_then(|parts| Some(parts.get(1)?.as_str())),
    };
    name.unwrap_or(UNKNOWN)
}
