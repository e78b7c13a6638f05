//! Grants rights, by single requests or through Kafka's own tool.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::{CreateAclsRequest, DescribeAclsRequest};

use super::{Principal, Secured};
use crate::raw::{Raw, text};
use crate::{java, unique, wait_for};

// In the order of their codes, which start at 2.
const RESOURCES: &str = "Topic Group Cluster TransactionalId";
const OPERATIONS: &str =
    "All Read Write Create Delete Alter Describe ClusterAction DescribeConfigs AlterConfigs IdempotentWrite";

const ANY: i8 = 1;
const DENY: i8 = 2;
const ALLOW: i8 = 3;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;

/// Swaps in the address and the settings of an administrator, as the person who pastes a command would.
const TOOL: &str = r#"#!/bin/sh
for argument; do
    shift
    case $last in
    --bootstrap-server) argument=$ADMIN_ADDRESS ;;
    --command-config) argument=/dev/null ;;
    esac
    set -- "$@" "$argument"
    last=$argument
done
"#;

impl Secured {
    /// Each right reads like `Read Topic orders`, `Describe Group shop-*` (a prefix), `Read Topic *` or
    /// `Describe Cluster`. They hold once this returns.
    pub fn allow(&self, principal: &Principal, rights: &[&str]) {
        self.create_acls(&principal.name, rights, ALLOW);
    }

    pub fn deny(&self, principal: &Principal, rights: &[&str]) {
        self.create_acls(&principal.name, rights, DENY);
    }

    /// Runs `commands` in a shell, in which `kafka-acls` and `kafka-acls.sh` are Kafka's AclCommand.
    /// Each starts a JVM.
    pub fn run_acls(&self, commands: &str) {
        self.shell(&format!("export PATH=\"$PWD/bin:$PATH\" ADMIN_ADDRESS={}\n{commands}", self.kafka().bootstrap));
        self.create_acls("nobody", &[], ALLOW);
    }

    /// The broker learns of rights a moment after the controller, and in order: a last one shows that it has them all.
    fn create_acls(&self, user: &str, rights: &[&str], permission: i8) {
        let last = unique("last");
        let mut creations: Vec<_> = rights.iter().map(|right| creation(user, right, permission)).collect();
        creations.push(creation(&last, &format!("Describe TransactionalId {last}"), ALLOW));
        let mut raw = Raw::connect(self.kafka());
        for result in raw.call(&CreateAclsRequest::default().with_creations(creations), 2).results {
            assert_eq!(result.error_code, 0, "cannot create {rights:?}: {:?}", result.error_message);
        }
        let search = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(Some(text(&last)))
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        wait_for("the broker to learn the rights", || raw.call(&search, 2).resources.pop());
    }
}

fn creation(user: &str, right: &str, permission: i8) -> AclCreation {
    let mut words = right.splitn(3, ' ');
    let mut code = |names: &str| {
        let word = words.next();
        2 + names.split(' ').position(|name| Some(name) == word).unwrap_or_else(|| panic!("no right: {right}")) as i8
    };
    let (operation, resource) = (code(OPERATIONS), code(RESOURCES));
    let name = words.next().unwrap_or("kafka-cluster");
    let prefix = name.strip_suffix('*').filter(|prefix| !prefix.is_empty());
    AclCreation::default()
        .with_resource_type(resource)
        .with_resource_name(text(prefix.unwrap_or(name)))
        .with_resource_pattern_type(if prefix.is_some() { PREFIXED } else { LITERAL })
        .with_principal(text(&format!("User:{user}")))
        .with_host(text("*"))
        .with_operation(operation)
        .with_permission_type(permission)
}

pub(super) fn write_tools(dir: &Path) -> Result<()> {
    let flags: Vec<_> = java()?.get_args().map(|flag| format!("'{}'", flag.display())).collect();
    let script = format!("{TOOL}exec java {} org.apache.kafka.tools.AclCommand \"$@\"\n", flags.join(" "));
    std::fs::create_dir(dir.join("bin"))?;
    for name in ["bin/kafka-acls", "bin/kafka-acls.sh"] {
        std::fs::write(dir.join(name), &script)?;
        std::fs::set_permissions(dir.join(name), PermissionsExt::from_mode(0o755))?;
    }
    Ok(())
}
