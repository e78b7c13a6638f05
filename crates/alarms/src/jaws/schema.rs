//! The Avro schemas of JAWS 5, each with all that it refers to written into it.

use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::model::{Kind, Priority, Reason, Severity, State, Status};
use super::{RECORD_BYTES_MAX, Topic};

pub const NAMESPACE: &str = "org.jlab.jaws.entity";

/// What a subject holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Value(Topic),
    OverrideKey,
}

impl Part {
    pub fn all() -> impl Iterator<Item = Part> {
        Topic::ALL.into_iter().map(Part::Value).chain([Part::OverrideKey])
    }

    pub fn subject(self, prefix: &str) -> String {
        match self {
            Part::Value(topic) => format!("{prefix}{}-value", topic.name()),
            Part::OverrideKey => format!("{prefix}{}-key", Topic::Overrides.name()),
        }
    }

    pub fn schema(self) -> &'static Schema {
        static SCHEMAS: LazyLock<Vec<Schema>> = LazyLock::new(|| {
            // Or a false length would have it allocate 512 MiB.
            apache_avro::util::max_allocation_bytes(RECORD_BYTES_MAX);
            Part::all().map(|part| Schema::parse(part.json()).expect("a valid schema")).collect()
        });
        &SCHEMAS[self.index()]
    }

    /// Appends the body, without its frame.
    pub fn encode(self, record: &impl Serialize, out: &mut Vec<u8>) {
        static WRITERS: LazyLock<Vec<GenericDatumWriter<'static>>> = LazyLock::new(|| {
            Part::all()
                .map(|part| GenericDatumWriter::builder(part.schema()).build().expect("a whole schema"))
                .collect()
        });
        WRITERS[self.index()].write_ser(out, record).expect("the types follow their schemas");
    }

    pub fn body(self, record: &impl Serialize) -> Vec<u8> {
        let mut body = Vec::with_capacity(32);
        self.encode(record, &mut body);
        body
    }

    pub fn decode<T: DeserializeOwned>(self, mut body: &[u8]) -> Result<T, String> {
        static READERS: LazyLock<Vec<GenericDatumReader<'static>>> = LazyLock::new(|| {
            Part::all()
                .map(|part| GenericDatumReader::builder(part.schema()).build().expect("a whole schema"))
                .collect()
        });
        // The library's own words would quote the whole schema.
        let record = READERS[self.index()].read_deser(&mut body).ok().filter(|_| body.is_empty());
        record.ok_or_else(|| format!("its bytes are no {}", self.type_name()))
    }

    pub fn type_name(self) -> &'static str {
        self.schema().name().map_or("record", |name| name.name())
    }

    fn index(self) -> usize {
        match self {
            Part::Value(topic) => topic as usize,
            Part::OverrideKey => Topic::ALL.len(),
        }
    }

    pub fn json(self) -> Value {
        match self {
            Part::OverrideKey => record(
                "AlarmOverrideKey",
                [field("name", text()), field("type", symbols("OverriddenAlarmType", Kind::SYMBOLS))],
            ),
            Part::Value(Topic::Systems) => record("AlarmSystem", [field("team", text())]),
            Part::Value(Topic::Locations) => record("AlarmLocation", [nullable("parent", text())]),
            Part::Value(Topic::Actions) => action(),
            Part::Value(Topic::Alarms) => alarm(),
            Part::Value(Topic::Activations) => activation(),
            Part::Value(Topic::Overrides) => record("AlarmOverrideUnion", [field("union", overrides().into())]),
            Part::Value(Topic::EffectiveRegistrations) => registration(),
            Part::Value(Topic::EffectiveNotifications) => notification(),
            Part::Value(Topic::EffectiveAlarms) => {
                record("EffectiveAlarm", [field("registration", registration()), field("notification", notification())])
            }
        }
    }
}

fn alarm() -> Value {
    let sources = [
        record("Source", []),
        record("EPICSSource", [field("pv", text())]),
        record("CALCSource", [field("expression", text())]),
    ];
    record(
        "Alarm",
        [
            or("action", text(), "base".into()),
            nullable("device", text()),
            field("source", sources.into()),
            field("location", json!({ "type": "array", "items": "string" })),
            nullable("managedby", text()),
            nullable("maskedby", text()),
            nullable("screencommand", text()),
        ],
    )
}

fn action() -> Value {
    record(
        "AlarmAction",
        [
            field("system", text()),
            field("priority", symbols("AlarmPriority", Priority::SYMBOLS)),
            field("rationale", text()),
            field("correctiveaction", text()),
            or("latchable", "boolean".into(), false.into()),
            or("filterable", "boolean".into(), true.into()),
            nullable("ondelayseconds", "long".into()),
            nullable("offdelayseconds", "long".into()),
        ],
    )
}

fn activation() -> Value {
    let epics =
        [field("sevr", symbols("SevrEnum", Severity::SYMBOLS)), field("stat", symbols("StatEnum", Status::SYMBOLS))];
    let kinds = [
        record("Activation", []),
        record("NoteActivation", [field("note", text())]),
        record("EPICSActivation", epics),
        record("ChannelErrorActivation", [nullable("error", text())]),
        record("NoActivation", []),
    ];
    record("AlarmActivationUnion", [field("union", kinds.into())])
}

fn overrides() -> [Value; 7] {
    let expiration = || field("expiration", "long".into());
    let reason = field("reason", symbols("ShelvedReason", Reason::SYMBOLS));
    [
        record("DisabledOverride", [nullable("comments", text())]),
        record("FilteredOverride", [field("filtername", text())]),
        record("LatchedOverride", []),
        record("MaskedOverride", []),
        record("OnDelayedOverride", [expiration()]),
        record("OffDelayedOverride", [expiration()]),
        record(
            "ShelvedOverride",
            [or("oneshot", "boolean".into(), false.into()), expiration(), reason, nullable("comments", text())],
        ),
    ]
}

fn registration() -> Value {
    record("EffectiveRegistration", [optional("alarm", alarm()), optional("action", action())])
}

fn notification() -> Value {
    let names = ["disabled", "filtered", "latched", "masked", "ondelayed", "offdelayed", "shelved"];
    let set = record("AlarmOverrideSet", names.into_iter().zip(overrides()).map(|(name, kind)| optional(name, kind)));
    let state = field("state", symbols("AlarmState", State::SYMBOLS));
    record("EffectiveNotification", [optional("activation", activation()), field("overrides", set), state])
}

fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    json!({ "type": "record", "name": name, "namespace": NAMESPACE, "fields": Value::from_iter(fields) })
}

fn symbols(name: &str, symbols: &[&str]) -> Value {
    json!({ "type": "enum", "name": name, "namespace": NAMESPACE, "symbols": symbols })
}

/// The property makes Java's readers give a `String`.
fn text() -> Value {
    json!({ "type": "string", "avro.java.string": "String" })
}

fn field(name: &str, kind: Value) -> Value {
    json!({ "name": name, "type": kind })
}

fn or(name: &str, kind: Value, default: Value) -> Value {
    json!({ "name": name, "type": kind, "default": default })
}

fn nullable(name: &str, kind: Value) -> Value {
    field(name, json!(["null", kind]))
}

fn optional(name: &str, kind: Value) -> Value {
    or(name, json!(["null", kind]), Value::Null)
}
