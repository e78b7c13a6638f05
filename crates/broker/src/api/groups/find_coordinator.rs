//! FindCoordinator (key 10): this broker, for every group and transactional id.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::api::{Call, Handle};
use crate::node::NODE_ID;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const MANY_KEYS_SINCE: i16 = 4;

impl Handle for FindCoordinatorRequest {
    const SERVED: RangeInclusive<i16> = 0..=4;

    async fn handle(self, call: &Call) -> FindCoordinatorResponse {
        let found = Coordinator::default().with_error_message(None);
        let found = match self.key_type {
            GROUP | TRANSACTION => found
                .with_node_id(NODE_ID.into())
                .with_host(call.node.host.clone().into())
                .with_port(call.node.port.into()),
            _ => found.with_error_code(ResponseError::InvalidRequest.code()).with_node_id((-1).into()).with_port(-1),
        };
        let response = FindCoordinatorResponse::default();
        if call.version >= MANY_KEYS_SINCE {
            let coordinators = self.coordinator_keys.into_iter().map(|key| found.clone().with_key(key));
            return response.with_coordinators(coordinators.collect());
        }
        response
            .with_error_code(found.error_code)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port)
    }
}
