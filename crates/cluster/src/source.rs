use std::path::Path;

use crate::access::{Questions, Sight};
use crate::scan::Workers;
use crate::{Brokers, Error, Files, Groups, Plan, Scan, ScanOptions, Settings, Topic, Visitor};

/// Where records come from.
pub enum Source {
    Brokers(Brokers),
    Files(Files),
}

impl Source {
    /// Reaches the cluster, or says within ten seconds why it cannot.
    pub async fn connect(settings: &Settings) -> Result<Self, Error> {
        Brokers::connect(settings).await.map(Self::Brokers)
    }

    /// Opens a broker's log directory, or a copy of some of it.
    pub fn open(log_dir: &Path) -> Result<Self, Error> {
        Files::open(log_dir).map(Self::Files)
    }

    pub fn cluster_id(&self) -> Option<&str> {
        match self {
            Self::Brokers(brokers) => brokers.cluster_id(),
            Self::Files(_) => None,
        }
    }

    /// Every topic that may be seen, by name.
    pub async fn topics(&self) -> Result<Vec<Topic>, Error> {
        match self {
            Self::Brokers(brokers) => brokers.topics().await,
            Self::Files(files) => Ok(files.topics()),
        }
    }

    /// Every group, with its offsets on `topics` only. Files have none.
    pub async fn groups(&self, topics: &[String]) -> Result<Groups, Error> {
        match self {
            Self::Brokers(brokers) => brokers.groups(topics).await,
            Self::Files(_) => Ok(Groups::default()),
        }
    }

    /// What the principal may see of these names. Files hide nothing.
    pub async fn sight(&self, questions: &Questions) -> Result<Sight, Error> {
        match self {
            Self::Brokers(brokers) => brokers.sight(questions).await,
            Self::Files(_) => Ok(Sight::default()),
        }
    }

    /// Fixes the offsets of `topics` from the time `since_ms` to their present end.
    pub async fn plan(&self, topics: &[String], since_ms: Option<i64>) -> Result<Plan, Error> {
        self.make_plan(topics, since_ms, true).await
    }

    /// As [`Source::plan`], without asking the brokers for the sizes that a good estimate needs.
    pub async fn plan_unsized(&self, topics: &[String], since_ms: Option<i64>) -> Result<Plan, Error> {
        self.make_plan(topics, since_ms, false).await
    }

    async fn make_plan(&self, topics: &[String], since_ms: Option<i64>, sized: bool) -> Result<Plan, Error> {
        let mut topics = topics.to_vec();
        topics.sort();
        topics.dedup();
        match self {
            Self::Brokers(brokers) => brokers.plan(&topics, since_ms, sized).await,
            Self::Files(files) => Ok(files.plan(&topics, since_ms).await),
        }
    }

    /// Shows every record of `plan` to one of `visitors`, each on a thread of its own.
    pub async fn scan<V: Visitor + 'static>(
        &self,
        plan: &Plan,
        options: ScanOptions,
        visitors: Vec<V>,
    ) -> Result<Scan<V>, Error> {
        if visitors.is_empty() {
            return Err(Error::NoVisitors);
        }
        let (feed, workers) = Workers::start(plan, options, visitors);
        let open = match self {
            Self::Brokers(brokers) => brokers.scan(feed).await,
            Self::Files(files) => files.scan(feed).await,
        };
        Ok(workers.finish(open).await)
    }
}
