//! The checks of `hopline doctor`. They go the way of every other command, and note each step.

mod finding;
mod walk;

use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::messages::MetadataResponse;

pub use finding::{Check, Finding, Status};

use crate::access::{Access, Need};
use crate::brokers::{Dialer, Steps, bootstrap};
use crate::login::certificate;
use crate::{Brokers, Error, Settings};

pub struct Examination {
    pub findings: Vec<Finding>,
    /// As a broker with Kafka's default rules names us. None if there is no token, or it has no subject.
    pub principal: Option<String>,
}

/// Tries every address given and advertised, then `needs`.
pub async fn examine(settings: &Settings, needs: &[Need]) -> Result<Examination, Error> {
    let dialer = Arc::new(Dialer::new(settings).map_err(|fault| Error::Bootstrap(vec![fault]))?);
    let walks = join_all(settings.bootstrap().iter().map(async |address| {
        let mut steps = Steps::new();
        let result = bootstrap(&dialer, address, &mut steps).await;
        (walk::findings(settings.security(), address, &steps, result.as_ref().err()), result.ok())
    }));
    let (walks, principal) = tokio::join!(walks, principal(settings, &dialer));
    let (walks, answers): (Vec<_>, Vec<_>) = walks.into_iter().unzip();

    let mut findings = walks.concat();
    let brokers = match answers.into_iter().flatten().next() {
        Some(metadata) => advertised(dialer, &metadata, &mut findings).await,
        None => {
            findings.push(Finding::new(Check::Broker, "", Status::Skipped, walk::NOT_REACHED));
            None
        }
    };
    match brokers {
        Some(brokers) => findings.extend(access(&brokers, needs).await),
        None => findings.push(Finding::new(Check::Access, "", Status::Skipped, walk::NOT_REACHED)),
    }
    Ok(Examination { findings, principal })
}

async fn principal(settings: &Settings, dialer: &Dialer) -> Option<String> {
    let ours = settings.security().tls.as_ref().and_then(|tls| tls.identity.as_ref()?.chain.first());
    let name = match (&dialer.credentials, ours) {
        (Some(credentials), _) => credentials.user(&credentials.ticket().await.ok()?)?,
        (None, Some(ours)) => certificate::distinguished(ours.subject_name()),
        (None, None) => "ANONYMOUS".to_owned(),
    };
    Some(format!("User:{name}"))
}

/// None if no broker can be reached.
async fn advertised(dialer: Arc<Dialer>, metadata: &MetadataResponse, findings: &mut Vec<Finding>) -> Option<Brokers> {
    let brokers = Brokers::new(dialer, metadata);
    let reached = brokers.reach_all().await;
    for (node, address, result) in &reached {
        let subject = format!("{node} at {address}");
        findings.push(match result {
            Ok(()) => Finding::new(Check::Broker, subject, Status::Ok, "answers"),
            Err(fault) if fault.is_refusal() => Finding::failed(Check::Broker, subject, fault),
            Err(fault) => Finding {
                remedy: Some(
                    "if the broker is up, make its advertised.listeners reachable from here, or use another listener"
                        .to_owned(),
                ),
                ..Finding::failed(Check::Broker, subject, fault)
            },
        });
    }
    reached.iter().any(|(.., result)| result.is_ok()).then_some(brokers)
}

async fn access(brokers: &Brokers, needs: &[Need]) -> Vec<Finding> {
    if let Err(error) = brokers.topics().await {
        return vec![Finding::failed(Check::Access, "", &error)];
    }
    let rights: Vec<_> = needs.iter().map(|need| need.right.clone()).collect();
    needs.iter().zip(brokers.check(&rights).await).map(|(need, access)| judge(need, access)).collect()
}

fn judge(need: &Need, access: Access) -> Finding {
    let finding = |status, detail: &str| Finding::new(Check::Access, need.right.to_string(), status, detail);
    let why = &need.why;
    match access {
        Access::Allowed => finding(Status::Ok, why),
        Access::Denied if need.optional => finding(Status::Skipped, &format!("optional, and not granted: {why}")),
        Access::Denied => Finding {
            remedy: Some("grant it with kafka-acls, and remove any Deny that covers it".to_owned()),
            ..finding(Status::Failed, &format!("denied: {why}"))
        },
        Access::Unknown(cause) => finding(Status::Unknown, &cause),
    }
}
