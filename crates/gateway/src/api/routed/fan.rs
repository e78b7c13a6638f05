//! Lists that each broker has a part of. A list with a part missing is never given as a success.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use hopline_wire::Value;
use kafka_protocol::ResponseError;

use super::message::{Message, error_code};
use super::send;
use super::shape::{self, ITSELF, List};
use crate::client::Client;
use crate::error::Refusal;
use crate::frame::Frame;

pub struct Listing {
    /// The answer's lists, each with the name that tells its entries apart.
    lists: &'static [(&'static str, &'static str)],
    /// Whether those names hold only within one broker, and so get its id in front.
    is_per_broker: bool,
    /// For a broker that does not answer. Where there is one, it is the code on which Java's admin client asks again.
    missing: ResponseError,
}

pub static GROUPS: Listing =
    Listing { lists: &[("Groups", "GroupId")], is_per_broker: false, missing: ResponseError::CoordinatorNotAvailable };
pub static TRANSACTIONS: Listing = Listing {
    lists: &[("TransactionStates", "TransactionalId"), ("UnknownStateFilters", ITSELF)],
    is_per_broker: false,
    missing: ResponseError::CoordinatorLoadInProgress,
};
pub static LOG_DIRS: Listing =
    Listing { lists: &[("Results", "LogDir")], is_per_broker: true, missing: ResponseError::BrokerNotAvailable };

impl Listing {
    pub async fn answer(&self, client: &Client, message: &Message) -> Result<Frame, Refusal> {
        let ask = |broker| send::to_broker(client, message.key, broker, message.frame.clone(), Duration::ZERO);
        // A client that dialled one broker by name asks each of the others itself.
        if let Some(broker) = client.dialled {
            return ask(broker).await.map_or_else(|_| self.incomplete(message), |answer| Ok(message.relay(answer)));
        }
        let Ok(cluster) = client.cluster().await else { return self.incomplete(message) };
        let answers = join_all(cluster.brokers.iter().map(|broker| ask(*broker))).await;
        let mut parts = Vec::new();
        for (broker, answer) in cluster.brokers.into_iter().zip(answers) {
            let Ok(answer) = answer else { return self.incomplete(message) };
            parts.push((broker, message.read(&answer)?));
        }
        self.merge(parts).map_or_else(|| self.incomplete(message), |merged| message.answer(&merged))
    }

    /// The answer of the first broker that has an error stands for all.
    pub fn merge(&self, parts: Vec<(i32, Value)>) -> Option<Value> {
        let (brokers, mut answers): (Vec<i32>, Vec<Value>) = parts.into_iter().unzip();
        let throttle = shape::throttle_ms(&answers);
        let failed = answers.iter().position(|answer| error_code(answer) != 0);
        for (list, name) in self.lists {
            let (mut all, mut seen) = (Vec::new(), HashSet::new());
            for (broker, answer) in brokers.iter().zip(&mut answers) {
                for mut entry in shape::take(answer, list) {
                    let mut own = List::key(&entry, name).text().unwrap_or_default();
                    if self.is_per_broker {
                        own = format!("{broker}:{own}");
                        entry.set(name, own.as_str());
                    }
                    // While a coordinator moves, two brokers may list the same name.
                    if seen.insert(own) {
                        all.push(entry);
                    }
                }
            }
            if failed.is_none() {
                answers.first_mut()?.set(list, Value::List(all));
            }
        }
        let mut merged = answers.into_iter().nth(failed.unwrap_or(0))?;
        merged.set("ThrottleTimeMs", throttle);
        Some(merged)
    }

    fn incomplete(&self, message: &Message) -> Result<Frame, Refusal> {
        let answer = message.failed(&Value::Null, &[], self.missing.code().into());
        if error_code(&answer) == 0 {
            let (name, version) = (message.name(), message.version);
            return Err(Refusal::Other(format!(
                "a broker does not answer, and {name} v{version} has no way to say so"
            )));
        }
        message.answer(&answer)
    }
}
