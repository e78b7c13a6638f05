import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Fills a one-broker cluster with topics "other-N" and groups "group-N", each with an offset on its own topic.
 * The first ten topics get a record. Arguments: bootstrap address, number of topics, number of groups.
 */
public class Crowd {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", args[0], "request.timeout.ms", 110_000, "default.api.timeout.ms", 300_000);
        try (Admin admin = Admin.create(settings)) {
            List<NewTopic> topics = new ArrayList<>();
            for (int n = 0; n < Integer.parseInt(args[1]); n++) {
                topics.add(new NewTopic("other-" + n, 1, (short) 1));
            }
            admin.createTopics(topics).all().get();

            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                for (int n = 0; n < 10; n++) {
                    producer.send(new ProducerRecord<>("other-" + n, "key", "value")).get();
                }
            }

            List<KafkaFuture<Void>> commits = new ArrayList<>();
            for (int n = 0; n < Integer.parseInt(args[2]); n++) {
                var offsets = Map.of(new TopicPartition("other-" + n, 0), new OffsetAndMetadata(0));
                commits.add(admin.alterConsumerGroupOffsets("group-" + n, offsets).all());
            }
            for (KafkaFuture<Void> commit : commits) {
                commit.get();
            }
        }
    }
}
