package hopline.flink;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import hopline.flink.record.Fact;
import hopline.flink.report.Group;
import hopline.flink.report.Tally;
import hopline.flink.trace.Following;
import hopline.flink.trace.Settlement;
import hopline.flink.trace.Sign;
import java.io.IOException;
import java.io.InputStream;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.junit.jupiter.api.Test;

/** Savepoints hold these bytes. A change that fails here needs a new version, and must still read the old. */
class CodecTest {
    @Test
    void theStateOfFormatOneIsRead() throws IOException {
        Fact placed = Orders.placed(1000);
        Fact marker = Orders.marker(1010);
        Following.Outcome stuck = Orders.judge(Following.NEW, Orders.routes(null), 0, false, placed, marker);
        Following.Outcome done =
                Orders.judge(stuck.next(), Orders.routes(null), 0, false, placed, Orders.enriched("enriched", 1200));
        Tally tally = new Tally();
        tally.add(done.change());
        Group step = new Group("delivery", 0, "orders", null, null, "placed", "enrich", "enriched", null);
        Map<String, Object> samples = new LinkedHashMap<>();
        samples.put("record", placed);
        samples.put("marker", marker);
        samples.put("following", stuck.next());
        samples.put("change", done.change());
        samples.put(
                "settlement",
                Settlement.NONE.after(stuck.inquiries().get(0).with(List.of(Sign.keyed(Orders.enriched("dlq", 1))))));
        samples.put("part", new Group.Part(step, Orders.MINUTE, tally.rows.get(step)));

        Properties stored = new Properties();
        try (InputStream file = getClass().getResourceAsStream("/format-1.properties")) {
            stored.load(file);
        }
        assertEquals(samples.keySet(), stored.keySet());
        samples.forEach((name, value) -> {
            Object read = Codec.decode(HexFormat.of().parseHex(stored.getProperty(name)), value.getClass());
            assertArrayEquals(Codec.encode(value), Codec.encode(read), name);
        });
    }

    @Test
    void aNewerFormatIsRefusedByName() {
        Exception refusal = assertThrows(IllegalStateException.class, () -> Codec.decode(new byte[] {2}, Fact.class));
        assertTrue(refusal.getMessage().contains("format 2"), refusal.getMessage());
    }
}
