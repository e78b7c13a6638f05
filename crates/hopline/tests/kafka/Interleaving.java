import java.util.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Takes a topic, then steps such as 0s, 0c, 0a and 0p: producer 0 sends, commits, aborts, or sends outside a transaction. */
public class Interleaving {
    public static void main(String[] arguments) throws Exception {
        String servers = arguments[0], topic = arguments[1];
        var plain = producer(Map.of("bootstrap.servers", servers));
        var producers = new HashMap<String, Producer<String, String>>();
        var open = new HashSet<String>();
        for (int step = 2; step < arguments.length; step++) {
            String id = topic + "." + arguments[step].charAt(0);
            if (!producers.containsKey(id)) {
                producers.put(id, producer(Map.of("bootstrap.servers", servers, "transactional.id", id,
                    "transaction.timeout.ms", 600_000, "retry.backoff.ms", 10)));
                producers.get(id).initTransactions();
            }
            var producer = producers.get(id);
            var record = new ProducerRecord<>(topic, id, "" + step);
            switch (arguments[step].charAt(1)) {
                case 'p' -> plain.send(record).get();
                case 'c' -> { producer.commitTransaction(); open.remove(id); }
                case 'a' -> { producer.abortTransaction(); open.remove(id); }
                default -> {
                    if (open.add(id)) producer.beginTransaction();
                    producer.send(record).get();
                }
            }
        }
        // Closing the producers would abort what is open.
        Runtime.getRuntime().halt(0);
    }

    static Producer<String, String> producer(Map<String, Object> settings) {
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }
}
