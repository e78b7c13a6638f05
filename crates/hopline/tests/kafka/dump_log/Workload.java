import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

/** Fills the topic PREFIXdata with every codec and both outcomes of a transaction, and reads it with each kind of group. */
public class Workload {
    public static void main(String[] arguments) throws Exception {
        String servers = arguments[0], prefix = arguments[1], topic = prefix + "data";
        Random random = new Random(7);
        byte[] awkward = HexFormat.of().parseHex("000a417f808f90a0bfc0c2dfe0edeff0f4f5ff");
        for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            Map<String, Object> settings = Map.of(
                "bootstrap.servers", servers, "compression.type", codec, "transactional.id", prefix + "java");
            try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
                producer.initTransactions();
                for (boolean commits : new boolean[] {true, false}) {
                    producer.beginTransaction();
                    for (int number = 0; number < 40; number++) {
                        byte[] value = new byte[random.nextInt(300)];
                        for (int at = 0; at < value.length; at++) value[at] = awkward[random.nextInt(awkward.length)];
                        byte[] key = number % 3 == 0 ? null : ("clé-😀" + number).getBytes("UTF-8");
                        var record = new ProducerRecord<>(topic, key, number % 7 == 0 ? null : value);
                        for (int header = 0; header < number % 4; header++) record.headers().add("é" + header % 2, key);
                        producer.send(record);
                    }
                    producer.flush();
                    if (commits) producer.commitTransaction();
                    else producer.abortTransaction();
                }
            }
        }
        for (String protocol : List.of("classic", "consumer")) {
            Map<String, Object> settings = Map.of("bootstrap.servers", servers, "group.id", prefix + protocol,
                "group.protocol", protocol, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 50);
            try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
                consumer.subscribe(List.of(topic));
                consumer.poll(Duration.ofSeconds(90)).iterator().next();
                consumer.commitSync();
            }
        }
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", servers))) {
            var earliest = new AlterConfigOp(new ConfigEntry("share.auto.offset.reset", "earliest"), AlterConfigOp.OpType.SET);
            var group = new ConfigResource(ConfigResource.Type.GROUP, prefix + "share");
            admin.incrementalAlterConfigs(Map.of(group, List.of(earliest))).all().get();
        }
        Map<String, Object> settings =
            Map.of("bootstrap.servers", servers, "group.id", prefix + "share", "fetch.max.wait.ms", 50);
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            consumer.poll(Duration.ofSeconds(90)).iterator().next();
            consumer.commitSync();
        }
    }
}
