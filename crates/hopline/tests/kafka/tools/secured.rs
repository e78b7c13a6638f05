use testbed::secured::Secured;
use testbed::{Hopline, unique};

use super::transactions::leave_open;
use super::{PROGRAM, column, compare, lines};

/// `%C` is the flags that connect, and `@` the topic and the transactional id.
const CASES: &str = "
get-offsets %C --topic @
transactions %C describe-producers --topic @ --partition 0 --broker-id 1
transactions %C find-hanging --broker-id 1 --topic @ --max-transaction-timeout -1
transactions %C list --transactional-id-pattern @
~ transactions %C describe --transactional-id @
~ transactions %C forceTerminateTransaction --transactionalId @
~ transactions %C abort --topic @ --partition 0 --start-offset 0
";

#[test]
fn a_restricted_principal_over_tls_and_sasl_sees_what_kafkas_tools_show_it() {
    let (secured, name) = (Secured::shared(), unique("tools"));
    secured.kafka().create_topic(&name, 1);
    let _open = leave_open(secured.kafka(), &name, &name);
    let principal = secured.principal();
    secured.allow(&principal, &[&format!("Read Topic {name}")]);
    let settings = std::fs::read_to_string(&principal.file).unwrap();
    let address = settings.lines().find_map(|line| line.strip_prefix("bootstrap.servers=")).unwrap();

    let flags = format!("--bootstrap-server {address} --command-config {}", principal.file);
    let answers = compare(&lines(CASES, &[("%C", &flags), ("@", &name)]));
    assert_eq!(answers[0].stdout, format!("{name}:0:1\n"));
    // The blind spot of Kafka's tool: to one who may not describe it, a live transaction seems to hang.
    assert_eq!(column(&answers[2], "StartOffset"), ["0"]);
    assert!(answers[4..].iter().all(|answer| answer.code == 1));

    let hopline = Hopline::new(PROGRAM).with_variable("HOPLINE_KAFKA_SECURITY_PROTOCOL", "PLAINTEXT");
    let beside_variables =
        hopline.run(&["get-offsets", "-b", address, "--command-config", &principal.file, "--topic", &name]);
    assert_eq!(beside_variables.exits(0).stdout, answers[0].stdout);
}
