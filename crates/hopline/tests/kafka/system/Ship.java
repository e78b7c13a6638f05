import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java service of the whole-system test. It loses the orders that say so. Arguments: bootstrap, prefix. */
public class Ship {
    public static void main(String[] arguments) {
        while (true) {
            try {
                run(arguments[0], arguments[1]);
            } catch (KafkaException error) {
                // New clients abort what the old ones left open, and read it again.
                error.printStackTrace();
            }
        }
    }

    static void run(String bootstrap, String prefix) {
        String name = prefix + "ship";
        var writing = new HashMap<String, Object>(Map.of("bootstrap.servers", bootstrap, "client.id", name));
        var reading = new HashMap<>(writing);
        writing.put("transactional.id", name);
        reading.putAll(Map.of("group.id", name, "group.instance.id", name, "enable.auto.commit", false));
        reading.putAll(Map.of("isolation.level", "read_committed", "auto.offset.reset", "earliest"));
        try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
                var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            consumer.subscribe(List.of(prefix + "enriched"));
            while (true) {
                var inputs = consumer.poll(Duration.ofMillis(100));
                if (inputs.isEmpty()) continue;
                producer.beginTransaction();
                for (var input : inputs) {
                    if (input.value().equals("lose")) continue;
                    var output = new ProducerRecord<>(prefix + "shipped", input.key(), input.value());
                    for (var header : input.headers()) {
                        if (header.key().startsWith("x-isotope")) output.headers().add(header);
                    }
                    producer.send(output);
                }
                producer.sendOffsetsToTransaction(inputs.nextOffsets(), consumer.groupMetadata());
                producer.commitTransaction();
            }
        }
    }
}
