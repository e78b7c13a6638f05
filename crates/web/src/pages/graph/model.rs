//! Which nodes and edges an [`Overview`] has.

use std::collections::{BTreeMap, BTreeSet};

use hopline_journey::live::{Overview, StepName, StepSummary};

/// The graph leaves out what does not fit in these, healthy steps first.
pub const NODES_MAX: usize = 300;
pub const EDGES_MAX: usize = 900;

/// What the engine calls a service that no header or route names.
pub const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node<'a> {
    Topic(&'a str),
    Service(&'a str),
    /// Nothing says that two unnamed services are the same one.
    Unknown(&'a StepName),
}

impl<'a> Node<'a> {
    pub fn of_step(step: &'a StepName) -> Node<'a> {
        if step.service == UNKNOWN { Node::Unknown(step) } else { Node::Service(&step.service) }
    }

    pub fn name(self) -> &'a str {
        match self {
            Node::Topic(name) | Node::Service(name) => name,
            Node::Unknown(_) => UNKNOWN,
        }
    }

    /// Names it in a URL.
    pub fn id(self) -> String {
        match self {
            Node::Topic(name) => format!("topic:{name}"),
            Node::Service(name) => format!("service:{name}"),
            Node::Unknown(step) => format!("step:{}:{}", step.topic, step.next_topic.as_deref().unwrap_or_default()),
        }
    }
}

#[derive(Debug, Default)]
pub struct Edge<'a> {
    /// From a topic to a service: the steps that the service owes there.
    pub steps: Vec<&'a StepSummary>,
    /// From a service to a topic: what it wrote. None when that cannot be told from another's writes.
    pub records: Option<u64>,
    pub is_dead_letter: bool,
}

#[derive(Debug, Default)]
pub struct Graph<'a> {
    pub nodes: BTreeSet<Node<'a>>,
    pub edges: BTreeMap<(Node<'a>, Node<'a>), Edge<'a>>,
    /// Steps and writers that found no room.
    pub omitted: usize,
}

impl<'a> Graph<'a> {
    pub fn new(overview: &'a Overview) -> Graph<'a> {
        let mut graph = Graph::default();
        let mut steps: Vec<&StepSummary> = overview.steps.iter().collect();
        steps.sort_by_key(|step| !is_stuck(step));
        steps.into_iter().for_each(|step| graph.add_step(step));
        for writes in &overview.writes {
            let topic = Node::Topic(&writes.topic);
            let writer = match writes.service.as_deref() {
                None => continue,
                Some(UNKNOWN) => only_unknown_writer(overview, &writes.topic),
                Some(service) => Some(Node::Service(service)),
            };
            match writer {
                Some(writer) if graph.admit(&[writer, topic]) => {
                    graph.edges.entry((writer, topic)).or_default().records = Some(writes.records);
                }
                Some(_) => {}
                None => drop(graph.admit(&[topic])),
            }
        }
        graph
    }

    fn add_step(&mut self, step: &'a StepSummary) {
        let (topic, service) = (Node::Topic(&step.step.topic), Node::of_step(&step.step));
        let nodes: Vec<Node> = outputs(step).map(|output| Node::Topic(output)).chain([topic, service]).collect();
        if !self.admit(&nodes) {
            return;
        }
        self.edges.entry((topic, service)).or_default().steps.push(step);
        for output in outputs(step) {
            let edge = self.edges.entry((service, Node::Topic(output))).or_default();
            edge.is_dead_letter |= step.dead_letter_topics.contains(output);
            edge.records = matches!(service, Node::Service(_)).then_some(0);
        }
    }

    /// Adds all of `nodes` if there is room for them and the edges between them, or none.
    fn admit(&mut self, nodes: &[Node<'a>]) -> bool {
        let new = nodes.iter().filter(|node| !self.nodes.contains(node)).count();
        let fits = self.nodes.len() + new <= NODES_MAX && self.edges.len() + nodes.len() - 1 <= EDGES_MAX;
        if fits {
            self.nodes.extend(nodes);
        } else {
            self.omitted += 1;
        }
        fits
    }

    /// The steps that a service owes, or that are owed on a topic.
    pub fn steps_at(&self, node: Node<'_>) -> Vec<&'a StepSummary> {
        let edges = self.edges.iter().filter(|((from, to), _)| *from == node || *to == node);
        edges.flat_map(|(_, edge)| &edge.steps).copied().collect()
    }
}

pub fn is_stuck(step: &StepSummary) -> bool {
    step.backlog_offsets > 0 || step.stuck.values().any(|traces| *traces > 0)
}

fn outputs(step: &StepSummary) -> impl Iterator<Item = &String> {
    step.next_topics.iter().chain(&step.dead_letter_topics)
}

fn only_unknown_writer<'a>(overview: &'a Overview, topic: &str) -> Option<Node<'a>> {
    let writes_it = |step: &&StepSummary| step.step.service == UNKNOWN && outputs(step).any(|output| output == topic);
    let mut writers = overview.steps.iter().filter(writes_it);
    writers.next().filter(|_| writers.next().is_none()).map(|step| Node::Unknown(&step.step))
}
