//! The gateway's certificate in each form, and its renewal.

use super::*;
use crate::security::rig::check_each;

const SHARED: &str = "identity = 'shared'";

#[test]
fn every_kind_of_store_serves() {
    let [store, key] = ["store", "key"].map(|name| RIG.secured.write("password", format!("{name}-s3cr3t\r\n")));
    let topic = RIG.secured.scope(&["orders"], 1).name("orders");
    // These stores hold a certificate that names no host.
    let client = format!("{}\nssl.endpoint.identification.algorithm=", certificate("ann", "ca"));
    let cases = [
        format!("certificate=client.pem key=encrypted.key key-password-file={key} client-ca=ca.pem"),
        format!(
            "certificate=keystore.p12 password-file={store} client-ca=truststore.p12 client-ca-password-file={store}"
        ),
        format!("certificate=keystore.jks password-file={store} key-password-file={key} client-ca=truststore.jks"),
    ];
    check_each(cases.map(|case| (case.clone(), case)), |case| {
        let line = |pair: &str| pair.split_once('=').map(|(key, file)| format!("tls.{key} = '{}'\n", RIG.path(file)));
        let gateway = start(&[SHARED, &case.split(' ').filter_map(line).collect::<String>()]);
        assert_eq!(write(&gateway, &client, &topic), "None");
    });
}

#[test]
fn a_faulty_store_stops_the_start() {
    for (file, said) in [
        ("keystore.p12", "`password-file`"),
        ("broker.pem", "holds no private key; name the file that does in `key`"),
        ("expired-keystore.pem", "expired on"),
        ("missing.pem", "cannot read"),
    ] {
        let config = format!("[gateway.security.tls]\ncertificate = '{}'", RIG.path(file));
        let config = RIG.secured.write("hopline.toml", config);
        let arguments =
            ["gateway", "--listen", "127.0.0.1:0", "-b", &RIG.secured.kafka().bootstrap, "--config", &config];
        RIG.run(&crate::gateway::hopline(), &arguments).exits(2).says(&[file, said]);
    }
}

#[test]
fn a_new_certificate_is_taken_and_a_broken_one_is_not() {
    let file = RIG.secured.write("keystore.pem", RIG.read("broker-keystore.pem"));
    let gateway = start(&[SHARED, &format!("tls.certificate = '{file}'")]);
    let topic = RIG.secured.scope(&["orders"], 1).name("orders");
    let client = format!("security.protocol=SSL\n{TRUST}");
    let connected = RIG.librdkafka(&pointed_at(&gateway, &client), &topic);
    connected.check_echo();

    std::fs::write(&file, RIG.read("client.key") + &RIG.read("broker.pem")).unwrap();
    wait_for_log(&gateway, "cannot reload the TLS files");
    assert_eq!(write(&gateway, &client, &topic), "None");

    std::fs::write(&file, RIG.read("misnamed-keystore.pem")).unwrap();
    wait_for_log(&gateway, "reloaded the TLS files");
    let said = write(&gateway, &client, &topic);
    assert!(said.contains("but for kafka.invalid"), "{said}");
    connected.check_echo();
}
