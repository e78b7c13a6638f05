//! Metadata (key 3): asked of any broker under the client's own login, and put into the view.

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use crate::client::Client;
use crate::error::Refusal;
use crate::frame::{Frame, Request};
use crate::view::{NODE, View};

pub async fn answer(client: &Client, request: &Request) -> Result<Frame, Refusal> {
    request.decode::<MetadataRequest>()?;
    // No error code says "try later" to every client, and all of them know what to do when a connection closes.
    let answer = client.any(request.key, request.whole()).await;
    let answer = answer.map_err(|failure| Refusal::Other(format!("no broker answered its Metadata: {failure}")))?;
    let mut response = request.read::<MetadataRequest>(answer)?;
    client.learn(&response);
    show(&client.shared.view, &mut response);
    request.answer::<MetadataRequest>(&response)
}

fn show(view: &View, response: &mut MetadataResponse) {
    if !view.is_mirror() {
        response.brokers = vec![MetadataResponseBroker::default().with_node_id(BrokerId(NODE))];
        response.controller_id.0 = view.node(response.controller_id.0);
        for partition in response.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
            partition.leader_id.0 = view.node(partition.leader_id.0);
            for nodes in [&mut partition.replica_nodes, &mut partition.isr_nodes] {
                nodes.truncate(1);
                nodes.fill(BrokerId(NODE));
            }
            partition.offline_replicas.clear();
        }
    }
    for broker in &mut response.brokers {
        (broker.host, broker.port) = (view.host(broker.node_id.0).into(), view.port());
    }
}
