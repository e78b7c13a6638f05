//! Asks by name what the principal may do, with requests that write and create nothing.
//!
//! A broker refuses a name before it looks it up, so a refusal does not show that the thing exists.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use futures_util::future::join_all;
use hopline_segment::internal::{self, OFFSETS_TOPIC};
use kafka_protocol::ResponseError::{self, TransactionalIdAuthorizationFailed};
use kafka_protocol::ResponseError::{GroupAuthorizationFailed, GroupIdNotFound, TopicAuthorizationFailed};
use kafka_protocol::messages::{
    DescribeClusterRequest, DescribeGroupsRequest, DescribeTransactionsRequest, GroupId, MetadataRequest,
    TransactionalId,
};

use super::connection::Call;
use super::fault::Retry;
use super::groups::GROUPS_PER_REQUEST;
use super::metadata::{self, topic_name};
use super::{Brokers, Fault};
use crate::Error;
use crate::access::{Access, GroupSight, Name, Operation, Questions, Resource, Right, Sight, TopicSight};

const TOPIC_OPERATIONS_SINCE: i16 = 8;
const GROUP_OPERATIONS_SINCE: i16 = 3;

impl Call for DescribeClusterRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=1;
}

impl Call for DescribeTransactionsRequest {
    const SPOKEN: RangeInclusive<i16> = 0..=0;
}

type Answers = BTreeMap<String, Answer>;

/// What the brokers say of one name. Of several brokers' answers, the greatest holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    /// It may be described, and no broker says more.
    Bare,
    Described {
        exists: bool,
        operations: i32,
    },
    Refused,
}

impl Answer {
    fn access(self, operation: Operation) -> Access {
        let bit = |operation: Operation| 1 << operation as i32;
        match self {
            Answer::Refused if operation.implies_describe() => Access::Denied,
            Answer::Refused => Access::Unknown("the brokers tell it only to one who may describe it".to_owned()),
            _ if operation == Operation::Describe => Access::Allowed,
            // A list that lacks what was just done was not filled in.
            Answer::Described { operations, .. } if operations & bit(Operation::Describe) != 0 => {
                if operations & bit(operation) != 0 { Access::Allowed } else { Access::Denied }
            }
            _ => Access::Unknown("the brokers do not tell it until it is used".to_owned()),
        }
    }
}

impl Brokers {
    /// One answer for each right. A prefix is tried with one name, so a Deny on another may go unseen.
    pub async fn check(&self, rights: &[Right]) -> Vec<Access> {
        let names = |resource: Resource| -> Vec<String> {
            rights.iter().filter(|right| right.resource == resource).map(|right| right.name.sample()).collect()
        };
        let topics = self.ask_topics(&names(Resource::Topic)).await;
        let groups = self.ask_groups(&names(Resource::Group)).await;
        let ids = self.ask_transactional_ids(&names(Resource::TransactionalId)).await;
        let cluster = self.ask_cluster(&names(Resource::Cluster)).await;
        let access = rights.iter().map(|right| {
            let answers = match right.resource {
                Resource::Topic => &topics,
                Resource::Group => &groups,
                Resource::TransactionalId => &ids,
                Resource::Cluster => &cluster,
            };
            match answers.as_ref().map(|answers| answers.get(&right.name.sample())) {
                Ok(Some(answer)) => answer.access(right.operation),
                Ok(None) => Access::Unknown("it is hidden, or does not exist yet".to_owned()),
                Err(fault) => Access::Unknown(fault.to_string()),
            }
        });
        access.collect()
    }

    pub(crate) async fn sight(&self, questions: &Questions) -> Result<Sight, Error> {
        let mut retry = Retry::default();
        loop {
            match self.sight_once(questions).await {
                Err(fault) if retry.pause([&fault]).await => {}
                result => return result.map_err(Error::Metadata),
            }
        }
    }

    async fn sight_once(&self, questions: &Questions) -> Result<Sight, Fault> {
        let (topics, groups) = (Vec::from_iter(questions.topics.clone()), Vec::from_iter(questions.groups.clone()));
        let mut sight = Sight::default();
        let answers = self.ask_groups(&groups).await?;
        let unclaimed = answers.values().any(|answer| *answer == Answer::Bare) && self.may_hide_coordinators().await?;
        for name in groups {
            let seen = match answers.get(&name) {
                Some(Answer::Refused) => GroupSight::Hidden,
                Some(Answer::Described { exists: true, .. }) => GroupSight::Present,
                Some(Answer::Bare) if unclaimed => GroupSight::NoCoordinator,
                _ => GroupSight::Absent,
            };
            sight.groups.insert(name, seen);
        }
        let answers = self.ask_topics(&topics).await?;
        for name in topics {
            let seen = match answers.get(&name) {
                Some(Answer::Refused) => TopicSight::Hidden,
                Some(answer @ Answer::Described { exists: true, .. })
                    if answer.access(Operation::Read) == Access::Denied =>
                {
                    TopicSight::Closed
                }
                _ => TopicSight::Clear,
            };
            sight.topics.insert(name, seen);
        }
        Ok(sight)
    }

    /// Whoever sees the offsets topic learns of an absent coordinator with the list of groups.
    async fn may_hide_coordinators(&self) -> Result<bool, Fault> {
        if self.coordinators().is_some() {
            return Ok(false);
        }
        let like_it = [Name::prefixed(OFFSETS_TOPIC).sample()];
        let answers = self.ask_topics(&like_it).await?;
        Ok(answers.values().any(|answer| *answer == Answer::Refused))
    }

    async fn ask_topics(&self, names: &[String]) -> Result<Answers, Fault> {
        let is_safe = |name: &&String| {
            !internal::TOPICS.contains(&name.as_str()) || self.view().leaders(&topic_name(name)).is_ok()
        };
        let names: Vec<_> = names.iter().filter(is_safe).map(|name| topic_name(name)).collect();
        if names.is_empty() {
            return Ok(Answers::new());
        }
        let request = |version| {
            metadata::request(Some(&names)).with_include_topic_authorized_operations(version >= TOPIC_OPERATIONS_SINCE)
        };
        let response = self.ask_any::<MetadataRequest>(request).await?;
        let answers = response.topics.iter().filter_map(|topic| {
            let answer = match ResponseError::try_from_code(topic.error_code) {
                Some(TopicAuthorizationFailed) => Answer::Refused,
                error => Answer::Described { exists: error.is_none(), operations: topic.topic_authorized_operations },
            };
            Some((topic.name.as_ref()?.to_string(), answer))
        });
        Ok(answers.collect())
    }

    /// Asks every broker, since FindCoordinator would create the offsets topic.
    async fn ask_groups(&self, names: &[String]) -> Result<Answers, Fault> {
        let mut answers = Answers::new();
        // Names come from records too, and a broker hangs up on one that no group can have.
        let names: Vec<&String> = names.iter().filter(|name| i16::try_from(name.len()).is_ok()).collect();
        for names in names.chunks(GROUPS_PER_REQUEST) {
            let request = |version| {
                DescribeGroupsRequest::default()
                    .with_groups(names.iter().map(|name| GroupId(name.to_string().into())).collect())
                    .with_include_authorized_operations(version >= GROUP_OPERATIONS_SINCE)
            };
            let nodes = self.view().nodes();
            let responses = join_all(nodes.into_iter().map(|node| self.ask_node(node, &request))).await;
            if responses.iter().all(Result::is_err) {
                return Err(responses.into_iter().find_map(Result::err).unwrap_or(Fault::Unanswered));
            }
            for group in responses.iter().flatten().flat_map(|response| &response.groups) {
                let answer = match ResponseError::try_from_code(group.error_code) {
                    Some(GroupAuthorizationFailed) => Answer::Refused,
                    None | Some(GroupIdNotFound) => Answer::Described {
                        exists: group.error_code == 0 && group.group_state.as_str() != "Dead",
                        operations: group.authorized_operations,
                    },
                    Some(_) => Answer::Bare,
                };
                let best = answers.entry(group.group_id.to_string()).or_insert(answer);
                *best = answer.max(*best);
            }
        }
        Ok(answers)
    }

    async fn ask_transactional_ids(&self, names: &[String]) -> Result<Answers, Fault> {
        if names.is_empty() {
            return Ok(Answers::new());
        }
        let ids = || names.iter().map(|name| TransactionalId(name.clone().into())).collect();
        let response = self.ask_any(|_| DescribeTransactionsRequest::default().with_transactional_ids(ids())).await?;
        let answers = response.transaction_states.iter().map(|state| {
            let is_refused = state.error_code == TransactionalIdAuthorizationFailed.code();
            (state.transactional_id.to_string(), if is_refused { Answer::Refused } else { Answer::Bare })
        });
        Ok(answers.collect())
    }

    async fn ask_cluster(&self, names: &[String]) -> Result<Answers, Fault> {
        let Some(name) = names.first() else { return Ok(Answers::new()) };
        let request = |_| DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
        let response = self.ask_any(request).await?;
        Fault::check(response.error_code)?;
        let answer = match response.cluster_authorized_operations {
            0 => Answer::Refused,
            i32::MIN => return Err(Fault::Unanswered),
            operations => Answer::Described { exists: true, operations },
        };
        Ok([(name.clone(), answer)].into())
    }

    async fn ask_any<R: Call>(&self, request: impl Fn(i16) -> R) -> Result<R::Response, Fault> {
        let mut last = Fault::Unanswered;
        for node in self.informant_first() {
            match self.ask_node(node, &request).await {
                Ok(response) => return Ok(response),
                Err(fault) => last = fault,
            }
        }
        Err(last)
    }

    /// `request` is given the version that will be sent.
    async fn ask_node<R: Call>(&self, node: i32, request: &impl Fn(i16) -> R) -> Result<R::Response, Fault> {
        let connection = self.connection(node).await?;
        connection.call(&request(connection.version::<R>()?)).await
    }
}
