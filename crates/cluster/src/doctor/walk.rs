//! Turns how far one dial got into a finding for each of its steps.

use hopline_runtime::text;

use super::{Check, Finding, Status};
use crate::brokers::Steps;
use crate::login::{Secured, certificate};
use crate::{Address, Fault, Security, Tls};

pub const NOT_REACHED: &str = "an earlier step failed";

pub fn findings(security: &Security, address: &Address, steps: &Steps, fault: Option<&Fault>) -> Vec<Finding> {
    let addresses: Vec<_> = steps.resolved.iter().map(|found| found.ip().to_string()).collect();
    let tls = security.tls.as_ref().zip(steps.secured.as_ref()).map(|(tls, secured)| describe(tls, secured));
    let login = security.login.as_ref().zip(steps.session).map(|(login, session)| {
        let lifetime = session.lifetime.map(|time| text::duration(time.as_millis() as i64));
        format!("{}{}", login.mechanism(), lifetime.map(|time| format!(", for sessions of {time}")).unwrap_or_default())
    });
    let outcomes = [
        (Check::Lookup, true, Some(addresses.join(", ")).filter(|list| !list.is_empty())),
        (Check::Connection, true, steps.peer.map(|peer| format!("connected to {peer}"))),
        (Check::Tls, security.tls.is_some(), tls),
        (Check::Login, security.login.is_some(), login),
    ];
    let unused = format!("security.protocol is {}", security.protocol());
    let findings = outcomes.into_iter().map(|(check, is_set_up, success)| match (fault, success) {
        (Some(fault), _) if culprit(security, steps, fault) == check => {
            Finding::failed(check, address.to_string(), fault)
        }
        (_, Some(detail)) => Finding::new(check, address.to_string(), Status::Ok, &detail),
        _ => Finding::new(check, address.to_string(), Status::Skipped, if is_set_up { NOT_REACHED } else { &unused }),
    });
    findings.collect()
}

fn culprit(security: &Security, steps: &Steps, fault: &Fault) -> Check {
    match fault {
        Fault::Unresolved(_) => Check::Lookup,
        Fault::TlsExpected(_) | Fault::TlsUnwanted(_) | Fault::Tls(_) | Fault::TlsCutOff(_) => Check::Tls,
        Fault::LoginExpected(..) => Check::Login,
        _ if steps.peer.is_some() && security.tls.is_some() && steps.secured.is_none() => Check::Tls,
        _ if steps.is_kafka && security.login.is_some() && steps.session.is_none() => Check::Login,
        _ => Check::Connection,
    }
}

fn describe(tls: &Tls, secured: &Secured) -> String {
    let theirs = secured.certificate.as_ref().map(|theirs| {
        let (subject, expiry) =
            (certificate::distinguished(theirs.subject_name()), certificate::date(theirs.not_after()));
        format!(", {subject}, valid until {expiry}")
    });
    let caveat = match (tls.verify_certificate, tls.verify_host) {
        (false, _) => "; the certificate is not checked",
        (true, false) => "; the host name is not checked",
        (true, true) => "",
    };
    format!("{}{}{caveat}", secured.protocol, theirs.unwrap_or_default())
}
