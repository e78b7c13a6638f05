//! The least rights with which `report`, `trace`, `routes` and `serve` see all that they would with every right.

use hopline_cluster::access::Operation::{Describe, Read};
use hopline_cluster::access::{Name, Need, Right};

use crate::options::Options;
use crate::route::Leg;
use crate::topics::scope;

const NARROW: &str = "naming each service's group under [groups] narrows this";

/// One list serves all four commands.
pub fn rights(options: &Options) -> Vec<Need> {
    let read = |name: Name| Right::topic(Read, name);
    let mut needs = vec![Need::required(read(Name::literal(&options.marker_topic)), "consume markers")];
    needs.extend(options.legs().flat_map(|leg| of_service(leg, options)));
    // A retry or dead-letter topic that is seen is read.
    let sees_all = needs.iter().any(|need| need.right == Right::topic(Describe, Name::Any));
    for route in &options.routes {
        let topics = route.named_topics();
        needs.extend(topics.map(|topic| Need::required(read(Name::literal(topic)), "a topic of the routes")));
        let stages = [&route.first].into_iter().chain(route.legs.iter().map(|leg| &leg.next));
        // With --topics, that alone says which other topics are read.
        for (index, topics) in stages.enumerate().filter(|_| options.topics.is_none()) {
            let optional = !sees_all && !route.legs.get(index).is_some_and(may_drop);
            needs.extend(topics.iter().map(|topic| Need {
                right: read(Name::prefixed(topic)),
                why: format!("{topic}, and its retry and dead-letter topics"),
                optional,
            }));
        }
    }
    let why =
        if options.topics.is_some() { "what --topics matches" } else { "all are read with no --route or --topics" };
    needs.extend(scope(options).into_iter().map(|name| Need::required(read(name), why)));
    if options.routes.is_empty() {
        needs.extend(of_any_service(true));
    }
    let correlated = options.correlate_by_topic.keys().map(|topic| Right::topic(Describe, Name::literal(topic)));
    needs.extend(correlated.map(|right| Need::required(right, "a topic that the config names")));
    needs.extend([
        Need::optional(Right::group(Describe, Name::Any), "lists the other groups that read a topic"),
        Need::optional(Right::transactional_id(Describe, Name::Any), "names open transactions"),
        Need::optional(Right::cluster(Describe), "estimates the size of a read"),
    ]);
    Need::least(needs)
}

fn may_drop(leg: &Leg) -> bool {
    !leg.filter && !leg.next.is_empty()
}

fn of_service(leg: &Leg, options: &Options) -> Vec<Need> {
    let service = &leg.service;
    let Some(group) = options.groups.get(service) else { return of_any_service(may_drop(leg)) };
    let offsets = Need::required(Right::group(Describe, Name::literal(group)), format!("how far {service} has read"));
    let changelogs = changelogs_of(group).filter(|_| may_drop(leg));
    let why = format!("whether {service} has a changelog, which makes it a filter");
    [offsets].into_iter().chain(changelogs.map(|right| Need::required(right, why))).collect()
}

/// Markers may name any group.
fn of_any_service(may_drop: bool) -> Vec<Need> {
    let offsets = Need::required(Right::group(Describe, Name::Any), format!("how far services have read; {NARROW}"));
    let why = format!("whether a service has a changelog, which makes it a filter; {NARROW}");
    [offsets].into_iter().chain(may_drop.then(|| Need::required(Right::topic(Describe, Name::Any), why))).collect()
}

/// None when no topic can be named after `group`.
pub(crate) fn changelogs_of(group: &str) -> Option<Right> {
    hopline_wire::fits_topic_name(group).then(|| Right::topic(Describe, Name::Prefixed(format!("{group}-"))))
}
