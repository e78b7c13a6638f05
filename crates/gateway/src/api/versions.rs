//! ApiVersions (key 18): answered here, with what the gateway and every broker have in common.
//!
//! It is never forwarded. From version 5 it names the node that the client believes it has dialled.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use hopline_wire::encode_response;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use tokio::time::timeout;

use super::routed::{self, Allowed};
use crate::auth;
use crate::error::Refusal;
use crate::frame::{Frame, Request};
use crate::offer::Offered;
use crate::shared::Shared;

const OWN: RangeInclusive<i16> = 0..=4;
/// Produce before version 3 is refused, but older librdkafka compresses only if version 0 is listed.
const TYPED: [(ApiKey, RangeInclusive<i16>); 4] =
    [(ApiKey::Produce, 0..=13), (ApiKey::Fetch, 4..=18), (ApiKey::Metadata, 0..=13), (ApiKey::FindCoordinator, 0..=6)];
/// What a client relies on once it sees `transaction.version` 2.
const TRANSACTIONS_V2: [(ApiKey, i16); 3] = [(ApiKey::Produce, 12), (ApiKey::TxnOffsetCommit, 5), (ApiKey::EndTxn, 5)];
const FIRST_CONTACT_MAX: Duration = Duration::from_secs(5);

/// The versions that the gateway can pass on, by API key.
pub type Spoken = BTreeMap<i16, RangeInclusive<i16>>;

pub fn spoken(allowed: Allowed) -> Spoken {
    TYPED.into_iter().map(|(key, versions)| (key as i16, versions)).chain(routed::offered(allowed)).collect()
}

pub async fn answer(shared: &Shared, request: &Request) -> Result<Frame, Refusal> {
    if request.version > *OWN.end() {
        let response = ApiVersionsResponse::default()
            .with_error_code(ResponseError::UnsupportedVersion.code())
            .with_api_keys(vec![entry(request.key, &OWN)]);
        return Ok(encode_response::<ApiVersionsRequest>(&response, 0, request.correlation_id)?.into());
    }
    request.decode::<ApiVersionsRequest>()?;
    let offered = timeout(FIRST_CONTACT_MAX, shared.offer.known()).await;
    let offered = offered.map_err(|_| Refusal::Other("no broker has been reached yet".to_owned()))?;
    request.answer::<ApiVersionsRequest>(&advertised(&shared.spoken, &offered, request.version))
}

fn advertised(spoken: &Spoken, offered: &Offered, version: i16) -> ApiVersionsResponse {
    let ours = Offered { versions: spoken.clone().into_iter().collect(), ..Offered::default() };
    let mut versions = Spoken::from_iter(offered.clone().overlap(ours).versions);
    versions.extend(auth::VERSIONS.into_iter().chain([(ApiKey::ApiVersions as i16, OWN)]));

    let mut response = offered.features.clone();
    response.throttle_time_ms = 0;
    response.api_keys = versions.iter().map(|(key, versions)| entry(*key, versions)).collect();
    let has = |(key, version): &(ApiKey, i16)| versions.get(&(*key as i16)).is_some_and(|it| it.contains(version));
    if !TRANSACTIONS_V2.iter().all(has) {
        response.finalized_features.retain(|feature| &*feature.name != "transaction.version");
    }
    // Java clients that know no version 4 fail on such a feature.
    response.supported_features.retain(|feature| version >= 4 || feature.min_version > 0);
    response
}

fn entry(key: i16, versions: &RangeInclusive<i16>) -> ApiVersion {
    ApiVersion::default().with_api_key(key).with_min_version(*versions.start()).with_max_version(*versions.end())
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::api_versions_response::{FinalizedFeatureKey, SupportedFeatureKey};

    use super::*;

    fn broker(produce_max: i16, epoch: i64) -> Offered {
        let finalized =
            ["transaction.version", "group.version"].map(|it| FinalizedFeatureKey::default().with_name(it.into()));
        let features = ApiVersionsResponse::default()
            .with_finalized_features_epoch(epoch)
            .with_finalized_features(finalized.into())
            .with_supported_features(vec![SupportedFeatureKey::default().with_name("kraft.version".into())]);
        Offered {
            versions: [(0, 0..=produce_max), (1, 0..=99), (26, 0..=5), (28, 0..=5), (52, 0..=1)].into(),
            features,
        }
    }

    fn shown(brokers: impl IntoIterator<Item = Offered>, version: i16) -> ApiVersionsResponse {
        let spoken = spoken(Allowed { mirror: false, own_login: false, aborts: false });
        advertised(&spoken, &brokers.into_iter().reduce(Offered::overlap).unwrap(), version)
    }

    #[test]
    fn mixed_brokers_give_their_overlap_and_the_newest_features() {
        let mut old = broker(12, 3);
        old.versions.remove(&26);
        let response = shown([broker(99, 7), old], 4);
        let keys = Vec::from_iter(response.api_keys.iter().map(|it| (it.api_key, it.min_version, it.max_version)));
        assert_eq!(keys, [(0, 0, 12), (1, 4, 18), (17, 0, 1), (18, 0, 4), (28, 0, 5), (36, 0, 2)]);
        assert_eq!(response.finalized_features_epoch, 7);
    }

    #[test]
    fn a_feature_that_a_client_could_not_use_is_hidden() {
        assert_eq!([12, 11].map(|max| shown([broker(13, 1), broker(max, 1)], 4).finalized_features.len()), [2, 1]);
        assert_eq!([4, 3].map(|version| shown([broker(13, 1)], version).supported_features.len()), [1, 0]);
    }
}
