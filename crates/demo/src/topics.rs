//! Makes the demo's topics, and deletes them and its groups.

use std::time::Duration;

use rdkafka::admin::{AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::clients::{Admin, PATIENCE};
use crate::names::{CONSUMERS, Names, TOPICS};

const PARTITIONS: i32 = 2;
const CLUSTER_DEFAULT: TopicReplication<'static> = TopicReplication::Fixed(-1);
const RETRY_EVERY: Duration = Duration::from_millis(50);
/// Someone is waiting for the program to end.
const DELETE_TIME_MAX: Duration = Duration::from_secs(10);

pub struct Topics {
    admin: Admin,
    names: Names,
    /// Those that were asked for and not refused: with no answer, they may exist.
    made: Vec<String>,
    /// One that the outbox's relay makes.
    adopted: Option<String>,
}

impl Topics {
    pub fn new(admin: Admin, names: Names) -> Topics {
        Topics { admin, names, made: Vec::new(), adopted: None }
    }

    pub fn adopt(&mut self, topic: String) {
        self.adopted = Some(topic);
    }

    pub async fn create(&mut self) -> Result<(), Error> {
        let names = TOPICS.map(|topic| self.names.of(topic));
        self.made = names.to_vec();
        let topics = names.each_ref().map(|name| NewTopic::new(name, PARTITIONS, CLUSTER_DEFAULT));
        let answers = self.admin.create_topics(&topics, &within(PATIENCE)).await;
        let answers = answers.map_err(|error| Error::Create { topic: names[0].clone(), cause: error.to_string() })?;
        let mut result = Ok(());
        for (topic, code) in answers.into_iter().filter_map(Result::err) {
            self.made.retain(|made| *made != topic || code == Code::RequestTimedOut);
            result = Err(Error::Create { topic, cause: code.to_string() });
        }
        result
    }

    pub async fn wait_for_leaders(&self) -> Result<(), Error> {
        let until = Instant::now() + PATIENCE;
        for topic in &self.made {
            while !block_in_place(|| self.is_led(topic)) {
                if Instant::now() > until {
                    return Err(Error::Create { topic: topic.clone(), cause: "it has no leader".to_owned() });
                }
                sleep(RETRY_EVERY).await;
            }
        }
        Ok(())
    }

    fn is_led(&self, topic: &str) -> bool {
        let Ok(metadata) = self.admin.inner().fetch_metadata(Some(topic), Duration::from_secs(2)) else { return false };
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        partitions.filter(|partition| partition.leader() >= 0).count() == PARTITIONS as usize
    }

    /// Tries the topics even if the groups fail.
    pub async fn delete(self) -> Result<(), Error> {
        // Services start only once every topic is made, so otherwise a group of such a name is not ours.
        let groups = if self.made.len() == TOPICS.len() { CONSUMERS.as_slice() } else { &[] };
        let groups = groups.iter().map(|service| self.names.of(service)).collect();
        let (groups, topics) = tokio::join!(
            delete(groups, async |names, options| self.admin.delete_groups(names, options).await),
            delete(self.made.iter().chain(&self.adopted).cloned().collect(), async |names, options| self
                .admin
                .delete_topics(names, options)
                .await),
        );
        let failures = [("groups", groups), ("topics", topics)];
        let failures = failures.into_iter().filter_map(|(kind, result)| Some((kind, result.err()?)));
        let (names, mut causes): (Vec<_>, Vec<_>) =
            failures.map(|(kind, (left, cause))| (format!("{kind} {}", left.join(", ")), cause)).unzip();
        causes.pop().map_or(Ok(()), |cause| Err(Error::LeftBehind { names: names.join(" and "), cause }))
    }
}

/// Asks until none is left, since a group cannot go before its last member has. Fails with those left, and why.
async fn delete(
    mut left: Vec<String>,
    ask: impl AsyncFn(&[&str], &AdminOptions) -> KafkaResult<Vec<Result<String, (String, Code)>>>,
) -> Result<(), (Vec<String>, String)> {
    let until = Instant::now() + DELETE_TIME_MAX;
    while !left.is_empty() {
        let names: Vec<&str> = left.iter().map(String::as_str).collect();
        let answers = ask(&names, &within(DELETE_TIME_MAX)).await.map_err(|error| (left.clone(), error.to_string()))?;
        let is_gone = |code| matches!(code, Code::GroupIdNotFound | Code::UnknownTopicOrPartition);
        let codes: Vec<Code>;
        (left, codes) = answers.into_iter().filter_map(Result::err).filter(|(_, code)| !is_gone(*code)).unzip();
        match codes.first() {
            Some(code) if Instant::now() > until => return Err((left, code.to_string())),
            Some(_) => sleep(RETRY_EVERY * 4).await,
            None => {}
        }
    }
    Ok(())
}

fn within(time: Duration) -> AdminOptions {
    AdminOptions::new().request_timeout(Some(time)).operation_timeout(Some(time))
}
