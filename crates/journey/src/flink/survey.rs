//! What a job must be told of the cluster, since Flink sees only records.

use std::collections::BTreeSet;

use hopline_cluster::{Brokers, Cursor, Fault, Source, Tailed};
use hopline_isotope::format::{Reading, TraceHeaders};
use hopline_runtime::clock_ms;

use super::Timing;
use crate::error::Error;
use crate::judge::{Partition, first_questions};
use crate::options::Options;
use crate::topics::Selection;

/// How many of each partition's newest markers are read.
const MARKERS_READ: i64 = 50_000;
/// A backstop for a topic that is written faster than it is read.
const FETCHES_MAX: usize = 200;

#[derive(Default)]
pub struct Survey {
    pub(super) selection: Selection,
    /// The services that write library markers.
    pub marking: BTreeSet<String>,
    /// Topics that may have lost records from the time that the job begins at until `taken_ms`.
    pub(super) lossy: BTreeSet<String>,
    pub(super) taken_ms: i64,
    /// What the user should know, in sentences.
    pub notes: Vec<String>,
}

impl Survey {
    /// A topic that is misspelt or may not be read is an error, since every record before it would look lost.
    pub async fn take(source: &Source, options: &Options, timing: Timing) -> Result<Survey, Error> {
        let sight = source.sight(&first_questions(options)).await?;
        let selection = Selection::new(options, &source.topics().await?, &sight)?;
        if let Some(topic) = selection.missing.first() {
            return Err(Error::HiddenTopic(topic.clone()));
        }
        let mut survey =
            Survey { notes: selection.notes.clone(), selection, taken_ms: clock_ms(), ..Survey::default() };
        survey.find_losses(source, options, timing).await?;
        if let Source::Brokers(brokers) = source
            && survey.selection.read.contains(&options.marker_topic)
            && let Err(fault) = survey.read_markers(brokers, &options.marker_topic).await
        {
            survey.notes.push(format!("cannot read {}: {fault}", options.marker_topic));
        }
        Ok(survey)
    }

    /// The services of which Flink cannot tell what they have read.
    pub fn unmarked<'o>(&self, options: &'o Options) -> BTreeSet<&'o str> {
        let services = options.legs().map(|leg| leg.service.as_str());
        services.filter(|service| !self.marking.contains(*service)).collect()
    }

    pub(super) fn has_changelog(&self, service: &str, options: &Options) -> bool {
        self.selection.changelog_of(options.groups.get(service).map_or(service, String::as_str)).is_some()
    }

    /// Retention and compaction. A topic whose settings may not be read is taken not to be compacted.
    async fn find_losses(&mut self, source: &Source, options: &Options, timing: Timing) -> Result<(), Error> {
        let outputs = BTreeSet::from_iter(options.legs().flat_map(|leg| &leg.next));
        let plan = source
            .plan_unsized(&Vec::from_iter(outputs.iter().copied().cloned()), timing.reads_from_ms(options))
            .await?;
        let cut = plan.spans.iter().filter(|span| Partition::new(span).lost_until.is_some());
        self.lossy.extend(cut.map(|span| span.topic.to_string()));
        let Source::Brokers(brokers) = source else { return Ok(()) };
        for topic in outputs {
            if brokers.topic_rules(topic).await.is_ok_and(|rules| rules.needs_keys) {
                self.lossy.insert(topic.clone());
            }
        }
        Ok(())
    }

    async fn read_markers(&mut self, brokers: &Brokers, topic: &str) -> Result<(), Fault> {
        let (mut cursors, mut ends) = (Vec::new(), Vec::new());
        for partition in brokers.partitions_of(topic).await? {
            let extent = brokers.extent(topic, partition).await?;
            cursors.push(Cursor::new(topic, partition, extent.log_start.max(extent.stable - MARKERS_READ)));
            ends.push(extent.stable);
        }
        for _ in 0..FETCHES_MAX {
            for (cursor, end) in cursors.iter_mut().zip(&ends) {
                cursor.is_wanted = !cursor.is_at_end && cursor.next < *end;
            }
            if cursors.iter().all(|cursor| !cursor.is_wanted) {
                break;
            }
            let note = |_, tailed: Tailed<'_>| {
                if let Tailed::Record(record) = tailed
                    && let (Reading::Marker(marker), _) = record.headers().collect::<TraceHeaders>().read()
                    && !marker.fetched_only
                {
                    self.marking.insert(marker.consumer.into_owned());
                }
            };
            brokers.tail(&mut cursors, note).await?;
        }
        Ok(())
    }
}
