//! Requests and responses of any version, by the schema table alone, for whoever passes them on.

use bytes::Bytes;

use crate::schema::{self, Field, Key, Kind, Scalar};
use crate::{Schema, Value, WireError, walk};

impl Schema {
    pub fn request(key: i16) -> Option<Schema> {
        schema::message(Key::Request(key)).map(Schema)
    }

    pub fn response(key: i16) -> Option<Schema> {
        schema::message(Key::Response(key)).map(Schema)
    }

    pub fn versions(self) -> std::ops::RangeInclusive<i16> {
        self.0.versions.clone()
    }

    /// The header and the body of a frame that holds this request or response. `frame` is what follows the size.
    pub fn split_frame(self, version: i16, mut frame: Bytes) -> Result<(Bytes, Bytes), WireError> {
        let flexible = i16::from(self.0.flexible.contains(&version));
        let (key, header_version) = match self.0.name {
            // A client must be able to read it before it knows which versions there are.
            "ApiVersionsResponse" => (Key::ResponseHeader, 0),
            name if name.ends_with("Response") => (Key::ResponseHeader, flexible),
            _ => (Key::RequestHeader, 1 + flexible),
        };
        let header = schema::message(key).ok_or(WireError::Version { message: self.0.name, version })?;
        Ok((frame.split_to(walk::check(header, header_version, &frame)?), frame))
    }

    /// The header of a frame that holds this response, other than that of ApiVersions.
    pub fn response_header(self, version: i16, correlation_id: i32) -> Vec<u8> {
        let tags: &[u8] = if self.0.flexible.contains(&version) { &[0] } else { &[] };
        [&correlation_id.to_be_bytes(), tags].concat()
    }

    /// The struct that `path` leads to, or an item of that list, with each field of `version` null where it may be,
    /// and else zero or empty. It is null if `version` has no such struct.
    pub fn blank(self, version: i16, path: &[&str]) -> Value {
        let fields = path.iter().try_fold(&self.0.fields, |fields, name| {
            let field = fields.iter().find(|field| field.name == *name && field.versions.contains(&version))?;
            if let Kind::Struct(fields) = &field.kind { Some(fields) } else { None }
        });
        fields.map_or(Value::Null, |fields| blank(fields, version))
    }
}

fn blank(fields: &[Field], version: i16) -> Value {
    let value = |field: &Field| match &field.kind {
        _ if field.nullable.contains(&version) => Value::Null,
        _ if field.is_array => Value::List(Vec::new()),
        Kind::Fixed(Scalar::Bool) => Value::Bool(false),
        Kind::Fixed(Scalar::Int(_) | Scalar::Uint16) => Value::Int(0),
        Kind::Fixed(Scalar::Float) => Value::Float(0.0),
        Kind::Fixed(Scalar::Uuid) => Value::Uuid([0; 16]),
        Kind::String => Value::Text(String::new()),
        Kind::Bytes => Value::Bytes(Bytes::new()),
        Kind::Struct(fields) => blank(fields, version),
    };
    let present = fields.iter().filter(|field| field.versions.contains(&version) && field.tag_in(version).is_none());
    Value::Struct(present.map(|field| (field.name, value(field))).collect())
}
