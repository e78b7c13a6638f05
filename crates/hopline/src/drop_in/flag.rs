//! One flag of a drop-in.

#[derive(Clone, Copy, Debug)]
pub struct Flag {
    pub(super) name: &'static str,
    pub(super) letter: Option<&'static str>,
    /// What help calls the value, if it takes one.
    pub(super) value: Option<&'static str>,
    pub(super) is_value_optional: bool,
    pub(super) help: &'static str,
}

impl Flag {
    pub const HELP: Self = Self::switch("help", "Print this help");
    pub const VERSION: Self = Self::switch("version", "Print the release of Kafka that this tool follows");

    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, letter: None, value: None, is_value_optional: false, help }
    }

    pub const fn value(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { value: Some(value), ..Self::switch(name, help) }
    }

    pub const fn optional_value(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { is_value_optional: true, ..Self::value(name, value, help) }
    }

    pub const fn or(self, letter: &'static str) -> Self {
        Self { letter: Some(letter), ..self }
    }
}
