//! What the small server holds, which is also its stored format. It checks no compatibility.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Reference, Text, protobuf};

pub const FORMAT: u32 = 1;
const SCHEMAS_MAX: usize = 10_000;

/// Confluent's error code, whose first three digits are the status, and a message.
pub type Refusal = (u32, String);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subjects {
    /// Schema N is the Nth. None is ever removed, so that no id comes twice.
    schemas: Vec<Text>,
    subjects: BTreeMap<String, Vec<Version>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Version {
    version: i64,
    id: usize,
    is_deleted: bool,
}

impl Subjects {
    pub fn names(&self) -> Value {
        Value::from_iter(self.subjects.keys().filter(|name| self.live(name).is_ok()).cloned())
    }

    pub fn versions(&self, subject: &str) -> Result<Value, Refusal> {
        Ok(Value::from_iter(self.live(subject)?.iter().map(|version| version.version)))
    }

    pub fn schema(&self, id: &str) -> Result<&Text, Refusal> {
        let found = id.parse().ok().and_then(|id: usize| self.schemas.get(id.checked_sub(1)?));
        found.ok_or_else(|| (40403, format!("Schema {id} not found")))
    }

    /// `wanted` is a number, or `latest`.
    pub fn version(&self, subject: &str, wanted: &str) -> Result<Value, Refusal> {
        let versions = self.live(subject)?;
        let found = match wanted {
            "latest" | "-1" => versions.last(),
            _ => versions.iter().find(|version| version.version.to_string() == wanted),
        };
        self.describe(subject, found.ok_or_else(|| (40402, format!("Version {wanted} not found")))?)
    }

    pub fn look_up(&self, subject: &str, text: Text) -> Result<Value, Refusal> {
        let (versions, id) = (self.live(subject)?, self.id_of(&self.checked(text)?));
        let found = versions.iter().find(|version| Some(version.id) == id);
        self.describe(subject, found.ok_or_else(|| (40403, "Schema not found".to_owned()))?)
    }

    pub fn register(&mut self, subject: &str, text: Text) -> Result<Value, Refusal> {
        let text = self.checked(text)?;
        if self.schemas.len().max(self.subjects.len()) >= SCHEMAS_MAX {
            return Err((42205, format!("this registry holds at most {SCHEMAS_MAX} schemas and subjects")));
        }
        let id = self.id_of(&text).unwrap_or_else(|| {
            self.schemas.push(text);
            self.schemas.len()
        });
        let versions = self.subjects.entry(subject.to_owned()).or_default();
        if versions.iter().all(|version| version.id != id || version.is_deleted) {
            versions.push(Version {
                version: versions.last().map_or(1, |last| last.version + 1),
                id,
                is_deleted: false,
            });
        }
        Ok(json!({ "id": id }))
    }

    /// First softly, and then for good, after which its versions count from 1 again.
    pub fn delete(&mut self, subject: &str, is_permanent: bool) -> Result<Value, Refusal> {
        let is_live = self.live(subject).is_ok();
        let versions = self.subjects.get_mut(subject).ok_or_else(|| absent(subject))?;
        let numbers = Value::from_iter(versions.iter().map(|version| version.version));
        match (is_permanent, is_live) {
            (true, true) => return Err((40405, format!("Subject '{subject}' was not deleted first"))),
            (false, false) => return Err((40404, format!("Subject '{subject}' was soft deleted"))),
            (true, false) => drop(self.subjects.remove(subject)),
            (false, true) => versions.iter_mut().for_each(|version| version.is_deleted = true),
        }
        Ok(numbers)
    }

    fn live(&self, subject: &str) -> Result<Vec<Version>, Refusal> {
        let versions = self.subjects.get(subject).into_iter().flatten().filter(|version| !version.is_deleted);
        Some(Vec::from_iter(versions.copied())).filter(|live| !live.is_empty()).ok_or_else(|| absent(subject))
    }

    fn describe(&self, subject: &str, Version { version, id, .. }: &Version) -> Result<Value, Refusal> {
        let mut answer = json!(self.schema(&id.to_string())?);
        (answer["subject"], answer["version"], answer["id"]) = (json!(subject), json!(version), json!(id));
        Ok(answer)
    }

    fn id_of(&self, text: &Text) -> Option<usize> {
        self.schemas.iter().position(|known| known == text).map(|index| index + 1)
    }

    /// In the form in which it is stored and compared.
    fn checked(&self, text: Text) -> Result<Text, Refusal> {
        let invalid = |why: String| (42201, format!("Invalid schema: {why}"));
        let fetch = |reference: &Reference| {
            let version = self.version(&reference.subject, &reference.version.to_string());
            let version = version.map_err(|(_, why)| invalid(why))?;
            self.schema(&version["id"].to_string()).cloned()
        };
        if text.kind.as_deref() == Some(protobuf::KIND) {
            text.references.iter().try_for_each(|reference| fetch(reference).map(drop))?;
            return protobuf::serialized(&text.schema).map(|_| text).map_err(invalid);
        }
        text.resolve(fetch)?.map_err(invalid)?;
        let json: Value = serde_json::from_str(&text.schema).map_err(|error| invalid(error.to_string()))?;
        Ok(Text { schema: json.to_string(), kind: None, ..text })
    }
}

fn absent(subject: &str) -> Refusal {
    (40401, format!("Subject '{subject}' not found"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(json: Value) -> Text {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn format_1_serves_on_and_ids_never_come_twice() {
        let mut held: Subjects = serde_json::from_str(include_str!("../formats/1/registry.json")).unwrap();
        assert_eq!((held.names(), &held.version("colour", "latest").unwrap()["id"]), (json!(["colour"]), &json!(1)));

        let schema = r#"{"type": "record", "name": "Car", "fields": [{"name": "colour", "type": "Colour"}]}"#;
        let references = json!([{ "name": "Misspelt", "subject": "colour", "version": "1" }]);
        let car = text(json!({ "schema": schema, "schemaType": "AVRO", "references": references }));
        assert_eq!(held.register("car", text(json!({ "schema": schema }))).unwrap_err().0, 42201);
        for _ in 0..2 {
            assert_eq!(held.register("car", car.clone()), Ok(json!({ "id": 3 })));
        }
        assert_eq!((held.versions("car"), &held.look_up("car", car).unwrap()["version"]), (Ok(json!([1])), &json!(1)));

        assert_eq!(held.delete("car", true).unwrap_err().0, 40405);
        assert_eq!([false, true].map(|for_good| held.delete("car", for_good)), [Ok(json!([1])), Ok(json!([1]))]);
        assert_eq!(held.register("car", text(json!({ "schema": r#""long""# }))), Ok(json!({ "id": 4 })));
        assert_eq!(["0", "5", "x"].map(|id| held.schema(id).unwrap_err().0), [40403; 3]);
    }

    #[test]
    fn protobuf_is_taken_as_text_or_as_a_descriptor() {
        let mut held = Subjects::default();
        let mut register =
            |schema: &str| held.register("car", text(json!({ "schema": schema, "schemaType": "PROTOBUF" })));
        let source = r#"syntax = "proto3"; message Car { optional string colour = 1; }"#;
        let descriptor = protobuf::serialized(source).unwrap();
        assert_eq!(protobuf::serialized(&descriptor).as_ref(), Ok(&descriptor));
        assert_eq!([source, &descriptor, source].map(&mut register), [1, 2, 1].map(|id| Ok(json!({ "id": id }))));
        let deep = ["message A {", "option (a) = { a "].map(|opening| opening.repeat(50_000));
        for bad in ["", "message", "AAAA", r#""long""#, &deep[0], &deep[1]] {
            assert_eq!(register(bad).unwrap_err().0, 42201);
        }
        assert_eq!(held.version("car", "1").unwrap()["schemaType"], "PROTOBUF");
    }
}
