import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.IntegerDeserializer;
import org.apache.kafka.common.serialization.IntegerSerializer;
import org.apache.kafka.common.utils.Utils;

/**
 * Arguments: a topic, and a properties file for each of its partitions. With each, it writes and reads until both
 * clients have logged in again twice.
 */
public class Busy {
    public static void main(String[] arguments) throws Exception {
        var runs = new ArrayList<FutureTask<String>>();
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            var partition = new TopicPartition(arguments[0], runs.size());
            var run = new FutureTask<>(() -> run(file, partition));
            runs.add(run);
            new Thread(run).start();
        }
        for (var run : runs) {
            System.out.println(run.get());
        }
    }

    static String run(String file, TopicPartition partition) throws Exception {
        var settings = Utils.loadProps(file);
        settings.put("fetch.max.wait.ms", "100");
        try (var producer = new KafkaProducer<>(settings, new IntegerSerializer(), new IntegerSerializer());
                var consumer = new KafkaConsumer<>(settings, new IntegerDeserializer(), new IntegerDeserializer())) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            String renewals = "successful-reauthentication-total";
            long end = System.currentTimeMillis() + 120_000;
            int sent = 0, read = 0;
            while (total(producer.metrics(), renewals) < 2 || total(consumer.metrics(), renewals) < 2) {
                for (int count = 0; count < 100; count++) {
                    producer.send(new ProducerRecord<>(partition.topic(), partition.partition(), null, sent++));
                }
                while (read < sent) {
                    if (System.currentTimeMillis() > end) return "gave up after reading " + read + " of " + sent;
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        if (record.value() != read++) return record.value() + " at offset " + record.offset();
                    }
                }
            }
            return "in order, " + total(producer.metrics(), "record-retry-total") + " retries";
        }
    }

    static int total(Map<MetricName, ? extends Metric> metrics, String name) {
        var named = metrics.values().stream().filter(metric -> metric.metricName().name().equals(name));
        return named.mapToInt(metric -> ((Number) metric.metricValue()).intValue()).sum();
    }
}
