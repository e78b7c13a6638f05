import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads a backlog, a few records at a time, through each of two addresses, and prints the longest stall in milliseconds.
 * Arguments: two addresses, the topic, the number of records, and fetch.max.wait.ms.
 */
public class Backlog {
    public static void main(String[] arguments) {
        for (var address : List.of(arguments[0], arguments[1])) {
            Map<String, Object> settings = Map.of(
                "bootstrap.servers", address, "max.poll.records", 10, "max.partition.fetch.bytes", 1000,
                "fetch.max.wait.ms", arguments[4], "request.timeout.ms", 120_000);
            var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
            var partitions = consumer.partitionsFor(arguments[2]).stream()
                .map(each -> new TopicPartition(each.topic(), each.partition())).toList();
            consumer.assign(partitions);
            partitions.forEach(partition -> consumer.seek(partition, 0));
            long next = 0, stall = 0, last = System.nanoTime();
            while (next < Long.parseLong(arguments[3]) && stall < Long.parseLong(arguments[4]) / 2) {
                var records = consumer.poll(Duration.ofMillis(100));
                stall = Math.max(stall, (System.nanoTime() - last) / 1_000_000);
                for (var record : records) {
                    if (record.offset() != next++) throw new IllegalStateException("out of order: " + record);
                    last = System.nanoTime();
                }
            }
            System.out.println(stall);
        }
        Runtime.getRuntime().halt(0);
    }
}
