//! The small server: the calls that Avro and Protobuf serializers make, over one file.

use std::fs::{self, File};
use std::path::Path as FilePath;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hopline_runtime::accepting::Accepting;
use hopline_runtime::stored::Stored;
use hopline_runtime::{Address, BindError};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::subjects::{FORMAT, Refusal, Subjects};
use crate::{Text, protobuf};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("{0}")]
    Store(String),
}

/// It serves until it is dropped.
pub struct Server {
    pub address: Address,
    _accepting: Accepting,
    _lock: File,
}

struct Held {
    subjects: Mutex<Subjects>,
    file: Stored,
}

type Shared = State<Arc<Held>>;

impl Server {
    pub async fn start(dir: &FilePath, listen: &Address) -> Result<Server, StartError> {
        let unusable = |why: &dyn std::fmt::Display| StartError::Store(format!("cannot use {}: {why}", dir.display()));
        let lock = fs::create_dir_all(dir).and_then(|()| File::create(dir.join("registry.lock")));
        let lock = lock.map_err(|error| unusable(&error))?;
        lock.try_lock().map_err(|_| unusable(&"another registry is using it"))?;
        let file = Stored { path: dir.join("registry.json"), format: FORMAT };
        let subjects = Mutex::new(file.read().map_err(StartError::Store)?.unwrap_or_default());
        let routes = routes().with_state(Arc::new(Held { subjects, file }));
        let (listener, address) = listen.bind("--listen").await?;
        let accepting = Accepting::start(listener, move |request, _| {
            let routes = routes.clone();
            async move {
                // No client of a registry is a page in a browser.
                if request.headers().contains_key(header::ORIGIN) {
                    return answer(Err((40301, "browsers may not use this registry".to_owned())));
                }
                routes.oneshot(request).await.into_response()
            }
        });
        Ok(Server { address, _accepting: accepting, _lock: lock })
    }
}

fn routes() -> Router<Arc<Held>> {
    let version = async |held: Shared, Path((subject, version)): Path<(String, String)>, query: RawQuery| {
        answer(held.subjects().version(&subject, &version).and_then(|found| as_asked(found, &query)))
    };
    let versions = async |held: Shared, Path(subject): Path<String>| answer(held.subjects().versions(&subject));
    let register = async |held: Shared, Path(subject): Path<String>, body: Bytes| {
        answer(text(&body).and_then(|text| held.change(|subjects| subjects.register(&subject, text))))
    };
    let look_up = async |held: Shared, Path(subject): Path<String>, body: Bytes| {
        answer(text(&body).and_then(|text| held.subjects().look_up(&subject, text)))
    };
    let delete = async |held: Shared, Path(subject): Path<String>, RawQuery(query): RawQuery| {
        let is_permanent = query.is_some_and(|query| query.to_lowercase().contains("permanent=true"));
        answer(held.change(|subjects| subjects.delete(&subject, is_permanent)))
    };
    let schema = async |held: Shared, Path(id): Path<String>, query: RawQuery| {
        answer(held.subjects().schema(&id).and_then(|text| as_asked(json!(text), &query)))
    };
    Router::new()
        .route("/", get(async || answer(Ok(json!({})))))
        .route("/config", get(async || answer(Ok(json!({ "compatibilityLevel": "NONE" })))))
        .route("/schemas/types", get(async || answer(Ok(json!(["AVRO", protobuf::KIND])))))
        .route("/schemas/ids/{id}", get(schema))
        .route("/subjects", get(async |held: Shared| answer(Ok(held.subjects().names()))))
        .route("/subjects/{subject}", post(look_up).delete(delete))
        .route("/subjects/{subject}/versions", get(versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(version))
        .fallback(async || answer(Err((404, "this small registry does not have that call".to_owned()))))
}

impl Held {
    fn subjects(&self) -> MutexGuard<'_, Subjects> {
        self.subjects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It counts only once it is on the disk.
    fn change(&self, change: impl FnOnce(&mut Subjects) -> Result<Value, Refusal>) -> Result<Value, Refusal> {
        let mut subjects = self.subjects();
        let mut changed = subjects.clone();
        let result = change(&mut changed)?;
        self.file.write(&changed).map_err(|why| (50001, why))?;
        *subjects = changed;
        Ok(result)
    }
}

fn text(body: &[u8]) -> Result<Text, Refusal> {
    serde_json::from_slice(body).map_err(|error| (42201, format!("Invalid request: {error}")))
}

/// Clients with no parser of `.proto` files ask for the descriptor.
fn as_asked(mut found: Value, RawQuery(query): &RawQuery) -> Result<Value, Refusal> {
    let is_asked = query.iter().flat_map(|query| query.split('&')).any(|pair| pair == "format=serialized");
    if is_asked && found["schemaType"] == protobuf::KIND {
        let descriptor = protobuf::serialized(found["schema"].as_str().unwrap_or_default());
        found["schema"] = descriptor.map_err(|why| (50001, why))?.into();
    }
    Ok(found)
}

fn answer(result: Result<Value, Refusal>) -> Response {
    let (status, body) = match result {
        Ok(body) => (200, body),
        Err((code, message)) => {
            (if code > 999 { code / 100 } else { code }, json!({ "error_code": code, "message": message }))
        }
    };
    let status = StatusCode::from_u16(status as u16).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, [(header::CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")], body.to_string()).into_response()
}
