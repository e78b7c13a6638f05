use std::process::Command;

use rdkafka::producer::FutureRecord;
use testbed::{Hopline, Kafka, now_ms, send, unique};

use super::{PROGRAM, compare, lines};

/// `%B` is the bootstrap flag, `%A` its address, `@` the start of the topics' names and `%T` a time amid the records.
const CASES: &str = r#"
get-offsets %B --topic @wide
get-offsets %B --topic @.*
get-offsets --bootstrap-server http://%A --topic @wide --partitions 10,2,99
get-offsets -bootstrap-server=%A -topic=@wide stray --partitions= -- --time x
get-offsets %B --topic @wide --partitions +1,,
get-offsets %B --topic @wide --time earliest
get-offsets %B --topic @wide --time -2
get-offsets %B --topic @wide --time=-1
get-offsets %B --topic @wide --time latest
get-offsets %B --topic @wide --time max-timestamp
get-offsets %B --topic @wide --time -3
get-offsets %B --topic @wide --time earliest-local
get-offsets %B --topic @wide --time -4
get-offsets %B --topic @wide --time latest-tiered
get-offsets %B --topic @wide --time -5
get-offsets %B --topic @wide --time earliest-pending-upload
get-offsets %B --topic @wide --time -6
get-offsets %B --topic @wide --time %T
get-offsets %B --topic @wide --time 0
get-offsets %B --topic @wide --time 9223372036854775807
~ get-offsets %B --topic @wide --partitions 0 --time -7
get-offsets %B --topic " '@a.b, @wide-1' "
get-offsets %B --topic '@(?!wide).*'
get-offsets %B --topic '@.*(?<!-1)'
get-offsets %B --topic '\Q@a.b\E'
get-offsets %B --topic '(?i)@A_C'
get-offsets %B --topic '@\p{Lower}{4}\P{Alnum}\d++'
get-offsets %B --topic '@[a-z&&[^w]][_.]\w'
get-offsets %B --topic '@a{1,2}'
get-offsets %B --topic 'a)(b'
get-offsets %B --topic '*'
get-offsets %B --topic @wid
get-offsets %B --topic ''
get-offsets %B --topic __transaction_state --partitions 0 --time max-timestamp --exclude-internal-topics
get-offsets %B --topic __transaction_state --partitions 0 --time latest-tiered
get-offsets %B --topic-partitions @wide:1,@wide:9-11,@a.b,@a_c:
get-offsets %B --topic-partitions @wide:10-,@wide:-2,@wide-1:-,
get-offsets %B --topic-partitions :1000-
get-offsets %B --topic-partitions ,
get-offsets %B --topic-partitions @wide:99999999999
~ get-offsets %B --topic-partitions @wide:x
get-offsets %B --topic-partitions @wide --partitions 0
get-offsets %B --partitions 1,x
get-offsets %B --time yesterday
get-offsets %B --topic a --topic b
get-offsets %B --topic
get-offsets %B --top a
get-offsets %B -zz
~ get-offsets %B --command-config /no/such/file
get-offsets --topic a
get-offsets --bootstrap-server 127.0.0.1
get-offsets --version
"#;

#[test]
fn it_answers_as_kafkas_tool_does() {
    let (kafka, prefix, start) = (Kafka::shared(), unique("offsets") + "-", now_ms());
    let address = kafka.bootstrap.split(',').next().unwrap();
    let [wide, others @ ..] = ["wide", "wide-1", "a.b", "a_c", "axb"].map(|name| format!("{prefix}{name}"));
    kafka.create_topic(&wide, 12);
    kafka.create_topics(&others.each_ref().map(String::as_str), 2, &[]);
    let producer = kafka.producer(&[]);
    for partition in [0, 2, 10] {
        for delay in [0, 9, 30, 20] {
            send(
                &producer,
                FutureRecord::<str, _>::to(&wide).partition(partition).payload("v").timestamp(start + delay),
            );
        }
    }
    kafka.delete_records(&wide, 2, 1);
    let open = kafka.transactional_producer(&unique("offsets"));
    rdkafka::producer::Producer::begin_transaction(&open).unwrap();
    send(&open, FutureRecord::<str, _>::to(&wide).partition(1).payload("v"));

    let (flag, time) = (format!("--bootstrap-server {address}"), (start + 10).to_string());
    let answers = compare(&lines(CASES, &[("%B", &flag), ("%A", address), ("%T", &time), ("@", &prefix)]));
    let latest = &answers[0].stdout;
    assert!(
        latest.replace(&prefix, "").starts_with("wide:0:4\nwide:1:1\nwide:10:4\nwide:11:0\nwide:2:4\n"),
        "{latest}"
    );

    let hopline = Hopline::new(PROGRAM);
    assert_eq!(&hopline.run(&["get-offsets", "-b", address, "--topic", &wide]).stdout, latest);
    let by_variable = hopline.with_variable("HOPLINE_KAFKA_BOOTSTRAP_SERVERS", address);
    assert_eq!(&by_variable.run(&["get-offsets", "--topic", &wide]).stdout, latest);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = Command::new(PROGRAM).args(["get-offsets", "-b", address, "--topic", &wide]).stdout(writer).output();
    let closed = closed.unwrap();
    assert_eq!((closed.status.code(), closed.stderr), (Some(0), Vec::new()));
}
