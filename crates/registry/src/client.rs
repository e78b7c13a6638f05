//! The few calls that hopline makes. They block.

use apache_avro::Schema;
use hopline_runtime::Endpoint;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Text;

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// Of a subject, a version and a schema that are not there. Any other 404 may be a proxy's.
const ABSENT: [i64; 3] = [40401, 40402, 40403];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// It says nothing about any schema.
    #[error("the schema registry at {url} cannot be asked: {cause}")]
    Unavailable { url: String, cause: String },
    #[error("the schema registry at {url} refuses: {cause}")]
    Refused { url: String, cause: String },
}

#[derive(Clone)]
pub struct Client(Endpoint);

pub struct Registered {
    pub id: u32,
    /// Or why it is no Avro schema.
    pub schema: Result<Schema, String>,
}

#[derive(Deserialize)]
struct Version {
    id: u32,
    #[serde(flatten)]
    text: Text,
}

#[derive(Deserialize)]
struct Id {
    id: u32,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Client {
        Client(endpoint)
    }

    /// `None` only if the registry itself says that it has none.
    pub fn by_id(&self, id: u32) -> Result<Option<Registered>, Error> {
        self.call(&format!("/schemas/ids/{id}"), None)?.map(|text| self.resolve(Version { id, text })).transpose()
    }

    pub fn latest(&self, subject: &str) -> Result<Option<Registered>, Error> {
        self.call(&format!("{}/latest", versions(subject)), None)?.map(|version| self.resolve(version)).transpose()
    }

    pub fn register(&self, subject: &str, schema: &str) -> Result<(), Error> {
        self.id_of(subject, &Text { schema: schema.to_owned(), ..Text::default() }).map(drop)
    }

    /// Registers it, unless the subject has it already. Then no right to write is needed.
    pub fn find_or_register(&self, subject: &str, text: &Text) -> Result<u32, Error> {
        let known: Option<Id> = self.call(&subject_path(subject), Some(&serde_json::json!(text).to_string()))?;
        known.map_or_else(|| self.id_of(subject, text), |Id { id }| Ok(id))
    }

    fn id_of(&self, subject: &str, text: &Text) -> Result<u32, Error> {
        let answer: Option<Id> = self.call(&versions(subject), Some(&serde_json::json!(text).to_string()))?;
        answer.map(|Id { id }| id).ok_or_else(|| self.unavailable(format!("it did not take {subject}")))
    }

    pub fn unavailable(&self, cause: String) -> Error {
        Error::Unavailable { url: self.0.to_string(), cause }
    }

    fn resolve(&self, Version { id, text }: Version) -> Result<Registered, Error> {
        let schema = text.resolve(|reference| {
            let found =
                self.call(&format!("{}/{}?deleted=true", versions(&reference.subject), reference.version), None);
            found.map_err(Err)?.ok_or_else(|| Ok(format!("it refers to {}, which is gone", reference.subject)))
        });
        Ok(Registered { id, schema: schema.or_else(|fault| fault.map(Err))? })
    }

    fn call<T: DeserializeOwned>(&self, path: &str, body: Option<&str>) -> Result<Option<T>, Error> {
        let answer =
            self.0.call(path, body.map(|body| (CONTENT_TYPE, body))).map_err(|cause| self.unavailable(cause))?;
        if (200..300).contains(&answer.status) {
            let parsed = serde_json::from_slice(&answer.body);
            return parsed
                .map(Some)
                .map_err(|_| self.unavailable("its answer is not a registry's; check the URL".to_owned()));
        }
        let fault: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let cause =
            format!("HTTP {} {}", answer.status, fault["message"].as_str().unwrap_or_default()).trim().to_owned();
        let refused = |cause| Error::Refused { url: self.0.to_string(), cause };
        match answer.status {
            404 if fault["error_code"].as_i64().is_some_and(|code| ABSENT.contains(&code)) => Ok(None),
            401 | 403 => Err(refused(cause + "; give a login as USER:PASSWORD@ in the URL")),
            409 | 422 => Err(refused(cause)),
            _ => Err(self.unavailable(cause)),
        }
    }
}

fn versions(subject: &str) -> String {
    subject_path(subject) + "/versions"
}

fn subject_path(subject: &str) -> String {
    let plain = const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.') };
    format!("/subjects/{}", utf8_percent_encode(subject, plain))
}
