//! The route syntax.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{Leg, Route};

/// Characters that end a bare name. A name that holds one is written as a JSON string.
const PUNCTUATION: &str = ">|!?[]:,\"";

/// A mistake in a route, shown with a pointer to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RouteError {
    route: String,
    /// Byte position in `route`.
    at: usize,
    message: String,
}

impl std::error::Error for RouteError {}

impl fmt::Display for RouteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let route = self.route.replace(char::is_control, " ");
        let indent = " ".repeat(self.route[..self.at].chars().count());
        write!(f, "bad route: {}\n  {route}\n  {indent}^\n", self.message)?;
        f.write_str("a route names topics and services in turn, as in `placed > enrich > enriched|dlq! > ship`")
    }
}

impl FromStr for Route {
    type Err = RouteError;

    fn from_str(text: &str) -> Result<Route, RouteError> {
        Parser { text, at: 0 }.route()
    }
}

/// `name` as a route must spell it.
pub(super) fn quoted(name: &str) -> String {
    if name.is_empty() || name.contains(ends_name) {
        serde_json::Value::from(name).to_string()
    } else {
        name.to_owned()
    }
}

fn ends_name(c: char) -> bool {
    c.is_whitespace() || c.is_control() || PUNCTUATION.contains(c)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl Parser<'_> {
    fn route(mut self) -> Result<Route, RouteError> {
        let name = self.route_name();
        let start = self.skip_space();
        let (first, dead_letters) = self.topics()?;
        if !dead_letters.is_empty() {
            return Err(self.error(start, "a route cannot begin with a dead-letter topic"));
        }
        let mut legs: Vec<Leg> = Vec::new();
        while self.arrow()? {
            if legs.last().is_some_and(|leg| leg.next.is_empty()) {
                let message = "a dead-letter topic ends the route; to go on, write `next|dlq!`";
                return Err(self.error(self.at - 1, message));
            }
            let mut leg = self.service()?;
            if self.arrow()? {
                (leg.next, leg.dead_letters) = self.topics()?;
            }
            legs.push(leg);
        }
        if legs.is_empty() {
            return Err(self.error(self.at, "expected `>` and the service that reads this topic"));
        }
        Ok(Route { name, first, legs })
    }

    fn route_name(&mut self) -> Option<String> {
        let name = self.name("a name").ok().filter(|_| self.eat(':'));
        if name.is_none() {
            self.at = 0;
        }
        name
    }

    /// Takes the `>` before the next part; false at the end of the route.
    fn arrow(&mut self) -> Result<bool, RouteError> {
        if self.eat('>') {
            return Ok(true);
        }
        let message = match self.text[self.at..].chars().next() {
            None => return Ok(false),
            Some('?' | '[') => "`?` and `[deadline]` go once, after a service",
            Some('|' | '!') => "`|` and `!` go with topics, and this place holds a service",
            Some(',') => "expected `>`; give each route a --route of its own",
            Some(_) => "expected `>`",
        };
        Err(self.error(self.at, message))
    }

    /// Alternatives, and the dead-letter topics among them.
    fn topics(&mut self) -> Result<(Vec<String>, Vec<String>), RouteError> {
        let (mut live, mut dead) = (Vec::new(), Vec::new());
        loop {
            let start = self.skip_space();
            let topic = self.topic()?;
            if live.contains(&topic) || dead.contains(&topic) {
                return Err(self.error(start, "this topic is named twice"));
            }
            if self.eat('!') {
                dead.push(topic)
            } else {
                live.push(topic)
            }
            if !self.eat('|') {
                live.sort();
                dead.sort();
                return Ok((live, dead));
            }
        }
    }

    fn topic(&mut self) -> Result<String, RouteError> {
        let start = self.skip_space();
        let topic = self.name("a topic")?;
        if !hopline_wire::is_topic_name(&topic) {
            return Err(self.error(start, "a topic's name is 1 to 249 letters, digits, `.`, `_` or `-`"));
        }
        Ok(topic)
    }

    fn service(&mut self) -> Result<Leg, RouteError> {
        let service = self.name("a service")?;
        let filter = self.eat('?');
        let deadline = self.deadline()?;
        let filter = filter || self.eat('?');
        Ok(Leg { service, filter, deadline, ..Leg::default() })
    }

    fn deadline(&mut self) -> Result<Option<Duration>, RouteError> {
        if !self.eat('[') {
            return Ok(None);
        }
        let Some((inside, _)) = self.text[self.at..].split_once(']') else {
            return Err(self.error(self.at - 1, "this `[` has no `]`"));
        };
        let deadline = humantime::parse_duration(inside.trim())
            .map_err(|_| self.error(self.at, "expected a deadline such as 500ms, 60s or 2h"))?;
        self.at += inside.len() + 1;
        Ok(Some(deadline))
    }

    fn name(&mut self, what: &str) -> Result<String, RouteError> {
        let start = self.skip_space();
        let rest = &self.text[start..];
        if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let Some(Ok(name)) = strings.next() else {
                return Err(self.error(start, "a quoted name is a JSON string, and this one is not complete"));
            };
            self.at += strings.byte_offset();
            return Ok(name);
        }
        let name = rest.split(ends_name).next().unwrap_or_default();
        if name.is_empty() {
            return Err(self.error(start, &format!("expected {what}")));
        }
        self.at += name.len();
        if name.ends_with(['-', '=']) && self.text[self.at..].starts_with('>') {
            return Err(self.error(self.at - 1, "the arrow is a plain `>`"));
        }
        Ok(name.to_owned())
    }

    fn eat(&mut self, punctuation: char) -> bool {
        let found = self.text[self.skip_space()..].starts_with(punctuation);
        self.at += usize::from(found);
        found
    }

    fn skip_space(&mut self) -> usize {
        self.at = self.text.len() - self.text[self.at..].trim_start().len();
        self.at
    }

    fn error(&self, at: usize, message: &str) -> RouteError {
        RouteError { route: self.text.to_owned(), at, message: message.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_read_back_in_their_plain_form() {
        for (text, plain) in [
            ("a>s>b>t", "a > s > b > t"),
            (" orders : a > s > b ", "orders: a > s > b"),
            ("b|a > s[4h]? > dlq!|d|c > t > dlq!", "a|b > s?[4h] > c|d|dlq! > t > dlq!"),
            (r#""my pipe": a > "x > y"?"#, r#""my pipe": a > "x > y"?"#),
            ("a > żółw[500ms]", "a > żółw[500ms]"),
        ] {
            let route: Route = text.parse().unwrap();
            assert_eq!(route.to_string(), plain);
            assert_eq!(plain.parse(), Ok(route));
        }
    }

    #[test]
    fn the_pointer_stands_under_the_mistake() {
        for (text, column, message) in [
            ("", 0, "expected a topic"),
            ("a", 1, "service that reads"),
            ("a > > b", 4, "expected a service"),
            ("a > s >", 7, "expected a topic"),
            ("a > é[soon]", 6, "deadline such as"),
            ("a > s[4h", 5, "no `]`"),
            ("a? > s", 1, "after a service"),
            ("a > s|t", 5, "go with topics"),
            ("a! > s", 0, "cannot begin"),
            ("a > s > dlq! > t", 13, "ends the route"),
            ("a > s > b|b!", 10, "named twice"),
            ("a->s", 1, "plain `>`"),
            ("a > s t", 6, "expected `>`"),
            ("a/b > s", 0, "letters, digits"),
            ("a > \"s", 4, "not complete"),
        ] {
            let shown = text.parse::<Route>().unwrap_err().to_string();
            let lines: Vec<&str> = shown.lines().collect();
            assert!(lines[0].contains(message), "{shown}");
            assert_eq!(lines[2].find('^'), Some(column + 2), "{shown}");
        }
    }
}
