//! Gateways behind a balancer, which also shows that clients cannot have gone round them.

use testbed::raw::Raw;
use testbed::{Balancer, Gateway, Kafka, View};

use crate::gateway::start;

/// Dropping it fails the test if a client was told of any address but the balancer's.
pub struct Front {
    /// The cluster as clients see it.
    pub kafka: Kafka,
    pub gateways: Vec<Gateway>,
    balancer: Balancer,
}

impl Front {
    pub fn start(brokers: &Kafka, view: View, gateways: usize, arguments: &[&str]) -> Front {
        let balancer = Balancer::start();
        let advertised = match view {
            View::Single => balancer.address().to_owned(),
            View::Mirror => balancer.address().replace("127.0.0.1", "localhost"),
        };
        let arguments = [&["--advertise", &advertised], arguments].concat();
        let gateways = Vec::from_iter((0..gateways).map(|_| start(brokers, view, &arguments)));
        gateways.iter().for_each(|gateway| balancer.add(gateway.address()));
        Front { kafka: brokers.at(balancer.address()), gateways, balancer }
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.balancer.addresses_told(), [self.balancer.address()], "the addresses told to clients");
        }
    }
}

#[test]
fn the_balancer_would_see_the_brokers_addresses() {
    let (brokers, balancer) = (Kafka::shared(), Balancer::start());
    let topic = brokers.spread_topic("seen", 3);
    balancer.add(&brokers.node(1).bootstrap);
    Raw::connect(&brokers.at(balancer.address())).metadata(&topic, false);
    let told = balancer.addresses_told();
    assert!(brokers.bootstrap.split(',').all(|broker| told.iter().any(|address| address == broker)), "{told:?}");
}
