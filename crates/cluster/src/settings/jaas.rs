//! The value of `sasl.jaas.config`: `Module required name="value" …;`. No error quotes any of it.

use std::collections::BTreeMap;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

pub struct Jaas {
    pub module: String,
    pub options: BTreeMap<String, String>,
}

impl Jaas {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut rest = Rest(text);
        let module = rest.word().to_owned();
        let flag = rest.word();
        if module.is_empty() || !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
            return Err("must start with a login module's class and the word required");
        }
        let mut options = BTreeMap::new();
        while !rest.take(';') {
            if rest.0.is_empty() {
                return Err(
                    "does not end with a semicolon; if it goes on, end each line before the last with a backslash",
                );
            }
            let name = rest.value()?;
            if name.is_empty() || !rest.take('=') {
                return Err(r#"has an option that is not name="value"; a quote inside a value is \\" in a file"#);
            }
            options.insert(name, rest.value()?);
        }
        while rest.take(';') {}
        if !rest.0.is_empty() {
            return Err("goes on after its semicolon; give one login module");
        }
        Ok(Self { module, options })
    }
}

struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    fn skip_space_and_comments(&mut self) {
        loop {
            self.0 = self.0.trim_start();
            let end = match self.0.get(..2) {
                Some("//") => "\n",
                Some("/*") => "*/",
                _ => return,
            };
            self.0 = self.0[2..].split_once(end).map_or("", |(_, after)| after);
        }
    }

    fn take(&mut self, mark: char) -> bool {
        self.skip_space_and_comments();
        self.0.strip_prefix(mark).inspect(|after| self.0 = after).is_some()
    }

    fn word(&mut self) -> &'a str {
        self.skip_space_and_comments();
        let end = self.0.find(|c: char| c.is_whitespace() || "=;\"'".contains(c)).unwrap_or(self.0.len());
        let word;
        (word, self.0) = self.0.split_at(end);
        word
    }

    fn value(&mut self) -> Result<String, &'static str> {
        self.skip_space_and_comments();
        if self.0.starts_with(['“', '”', '„', '‘', '’']) {
            return Err("has a curly quote, as word processors write them; use straight quotes");
        }
        let Some(quote) = ['"', '\''].into_iter().find(|quote| self.take(*quote)) else {
            return Ok(self.word().to_owned());
        };
        let mut value = String::new();
        loop {
            match self.next()? {
                '\\' => value.push(self.escaped()?),
                c if c == quote => return Ok(value),
                c => value.push(c),
            }
        }
    }

    /// The escapes of Java's `StreamTokenizer`.
    fn escaped(&mut self) -> Result<char, &'static str> {
        let digits = self.0.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let octal = (1..=digits).rev().find_map(|end| Some((u8::from_str_radix(&self.0[..end], 8).ok()?, end)));
        if let Some((code, end)) = octal {
            self.0 = &self.0[end..];
            return Ok(code.into());
        }
        Ok(match self.next()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }

    fn next(&mut self) -> Result<char, &'static str> {
        let mut chars = self.0.chars();
        let next = chars.next().ok_or("has a quote that is never closed")?;
        self.0 = chars.as_str();
        Ok(next)
    }
}
