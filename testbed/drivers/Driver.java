import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.*;
import org.apache.kafka.common.serialization.*;

/** The Java client: a line of JSON in, a line out. See `Command` in command.rs. */
public class Driver {
    static final ObjectMapper JSON = new ObjectMapper();
    static KafkaProducer<String, String>[] producers = new KafkaProducer[1000];
    static KafkaConsumer<String, String>[] consumers = new KafkaConsumer[1000];
    static Admin admin;

    public static void main(String[] arguments) throws Exception {
        admin = Admin.create(Map.of("bootstrap.servers", arguments[0]));
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            Map<String, Object> answer;
            try {
                answer = Collections.singletonMap("Ok", run(JSON.readTree(line)));
            } catch (Exception error) {
                answer = Map.of("Err", name(error));
            }
            System.out.println(JSON.writeValueAsString(answer));
        }
        Runtime.getRuntime().halt(0);
    }

    static String name(Throwable error) {
        if (error instanceof ProducerFencedException || error instanceof InvalidProducerEpochException) return "fenced";
        if (error instanceof TopicExistsException) return "exists";
        return error.getCause() == null ? error.toString() : name(error.getCause());
    }

    static Object run(JsonNode command) throws Exception {
        int id = command.path("id").asInt();
        var producer = producers[id];
        var consumer = consumers[id];
        var topic = command.path("topic").asText();
        var first = new TopicPartition(topic, 0);
        var offset = Map.of(first, new OffsetAndMetadata(command.path("offset").asLong()));
        Map<String, Object> settings = JSON.convertValue(command.get("settings"), Map.class);
        switch (command.get("do").asText()) {
            case "create_topic" ->
                admin.createTopics(List.of(new NewTopic(topic, command.get("partitions").asInt(), (short) 1))).all().get();
            case "producer" -> {
                producers[id] = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
                if (settings.containsKey("transactional.id")) producers[id].initTransactions();
            }
            case "begin" -> producer.beginTransaction();
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            case "send" -> {
                var pending = new ArrayList<Future<RecordMetadata>>();
                for (var given : command.get("records")) {
                    var record = new ProducerRecord<>(
                        topic, given.get("partition").asInt(), given.get("timestamp").asLong(),
                        given.get("key").textValue(), given.get("value").textValue());
                    for (var header : given.get("headers")) {
                        record.headers().add(header.get(0).asText(), header.get(1).isNull() ? null : header.get(1).asText().getBytes());
                    }
                    pending.add(producer.send(record));
                }
                var offsets = new ArrayList<Long>();
                for (var sent : pending) offsets.add(sent.get().offset());
                return offsets;
            }
            case "send_offset" -> producer.sendOffsetsToTransaction(offset, consumers[command.get("consumer").asInt()].groupMetadata());
            case "consumer" -> consumers[id] = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
            case "read" -> {
                consumer.assign(List.of(first));
                consumer.seek(first, 0);
                long end = consumer.endOffsets(List.of(first)).get(first);
                var records = poll(consumer);
                while (consumer.position(first) < end) records.addAll(poll(consumer));
                return List.of(records, end);
            }
            case "subscribe" -> consumer.subscribe(List.of(topic));
            case "poll" -> {
                return List.of(poll(consumer), consumer.assignment().stream().map(TopicPartition::partition).toList());
            }
            case "commit_offset" -> consumer.commitSync(offset);
            case "committed" -> {
                var found = consumer.committed(Set.of(first)).get(first);
                return found == null ? null : found.offset();
            }
            case "offset_at" -> {
                var found = consumer.offsetsForTimes(Map.of(first, command.get("timestamp").asLong())).get(first);
                return found == null ? null : found.offset();
            }
            case "close" -> {
                if (producer != null) producer.close(); else consumer.close();
            }
            case "describe_transaction" -> {
                var name = command.get("name").asText();
                var found = admin.describeTransactions(List.of(name)).description(name).get();
                var listed = admin.listTransactions(new ListTransactionsOptions().filterProducerIds(List.of(found.producerId())));
                var writers = admin.describeProducers(List.of(first)).partitionResult(first).get().activeProducers();
                return "%s, epoch %d, timeout %d, started %b, in %s; listed %s; producers %s".formatted(
                    found.state(), found.producerEpoch(), found.transactionTimeoutMs(), found.transactionStartTimeMs().isPresent(),
                    found.topicPartitions(),
                    listed.all().get().stream().map(each -> each.transactionalId() + " " + each.state()).toList(),
                    writers.stream().map(each -> "same id %b, epoch %d, sequence %d, open at %d, coordinator %d".formatted(
                        each.producerId() == found.producerId(), each.producerEpoch(), each.lastSequence(),
                        each.currentTransactionStartOffset().orElse(-1), each.coordinatorEpoch().orElse(-1))).toList());
            }
            case "describe_group" -> {
                var name = command.get("name").asText();
                var found = admin.describeConsumerGroups(List.of(name)).describedGroups().get(name).get();
                var offsets = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get();
                return "%s %s by '%s', members %s; listed %s; offsets %s".formatted(
                    found.groupState(), found.type(), found.partitionAssignor(),
                    found.members().stream().map(each -> each.clientId() + each.host() + each.assignment().topicPartitions()).toList(),
                    admin.listGroups().all().get().stream().filter(each -> each.groupId().equals(name))
                        .map(each -> each.protocol() + " " + each.groupState().orElse(null)).toList(),
                    offsets.entrySet().stream().map(each -> each.getKey() + " at " + each.getValue().offset()).toList());
            }
            default -> throw new IllegalArgumentException("no such command: " + command);
        }
        return null;
    }

    static List<Object> poll(KafkaConsumer<String, String> consumer) {
        var records = new ArrayList<Object>();
        for (var record : consumer.poll(Duration.ofMillis(100))) {
            var headers = new ArrayList<Object>();
            for (var header : record.headers()) {
                headers.add(Arrays.asList(header.key(), header.value() == null ? null : new String(header.value())));
            }
            records.add(List.of(record.offset(), Arrays.asList(record.timestamp(), record.key(), record.value(), headers, record.partition())));
        }
        return records;
    }
}
