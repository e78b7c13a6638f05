//! FindCoordinator (key 10): asked of any broker, which also checks the client's rights, and put into the view.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator as Entry;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use crate::client::Client;
use crate::error::Refusal;
use crate::frame::{Frame, Request};
use crate::routes::Coordinator;

const FIRST_BATCHED: i16 = 4;

pub async fn answer(client: &Client, request: &Request) -> Result<Frame, Refusal> {
    let (_, asked) = request.decode::<FindCoordinatorRequest>()?;
    let kind = match asked.key_type {
        0 => Coordinator::Group,
        1 => Coordinator::Transaction,
        // The coordinators of share state serve only brokers.
        _ => return failed(request, asked, ResponseError::InvalidRequest),
    };
    let Ok(answer) = client.any(request.key, request.whole()).await else {
        return failed(request, asked, ResponseError::CoordinatorNotAvailable);
    };
    let mut response = request.read::<FindCoordinatorRequest>(answer)?;
    let key = Some(&asked.key).filter(|_| request.version < FIRST_BATCHED);
    client.learn_coordinators(kind, key, &response);

    let view = &client.shared.view;
    let shown = |error_code: i16, real: BrokerId| match view.node(real.0) {
        node if error_code == 0 => (BrokerId(node), StrBytes::from(view.host(node)), view.port()),
        _ => (BrokerId(-1), StrBytes::default(), -1),
    };
    if key.is_some() {
        (response.node_id, response.host, response.port) = shown(response.error_code, response.node_id);
    }
    for entry in &mut response.coordinators {
        (entry.node_id, entry.host, entry.port) = shown(entry.error_code, entry.node_id);
    }
    request.answer::<FindCoordinatorRequest>(&response)
}

fn failed(request: &Request, asked: FindCoordinatorRequest, error: ResponseError) -> Result<Frame, Refusal> {
    let (response, code, nobody) = (FindCoordinatorResponse::default(), error.code(), BrokerId(-1));
    let entry = |key| Entry::default().with_key(key).with_error_code(code).with_node_id(nobody).with_port(-1);
    request.answer::<FindCoordinatorRequest>(&match request.version {
        FIRST_BATCHED.. => response.with_coordinators(asked.coordinator_keys.into_iter().map(entry).collect()),
        _ => response.with_error_code(code).with_node_id(nobody).with_port(-1),
    })
}
