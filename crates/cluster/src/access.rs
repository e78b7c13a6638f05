//! Kafka's access rights: how they are named and granted, and what a cluster shows of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Ends a name that nobody uses, to ask about all the names that begin alike.
const PROBE: &str = "hopline-probe";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub resource: Resource,
    pub name: Name,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Topic,
    Group,
    TransactionalId,
    /// Its name is [`Name::Any`].
    Cluster,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Literal(String),
    Prefixed(String),
    Any,
}

/// The numbers are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    DescribeConfigs = 10,
}

/// A right, and what a command wants it for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub right: Right,
    pub why: String,
    /// Without it, verdicts and exit codes are the same.
    pub optional: bool,
}

/// Whether the principal has a right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Allowed,
    Denied,
    /// Why it cannot be told.
    Unknown(String),
}

/// Names to ask a cluster about, because its lists leave out in silence what may not be seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Questions {
    pub topics: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

/// The answers to [`Questions`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sight {
    pub topics: BTreeMap<String, TopicSight>,
    pub groups: BTreeMap<String, GroupSight>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicSight {
    /// It may be read, or it does not exist.
    Clear,
    /// It exists, and may be described but not read.
    Closed,
    /// It may not be described, so it may or may not exist.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupSight {
    Absent,
    Present,
    /// It may not be described, so it may or may not exist.
    Hidden,
    /// No broker answers for it, and the principal may not see whether one should.
    NoCoordinator,
}

impl Right {
    pub fn topic(operation: Operation, name: Name) -> Right {
        Right { resource: Resource::Topic, name, operation }
    }

    pub fn group(operation: Operation, name: Name) -> Right {
        Right { resource: Resource::Group, name, operation }
    }

    pub fn transactional_id(operation: Operation, name: Name) -> Right {
        Right { resource: Resource::TransactionalId, name, operation }
    }

    pub fn cluster(operation: Operation) -> Right {
        Right { resource: Resource::Cluster, name: Name::Any, operation }
    }

    /// Whether whoever is granted this has `other` too.
    pub fn covers(&self, other: &Right) -> bool {
        let implied = other.operation == Operation::Describe && self.operation.implies_describe();
        self.resource == other.resource
            && (self.operation == other.operation || implied)
            && self.name.covers(&other.name)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on ", self.operation)?;
        let kind = match self.resource {
            Resource::Topic => "topic",
            Resource::Group => "group",
            Resource::TransactionalId => "transactional id",
            Resource::Cluster => return f.write_str("the cluster"),
        };
        match &self.name {
            Name::Literal(name) => write!(f, "{kind} {}", name.escape_debug()),
            Name::Prefixed(prefix) => write!(f, "{kind}s prefixed {}", prefix.escape_debug()),
            Name::Any => write!(f, "every {kind}"),
        }
    }
}

impl Name {
    pub fn literal(name: &str) -> Name {
        Name::Literal(name.to_owned())
    }

    pub fn prefixed(prefix: &str) -> Name {
        if prefix.is_empty() { Name::Any } else { Name::Prefixed(prefix.to_owned()) }
    }

    /// One name that stands for all of these.
    pub fn sample(&self) -> String {
        match self {
            Name::Literal(name) => name.clone(),
            Name::Prefixed(prefix) => format!("{prefix}{PROBE}"),
            // A grant on hopline's own names must not pass for one on all.
            Name::Any => format!("0-{PROBE}"),
        }
    }

    fn covers(&self, other: &Name) -> bool {
        match (self, other) {
            (Name::Prefixed(prefix), Name::Literal(name) | Name::Prefixed(name)) => name.starts_with(prefix),
            _ => *self == Name::Any || self == other,
        }
    }
}

impl Operation {
    pub(crate) fn implies_describe(self) -> bool {
        !matches!(self, Operation::Create | Operation::DescribeConfigs)
    }
}

impl Need {
    pub fn required(right: Right, why: impl Into<String>) -> Need {
        Need { right, why: why.into(), optional: false }
    }

    pub fn optional(right: Right, why: impl Into<String>) -> Need {
        Need { optional: true, ..Need::required(right, why) }
    }

    /// Leaves out each need that another meets. The required ones come first.
    pub fn least(needs: impl IntoIterator<Item = Need>) -> Vec<Need> {
        let meets = |a: &Need, b: &Need| a.right.covers(&b.right) && (b.optional || !a.optional);
        let mut least: Vec<Need> = Vec::new();
        for need in needs {
            if !least.iter().any(|kept| meets(kept, &need)) {
                least.retain(|kept| !meets(&need, kept));
                least.push(need);
            }
        }
        least.sort_by(|a, b| (a.optional, &a.right).cmp(&(b.optional, &b.right)));
        least
    }
}

impl Questions {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.groups.is_empty()
    }

    /// Those that `sight` does not answer.
    pub fn beyond(mut self, sight: &Sight) -> Questions {
        self.topics.retain(|topic| !sight.topics.contains_key(topic));
        self.groups.retain(|group| !sight.groups.contains_key(group));
        self
    }
}

impl Sight {
    pub fn extend(&mut self, more: Sight) {
        self.topics.extend(more.topics);
        self.groups.extend(more.groups);
    }

    pub fn denies(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|sight| *sight != TopicSight::Clear)
    }
}

/// The shell commands that grant exactly `rights` to `principal`, such as `User:hopline`.
/// `connection` is the words that take the tool to the cluster, such as `--bootstrap-server` and an address.
pub fn commands<'r>(rights: impl IntoIterator<Item = &'r Right>, principal: &str, connection: &[&str]) -> Vec<String> {
    let mut operations = BTreeMap::<_, BTreeSet<Operation>>::new();
    for right in rights {
        operations.entry((right.resource, &right.name)).or_default().insert(right.operation);
    }
    // A command grants each of its operations on each of its names.
    let mut names = BTreeMap::<_, Vec<&str>>::new();
    for ((resource, name), operations) in operations {
        let (prefixed, name) = match name {
            Name::Literal(name) => (false, name.as_str()),
            Name::Prefixed(prefix) => (true, prefix.as_str()),
            Name::Any => (false, "*"),
        };
        names.entry((resource, operations, prefixed)).or_default().push(name);
    }
    let commands = names.into_iter().map(|((resource, operations, prefixed), names)| {
        let operations: Vec<String> = operations.iter().map(|operation| format!("{operation:?}")).collect();
        let mut words = [&["kafka-acls"], connection, &["--add", "--allow-principal", principal]].concat();
        words.extend(operations.iter().flat_map(|operation| ["--operation", operation]));
        for name in names {
            match resource {
                Resource::Topic => words.extend(["--topic", name]),
                Resource::Group => words.extend(["--group", name]),
                Resource::TransactionalId => words.extend(["--transactional-id", name]),
                Resource::Cluster => words.push("--cluster"),
            }
        }
        if prefixed {
            words.extend(["--resource-pattern-type", "prefixed"]);
        }
        // Quoting fails only on a NUL, which is allowed here.
        shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
    });
    commands.collect()
}

#[cfg(test)]
mod tests {
    use super::Operation::*;
    use super::*;

    #[test]
    fn commands_grant_no_more_than_the_rights_and_keep_names_as_text() {
        let rights = [
            Right::topic(Read, Name::literal("a")),
            Right::topic(Read, Name::literal("b")),
            Right::topic(Read, Name::prefixed("c")),
            Right::topic(Write, Name::prefixed("c")),
            Right::group(Describe, Name::literal("it's $(x)")),
            Right::transactional_id(Describe, Name::Any),
            Right::cluster(Describe),
        ];
        let grants = [
            "--operation Read --topic a --topic b",
            "--operation Read --operation Write --topic c --resource-pattern-type prefixed",
            r"--operation Describe --group 'it'\''s $(x)'",
            "--operation Describe --transactional-id '*'",
            "--operation Describe --cluster",
        ];
        let start = "kafka-acls --bootstrap-server k:9092 --add --allow-principal 'User:CN=a b'";
        let commands = commands(&rights, "User:CN=a b", &["--bootstrap-server", "k:9092"]);
        assert_eq!(
            Vec::from_iter(commands.iter().map(|command| shlex::split(command).unwrap())),
            grants.map(|grant| shlex::split(&format!("{start} {grant}")).unwrap())
        );
    }

    #[test]
    fn an_optional_need_never_stands_in_for_a_required_one() {
        let least = Need::least([
            Need::required(Right::topic(Describe, Name::literal("ab")), ""),
            Need::required(Right::topic(Read, Name::prefixed("a")), ""),
            Need::optional(Right::topic(Read, Name::prefixed("abc")), ""),
            Need::optional(Right::group(Describe, Name::Any), ""),
            Need::required(Right::group(Describe, Name::literal("ab")), ""),
        ]);
        let rights: Vec<String> = least.iter().map(|need| need.right.to_string()).collect();
        assert_eq!(rights, ["Read on topics prefixed a", "Describe on group ab", "Describe on every group"]);
    }
}
