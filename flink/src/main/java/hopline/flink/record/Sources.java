package hopline.flink.record;

import hopline.flink.record.Fact.Position;
import hopline.flink.record.Text.BadHeader;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;

/** The headers in which Spring and Kafka Connect name the record that a dead letter stands for. */
final class Sources {
    private record Dialect(String topic, String partition, String offset, boolean textual) {
        Dialect(String prefix, boolean textual) {
            this(prefix + "topic", prefix + "partition", prefix + "offset", textual);
        }
    }

    private static final List<Dialect> DIALECTS = List.of(
            new Dialect("kafka_dlt-original-", false),
            new Dialect("kafka_original-", false),
            new Dialect("x-original-", false),
            new Dialect("__connect.errors.", true));

    private Sources() {}

    /** Null when the headers name none. */
    static Position of(Map<String, byte[]> headers) throws BadHeader {
        for (Dialect dialect : DIALECTS) {
            byte[] topic = headers.get(dialect.topic);
            byte[] partition = topic == null ? null : headers.get(dialect.partition);
            byte[] offset = partition == null ? null : headers.get(dialect.offset);
            if (offset == null) {
                continue;
            }
            if (dialect.textual) {
                return new Position(
                        Text.name(topic), (int) Text.count(Text.name(partition)), Text.number(Text.name(offset)));
            }
            Text.require(partition.length == Integer.BYTES && offset.length == Long.BYTES);
            return new Position(
                    Text.name(topic),
                    ByteBuffer.wrap(partition).getInt(),
                    ByteBuffer.wrap(offset).getLong());
        }
        return null;
    }
}
