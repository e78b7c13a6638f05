import java.lang.reflect.*;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.*;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.*;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.*;
import org.apache.kafka.common.metadata.MetadataRecordType;
import org.apache.kafka.common.protocol.*;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.*;
import org.apache.kafka.coordinator.group.generated.*;
import org.apache.kafka.coordinator.transaction.generated.*;

/** Writes, with Kafka's own classes, the logs that no broker of today can be made to write in a test. */
public class Crafted {
    static final Random RANDOM = new Random(7);
    static final Map<String, Long> ENDS = new HashMap<>();
    /** Null is not the default of these, so it is stored and shown. */
    static final Set<String> NULLABLE_TAGS = Set.of("classicMemberMetadata", "lastAssignmentConfigs", "assignmentEpochs");
    static Path folder;

    public static void main(String[] arguments) throws Exception {
        folder = Path.of(arguments[0]);
        formats();
        control();
        everyType("groups", "group");
        everyType("transactions", "transaction");
        everyType("shares", "share");
        metadata();
        oldForms();
    }

    static void write(String log, MemoryRecords records) throws Exception {
        Path file = Files.createDirectories(folder.resolve(log)).resolve("00000000000000000000.log");
        Files.write(file, bytes(records.buffer()), StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    }

    static void add(String log, byte[] key, byte[] value) throws Exception {
        write(log, MemoryRecords.withRecords(ENDS.merge(log, 1L, Long::sum) - 1, Compression.NONE, new SimpleRecord(5, key, value)));
    }

    static byte[] bytes(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.get(bytes);
        return bytes;
    }

    static byte[] stored(int version, Message message) {
        return MessageUtil.toVersionPrefixedBytes((short) version, message);
    }

    static byte[] key(ApiMessage key) {
        return MessageUtil.toCoordinatorTypePrefixedBytes(key);
    }

    static void formats() throws Exception {
        long offset = 3;
        for (byte magic = 0; magic < 3; magic++) {
            for (String codec : List.of("none", "gzip", "snappy", "lz4")) {
                for (TimestampType time : List.of(TimestampType.CREATE_TIME, TimestampType.LOG_APPEND_TIME)) {
                    var builder = MemoryRecords.builder(ByteBuffer.allocate(999), magic, Compression.of(codec).build(), time, offset, 9000);
                    builder.append(1001, "the first key".getBytes(), "the first value".getBytes());
                    builder.append(1003, null, new byte[] {-1, -2, 0, 0, -19, -96, -128, 9});
                    builder.appendWithOffset(offset + 3, 1002, "a tombstone".getBytes(), null);
                    write("formats", builder.build());
                    offset += 4;
                }
            }
        }
        var record = new SimpleRecord(1, null, new byte[8]);
        write("formats", MemoryRecords.withIdempotentRecords(offset, Compression.NONE, 1, (short) 0, Integer.MAX_VALUE - 1, 0, record, record, record));
    }

    static void control() throws Exception {
        write("control", MemoryRecords.withLeaderChangeMessage(0, 1, 1, ByteBuffer.allocate(999), filled(new LeaderChangeMessage()).setVersion((short) 0)
            .setVoters(List.of(new LeaderChangeMessage.Voter().setVoterId(1))).setGrantingVoters(List.of())));
        write("control", MemoryRecords.withSnapshotHeaderRecord(1, 1, 1, ByteBuffer.allocate(999), filled(new SnapshotHeaderRecord()).setVersion((short) 0)));
        write("control", MemoryRecords.withKRaftVersionRecord(2, 1, 1, ByteBuffer.allocate(999), filled(new KRaftVersionRecord()).setVersion((short) 0)));
        write("control", MemoryRecords.withVotersRecord(3, 1, 1, ByteBuffer.allocate(999), filled(new VotersRecord()).setVersion((short) 0)));
        write("control", MemoryRecords.withSnapshotFooterRecord(4, 1, 1, ByteBuffer.allocate(999), new SnapshotFooterRecord()));
        write("control", MemoryRecords.withEndTransactionMarker(5, 1, 1, 9, (short) 2, new EndTransactionMarker(ControlRecordType.ABORT, 4)));
    }

    /** Each type of a coordinator's records: at its defaults in every version, filled in, deleted, and from the future. */
    static void everyType(String log, String coordinator) throws Exception {
        Class<?> types = Class.forName("org.apache.kafka.coordinator." + coordinator + ".generated.CoordinatorRecordType");
        for (Object type : types.getEnumConstants()) {
            byte[] key = key(filled((ApiMessage) types.getMethod("newRecordKey").invoke(type)));
            ApiMessage value = (ApiMessage) types.getMethod("newRecordValue").invoke(type);
            for (int version = 0; version <= value.highestSupportedVersion(); version++) add(log, key, stored(version, value));
            for (int round = 0; round < 4; round++) add(log, key, stored(value.highestSupportedVersion(), filled(value)));
            add(log, key, null);
            add(log, key, new byte[] {0, 99});
            add(log, key, new byte[1]);
        }
        add(log, new byte[] {1, 1}, null);
        add(log, new byte[1], null);
    }

    static void metadata() throws Exception {
        for (MetadataRecordType type : MetadataRecordType.values()) {
            ApiMessage message = type.newMetadataRecord();
            for (int round = message.lowestSupportedVersion(); round < message.highestSupportedVersion() + 5; round++) {
                int version = Math.min(round, message.highestSupportedVersion());
                byte[] body = stored(version, round > version ? filled(message) : message);
                add("metadata", null, ByteBuffer.allocate(body.length + 1).put((byte) 1).put((byte) type.id())
                    .put((byte) version).put(body, 2, body.length - 2).array());
            }
        }
        for (String hex : List.of("", "00", "02", "01", "0163", "016300", "010200", "0114000000", "01ffff7f")) {
            add("metadata", null, HexFormat.of().parseHex(hex));
        }
    }

    /** In the versions that Kafka 3.4 knows. */
    static void oldForms() throws Exception {
        byte[] offsetKey = key(new OffsetCommitKey().setGroup("billing").setTopic("orders").setPartition(3));
        for (int version = 0; version < 4; version++) {
            add("old-groups", offsetKey, stored(version, new OffsetCommitValue().setOffset(42).setMetadata("m".repeat(version))));
            for (String type : List.of("consumer", "connect", "")) {
                var group = new GroupMetadataValue().setProtocolType(type).setGeneration(version).setProtocol(null);
                for (int number = 0; number < version * 7 && !type.isEmpty(); number++) {
                    var partitions = List.of(new TopicPartition("orders", number), new TopicPartition("orders", 99), new TopicPartition("b", 0));
                    var userData = number % 3 == 0 ? null : ByteBuffer.wrap(new byte[] {0, (byte) (number / 2)});
                    group.setProtocol("range").members().add(new GroupMetadataValue.MemberMetadata().setMemberId("m\"" + RANDOM.nextLong())
                        .setSubscription(bytes(ConsumerProtocol.serializeSubscription(new Subscription(List.of("orders")), (short) version)))
                        .setAssignment(bytes(ConsumerProtocol.serializeAssignment(new Assignment(partitions, userData)))));
                }
                add("old-groups", key(new GroupMetadataKey().setGroup("billing")), stored(version, group));
            }
        }
        add("old-groups", offsetKey, null);
        add("old-groups", key(new GroupMetadataKey().setGroup("billing")), null);
        byte[] transactionKey = key(new TransactionLogKey().setTransactionalId("txn-1"));
        for (int status = 0; status < 8; status++) {
            var value = new TransactionLogValue().setProducerId(7).setTransactionStatus((byte) status).setTransactionTimeoutMs(5);
            for (int topic = 0; topic < status; topic++) {
                value.transactionPartitions().add(new TransactionLogValue.PartitionsSchema().setTopic("t" + RANDOM.nextInt()).setPartitionIds(List.of(0, 5, 17, 2)));
            }
            add("old-transactions", transactionKey, stored(0, value));
        }
        add("old-transactions", transactionKey, null);
    }

    static <T> T filled(T message) throws Exception {
        for (Field field : message.getClass().getDeclaredFields()) {
            // Private fields are links and unknown tags. An expiry exists only in an old version.
            if (field.getModifiers() != 0 || field.getName().equals("expireTimestamp")) continue;
            field.setAccessible(true);
            boolean isNull = NULLABLE_TAGS.contains(field.getName()) && RANDOM.nextBoolean();
            field.set(message, isNull ? null : any(field.getGenericType()));
        }
        return message;
    }

    @SuppressWarnings("unchecked")
    static Object any(Type type) throws Exception {
        if (type instanceof ParameterizedType list) return several(new ArrayList<>(), list);
        Class<?> own = (Class<?>) type;
        return switch (own.getSimpleName().toLowerCase()) {
            case "boolean" -> RANDOM.nextBoolean();
            case "byte" -> (byte) RANDOM.nextInt(-1, 9);
            case "short" -> (short) RANDOM.nextInt();
            case "int", "integer" -> RANDOM.nextInt(65536);
            case "long" -> RANDOM.nextLong();
            case "double" -> RANDOM.nextInt(9999) * Math.pow(10, RANDOM.nextInt(8)) / 1024;
            case "string" -> "\"\\/\b\t\n\f\r\u000b\u001f\u007fé😀" + RANDOM.nextInt();
            case "uuid" -> new Uuid(RANDOM.nextLong(), RANDOM.nextLong());
            case "byte[]" -> new byte[] {-5, -1, (byte) RANDOM.nextInt(), 0};
            default -> {
                Object made = own.getConstructor().newInstance();
                yield made instanceof Collection ? several((Collection<Object>) made, (ParameterizedType) own.getGenericSuperclass()) : filled(made);
            }
        };
    }

    static Object several(Collection<Object> items, ParameterizedType type) throws Exception {
        for (int count = RANDOM.nextInt(3); count > 0; count--) items.add(any(type.getActualTypeArguments()[0]));
        return items;
    }
}
