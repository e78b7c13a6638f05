import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** Kafka's Java client, for the reader's tests: BOOTSTRAP COMMAND TOPIC ARGUMENT... */
public class Client {
    public static void main(String[] args) throws Exception {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", args[0]));
        var partition = new TopicPartition(args[2], 0);
        switch (args[1]) {
            case "write" -> write(settings, partition, Integer.parseInt(args[3]), List.of(args).subList(4, args.length));
            case "read" -> read(settings, partition, Integer.parseInt(args[3]));
            case "move" -> move(settings, partition);
            default -> throw new IllegalArgumentException(args[1]);
        }
    }

    /** For each codec, a committed transaction of COUNT records and an aborted one of one. */
    static void write(Map<String, Object> settings, TopicPartition to, int count, List<String> codecs) {
        settings.putAll(Map.of("transactional.id", to.topic(), "batch.size", 500_000, "linger.ms", 1000));
        for (String codec : codecs) {
            settings.put("compression.type", codec);
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                producer.initTransactions();
                producer.beginTransaction();
                for (int i = 0; i < count; i++) {
                    producer.send(new ProducerRecord<>(to.topic(), 0, codec, (i + " ").repeat(100)));
                }
                producer.commitTransaction();
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(to.topic(), 0, codec, "aborted"));
                producer.flush();
                producer.abortTransaction();
            }
        }
    }

    /** Prints the key and value of the first COUNT records. */
    static void read(Map<String, Object> settings, TopicPartition from, int count) {
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(List.of(from));
            consumer.seek(from, 0);
            long deadline = System.nanoTime() + Duration.ofSeconds(60).toNanos();
            while (consumer.position(from) < count && System.nanoTime() < deadline) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(record.key() + "=" + record.value());
                }
            }
        }
    }

    /** Takes the partition away from its leader, and waits until another broker leads it. */
    static void move(Map<String, Object> settings, TopicPartition partition) throws Exception {
        try (var admin = Admin.create(settings)) {
            int before = leader(admin, partition);
            var others = admin.describeCluster().nodes().get().stream().map(n -> n.id()).filter(id -> id != before).toList();
            admin.alterPartitionReassignments(Map.of(partition, Optional.of(new NewPartitionReassignment(others)))).all().get();
            for (int tries = 0; leader(admin, partition) == before; tries++) {
                if (tries == 600) throw new IllegalStateException("the leader did not move");
                Thread.sleep(100);
            }
        }
    }

    static int leader(Admin admin, TopicPartition partition) throws Exception {
        var topics = admin.describeTopics(List.of(partition.topic())).allTopicNames().get();
        return topics.get(partition.topic()).partitions().get(0).leader().id();
    }
}
