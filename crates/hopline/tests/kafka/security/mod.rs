//! TLS, logins and ACLs, on the one broker of `testbed::Secured`.

const HOPLINE: &str = env!("CARGO_BIN_EXE_hopline");

#[test]
fn secured_starts() {
    let secured = testbed::Secured::shared();
    let user = secured.principal();
    secured.allow(&user, &["Read Topic a*", "Describe Cluster"]);
    secured.run_acls("kafka-acls --bootstrap-server x:1 --command-config a --add --allow-principal User:x --operation Read --topic '*'");
    println!("{}", secured.token("admin", 5));
}
