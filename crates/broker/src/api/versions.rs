//! ApiVersions (key 18): exactly what the tables of handlers hold. No feature is listed, so clients keep to the
//! classic transaction protocol.

use std::ops::RangeInclusive;

use bytes::Bytes;
use hopline_wire::{WireError, encode_response};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::{Api, Call, Handle};

pub const APIS: &[Api] = &[Api::of::<ApiVersionsRequest>()];

impl Handle for ApiVersionsRequest {
    const SERVED: RangeInclusive<i16> = 0..=4;

    async fn handle(self, _: &Call) -> ApiVersionsResponse {
        served()
    }
}

/// The answer to a version that is not served is in version 0, and lets the client ask again.
pub fn too_new(correlation_id: i32) -> Result<Bytes, WireError> {
    let response = served().with_error_code(ResponseError::UnsupportedVersion.code());
    encode_response::<ApiVersionsRequest>(&response, 0, correlation_id)
}

fn served() -> ApiVersionsResponse {
    let describe = |api: &Api| {
        let (min, max) = (*api.versions.start(), *api.versions.end());
        ApiVersion::default().with_api_key(api.key).with_min_version(min).with_max_version(max)
    };
    let mut keys: Vec<_> = Api::all().map(describe).collect();
    keys.sort_by_key(|api| api.api_key);
    ApiVersionsResponse::default().with_api_keys(keys)
}
