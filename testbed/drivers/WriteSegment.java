import java.io.*;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.internal.*;

/** Writes a segment with Kafka's own classes: FILE CODEC BYTES. Prints the committed and the aborted records. */
public class WriteSegment {
    /** About the 16 KiB to which a producer fills a batch by default. */
    static final int BATCH_RECORDS = 70;
    static final int TRANSACTION_BATCHES = 10;
    static final int ABORT_EVERY = 20;
    static final String[] CITIES = {"Lisbon", "Nairobi", "Osaka", "Quito", "Tallinn", "Winnipeg"};
    static final Header[] HEADERS = {new RecordHeader("source", bytes("checkout"))};
    static final Random RANDOM = new Random(1);

    public static void main(String[] arguments) throws IOException {
        Compression compression = Compression.of(arguments[1]).build();
        long size = Long.parseLong(arguments[2]), offset = 0, committed = 0, aborted = 0;
        try (FileChannel file = new FileOutputStream(arguments[0]).getChannel()) {
            for (int transaction = 1; file.position() < size; transaction++) {
                for (int batch = 0; batch < TRANSACTION_BATCHES; batch++) {
                    long first = offset;
                    SimpleRecord[] records = new SimpleRecord[BATCH_RECORDS];
                    Arrays.setAll(records, index -> order(first + index));
                    int sequence = (int) (committed + aborted) + batch * BATCH_RECORDS;
                    MemoryRecords.withTransactionalRecords(first, compression, 7, (short) 0, sequence, 0, records)
                        .writeFullyTo(file);
                    offset += BATCH_RECORDS;
                }
                boolean aborts = transaction % ABORT_EVERY == 0;
                var marker = new EndTransactionMarker(aborts ? ControlRecordType.ABORT : ControlRecordType.COMMIT, 0);
                MemoryRecords.withEndTransactionMarker(offset, time(offset), 0, 7, (short) 0, marker).writeFullyTo(file);
                offset++;
                if (aborts) {
                    aborted += TRANSACTION_BATCHES * BATCH_RECORDS;
                } else {
                    committed += TRANSACTION_BATCHES * BATCH_RECORDS;
                }
            }
            file.force(false);
        }
        System.out.println(committed + " " + aborted);
    }

    static SimpleRecord order(long offset) {
        String value = "{\"id\":\"" + id() + "\",\"customer\":\"" + id() + "\",\"payment\":\"" + id()
            + "\",\"city\":\"" + CITIES[RANDOM.nextInt(CITIES.length)] + "\",\"cents\":" + RANDOM.nextInt(100_000)
            + ",\"status\":\"placed\"}";
        return new SimpleRecord(time(offset), bytes("order-" + offset), bytes(value), HEADERS);
    }

    static UUID id() {
        return new UUID(RANDOM.nextLong(), RANDOM.nextLong());
    }

    static long time(long offset) {
        return 1_780_000_000_000L + offset;
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }
}
