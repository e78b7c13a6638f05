import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.utils.Utils;

/** Arguments: a topic, and properties files. Prints the first key that it reads with each, or why it cannot. */
public class Read {
    public static void main(String[] arguments) throws Exception {
        var partitions = List.of(new TopicPartition(arguments[0], 0));
        for (String file : List.of(arguments).subList(1, arguments.length)) {
            // As --command-config loads it.
            Properties settings = Utils.loadProps(file);
            try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
                consumer.assign(partitions);
                consumer.seek(partitions.get(0), 0);
                System.out.println(consumer.poll(Duration.ofSeconds(60)).iterator().next().key());
                consumer.close(CloseOptions.timeout(Duration.ZERO));
            } catch (Exception error) {
                System.out.println(Path.of(file).getFileName() + ": " + error + ", " + error.getCause());
            }
        }
    }
}
