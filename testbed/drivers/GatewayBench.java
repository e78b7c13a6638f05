import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * The Java side of `cargo xtask bench gateway`. The arguments are the brokers, and then one of:
 * `create TOPIC…`, `delete TOPIC…`, and `latency TOPIC ADDRESS…`, which prints two medians in milliseconds per address.
 */
public class GatewayBench {
    static final int PARTITIONS = 6, WARM_UP = 3000, ACKS = 3000, POLLS = 36;
    static final byte[] VALUE = new byte[1000];

    public static void main(String[] arguments) throws Exception {
        var rest = List.of(arguments).subList(2, arguments.length);
        var admin = Admin.create(Map.of("bootstrap.servers", arguments[0]));
        switch (arguments[1]) {
            case "create" -> {
                // Room for trace headers in a full batch, so that tracing has every record to stamp.
                var settings = Map.of("max.message.bytes", "2000000");
                var topics = rest.stream().map(name -> new NewTopic(name, PARTITIONS, (short) 1).configs(settings));
                admin.createTopics(topics.toList()).all().get();
            }
            case "delete" -> admin.deleteTopics(rest).all().get();
            case "latency" -> {
                var addresses = rest.subList(1, rest.size());
                var acks = acks(rest.get(0), addresses);
                var direct = producer(arguments[0]);
                for (int way = 0; way < addresses.size(); way++) {
                    System.out.println(median(acks[way]) + " " + median(polls(rest.get(0), direct, addresses.get(way))));
                }
            }
            default -> throw new IllegalArgumentException("no such command: " + arguments[1]);
        }
        Runtime.getRuntime().halt(0);
    }

    static KafkaProducer<byte[], byte[]> producer(String address) {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "linger.ms", 0);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** One record at a time. The addresses take turns, so that they share whatever else the machine does. */
    static long[][] acks(String topic, List<String> addresses) throws Exception {
        var producers = addresses.stream().map(GatewayBench::producer).toList();
        var times = new long[addresses.size()][ACKS];
        for (int sent = -WARM_UP; sent < ACKS; sent++) {
            for (int way = 0; way < times.length; way++) {
                long start = System.nanoTime();
                producers.get(way).send(new ProducerRecord<>(topic, Math.floorMod(sent, PARTITIONS), null, VALUE)).get();
                if (sent >= 0) times[way][sent] = System.nanoTime() - start;
            }
        }
        return times;
    }

    /** From before a record is sent straight to a broker until an idle consumer has it. */
    static long[] polls(String topic, KafkaProducer<byte[], byte[]> direct, String address) {
        Map<String, Object> settings = Map.of("bootstrap.servers", address);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(each -> new TopicPartition(topic, each.partition()));
            consumer.assign(partitions.toList());
            consumer.assignment().forEach(consumer::position);
            var random = new Random(1);
            var times = new long[POLLS];
            for (int sent = 0; sent < POLLS; sent++) {
                if (!consumer.poll(Duration.ofMillis(50 + random.nextInt(550))).isEmpty()) {
                    throw new IllegalStateException("a record that nobody sent came through " + address);
                }
                long start = System.nanoTime();
                direct.send(new ProducerRecord<>(topic, sent % PARTITIONS, null, VALUE));
                if (consumer.poll(Duration.ofSeconds(30)).count() != 1) {
                    throw new IllegalStateException("a record did not come through " + address);
                }
                times[sent] = System.nanoTime() - start;
            }
            return times;
        }
    }

    static double median(long[] nanoseconds) {
        Arrays.sort(nanoseconds);
        return nanoseconds[nanoseconds.length / 2] / 1e6;
    }
}
