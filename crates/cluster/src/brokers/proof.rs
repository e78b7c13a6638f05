//! Proof that a list of transactions leaves none out, with DescribeAcls (key 29) and DescribeConfigs (key 32).
//!
//! An id is left out if the principal may not describe it, or if no broker has loaded its part of the state.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use futures_util::future::join_all;
use hopline_segment::internal::TRANSACTIONS_TOPIC;
use kafka_protocol::ResponseError::{
    ClusterAuthorizationFailed, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator, SecurityDisabled,
    TransactionalIdAuthorizationFailed,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{DescribeAclsRequest, DescribeConfigsRequest};

use super::connection::Call;
use super::metadata::{Leaders, topic_name};
use super::standing::Owners;
use super::{Brokers, Fault};
use crate::access::Name;
use crate::transactions::home_of;

// Kafka's numbers for the parts of an ACL, and for a broker's configuration.
const ANY: i8 = 1;
const TRANSACTIONAL_ID: i8 = 5;
const PREFIXED: i8 = 4;
const ALLOW: i8 = 3;
const BROKER: i8 = 4;

/// These decide by their ACLs alone. Another may have rules that it does not list.
const KAFKAS_AUTHORIZERS: [&str; 2] =
    ["org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"];
const GRANT_ALL: &str = "grant Describe on every transactional id";
const TRIES_PER_PARTITION: usize = 1000;

impl Call for DescribeAclsRequest {
    const SPOKEN: RangeInclusive<i16> = 1..=3;
}

impl Call for DescribeConfigsRequest {
    const SPOKEN: RangeInclusive<i16> = 1..=4;
}

/// What must be the same before and after a list, for it to be whole.
#[derive(PartialEq)]
struct Conditions {
    /// The names that each broker's ACLs mention; `None` if it has no authorizer.
    rules: Vec<Option<BTreeSet<Name>>>,
    coordinators: Leaders,
}

impl Brokers {
    pub(super) async fn proven_owners(&self, producer_ids: &BTreeSet<i64>) -> Owners {
        let before = self.conditions().await;
        let mut owners = self.owners(producer_ids).await;
        let doubt = match before {
            Err(doubt) => Some(doubt),
            Ok(before) => match self.conditions().await {
                Ok(after) => (after != before).then(|| "a coordinator or an ACL has just changed; run again".into()),
                Err(doubt) => Some(doubt),
            },
        };
        owners.doubt = doubt.or(owners.doubt);
        owners
    }

    async fn conditions(&self) -> Result<Conditions, String> {
        // Old brokers create an internal topic that is asked about by name.
        let metadata = self.refresh(None).await.map_err(|fault| format!("the brokers cannot be listed: {fault}"))?;
        let nodes = self.view().nodes();
        let rules = join_all(nodes.into_iter().map(|node| self.sees_every_id(node))).await;
        let rules: Vec<_> = rules.into_iter().collect::<Result<_, _>>()?;

        let topic = topic_name(TRANSACTIONS_TOPIC);
        let coordinators = if metadata.topics.iter().any(|listed| listed.name.as_ref() == Some(&topic)) {
            self.view()
                .leaders(&topic)
                .cloned()
                .map_err(|fault| format!("{TRANSACTIONS_TOPIC} cannot be seen: {fault}"))?
        } else if rules.iter().all(Option::is_none) {
            Leaders::new()
        } else {
            return Err(format!("a coordinator could be down unnoticed; grant Describe on topic {TRANSACTIONS_TOPIC}"));
        };
        self.are_loaded(&coordinators).await?;
        Ok(Conditions { rules, coordinators })
    }

    /// Tries a name of each kind that the ACLs tell apart. So it need not know what the broker calls the principal.
    async fn sees_every_id(&self, node: i32) -> Result<Option<BTreeSet<Name>>, String> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(TRANSACTIONAL_ID)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let response = self.call(node, &request).await;
        let acls = match response.and_then(|response| Fault::check(response.error_code).map(|()| response.resources)) {
            Ok(acls) => acls,
            Err(Fault::Kafka(SecurityDisabled)) => return Ok(None),
            Err(Fault::Kafka(ClusterAuthorizationFailed)) => {
                return Err(format!("ACLs may hide its transactional id; {GRANT_ALL}, and on the cluster"));
            }
            Err(fault) => return Err(format!("broker {node} lists no ACLs: {fault}")),
        };
        let (mut names, mut is_granted) = (BTreeSet::new(), false);
        for resource in &acls {
            let name = match (resource.pattern_type, resource.resource_name.as_str()) {
                (PREFIXED, prefix) => Name::prefixed(prefix),
                (_, "*") => Name::Any,
                (_, name) => Name::literal(name),
            };
            is_granted |= name == Name::Any && resource.acls.iter().any(|acl| acl.permission_type == ALLOW);
            names.insert(name);
        }
        for (id, answer) in self.describe_at(node, &witnesses(&names)).await {
            match answer {
                // These come only after the name was allowed.
                Ok(_) | Err(Fault::Kafka(NotCoordinator | CoordinatorLoadInProgress | CoordinatorNotAvailable)) => {}
                Err(Fault::Kafka(TransactionalIdAuthorizationFailed)) => {
                    return Err(format!("ACLs hide transactional ids such as {id:?}; {GRANT_ALL}, with no Deny"));
                }
                Err(fault) => return Err(format!("broker {node} describes no transactions: {fault}")),
            }
        }
        if !is_granted && !self.has_kafkas_authorizer(node).await {
            return Err(format!("the authorizer may hide ids by rules that it does not list; {GRANT_ALL}"));
        }
        Ok(Some(names))
    }

    async fn has_kafkas_authorizer(&self, node: i32) -> bool {
        let setting = DescribeConfigsResource::default()
            .with_resource_type(BROKER)
            .with_resource_name(node.to_string().into())
            .with_configuration_keys(Some(vec!["authorizer.class.name".into()]));
        let response = self.call(node, &DescribeConfigsRequest::default().with_resources(vec![setting])).await;
        let mut settings = response.iter().flat_map(|response| &response.results).flat_map(|result| &result.configs);
        settings.any(|setting| setting.value.as_ref().is_some_and(|class| KAFKAS_AUTHORIZERS.contains(&class.as_str())))
    }

    /// A new leader that has not begun to load lists nothing, without an error. But it will not describe an id.
    async fn are_loaded(&self, coordinators: &Leaders) -> Result<(), String> {
        let mut probes = BTreeMap::new();
        let ids = (0..coordinators.len() * TRIES_PER_PARTITION).map(|n| format!("hopline-probe-{n}"));
        for id in ids {
            probes.entry(home_of(&id, coordinators.len())).or_insert(id);
            if probes.len() == coordinators.len() {
                break;
            }
        }
        let mut by_node = BTreeMap::<i32, Vec<String>>::new();
        for (&index, leader) in coordinators {
            let Some((leader, id)) = leader.zip(probes.remove(&Some(index))) else {
                return Err(format!(
                    "partition {index} of {TRANSACTIONS_TOPIC} has no coordinator; bring its brokers back"
                ));
            };
            by_node.entry(leader.node).or_default().push(id);
        }
        let answers = join_all(by_node.iter().map(|(&node, ids)| self.describe_at(node, ids))).await;
        for (node, answers) in by_node.keys().zip(answers) {
            if let Some(fault) = answers.into_values().find_map(Result::err) {
                return Err(format!("the coordinator on broker {node} is not ready: {fault}"));
            }
        }
        Ok(())
    }
}

/// For any id at all, one of these matches exactly the same `names`.
fn witnesses(names: &BTreeSet<Name>) -> Vec<String> {
    let mut texts = BTreeSet::new();
    let (mut witnesses, mut prefixes) = (Vec::new(), vec![""]);
    for name in names {
        match name {
            Name::Literal(text) => witnesses.push(text.clone()),
            Name::Prefixed(text) => prefixes.push(text),
            Name::Any => continue,
        }
        if let Name::Literal(text) | Name::Prefixed(text) = name {
            texts.insert(text.clone());
        }
    }
    for prefix in prefixes {
        let is_free = |id: &String| texts.range(id.clone()..).next().is_none_or(|text| !text.starts_with(id));
        witnesses.extend(('0'..=char::MAX).map(|next| format!("{prefix}{next}")).find(is_free));
    }
    witnesses
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn matching<'n>(names: &'n BTreeSet<Name>, id: &str) -> Vec<&'n Name> {
        let matches = |name: &&Name| match name {
            Name::Literal(text) => text == id,
            Name::Prefixed(prefix) => id.starts_with(prefix),
            Name::Any => true,
        };
        names.iter().filter(matches).collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_id_has_a_witness_that_the_same_acls_match(
            literals in prop::collection::vec("[01a]{1,3}", 0..6),
            prefixes in prop::collection::vec("[01a]{1,3}", 0..6),
            id in "[01ab]{1,4}",
        ) {
            let names = literals.into_iter().map(Name::Literal).chain(prefixes.into_iter().map(Name::Prefixed));
            let names: BTreeSet<_> = names.chain([Name::Any]).collect();
            prop_assert!(witnesses(&names).iter().any(|witness| matching(&names, witness) == matching(&names, &id)));
        }
    }
}
