package hopline.flink;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import hopline.flink.codec.Codec;
import hopline.flink.record.Fact;
import hopline.flink.report.Group;
import hopline.flink.report.Tally;
import hopline.flink.trace.Following;
import hopline.flink.trace.Settlement;
import hopline.flink.trace.Sign;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Savepoints hold these bytes. A change that fails here needs a new version, and must still read the old. */
class CodecTest {
    private record Sample(List<String> texts, Long big, int small, double fraction, Fact.Role role) {}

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
        Map<String, Record> samples = new LinkedHashMap<>();
        samples.put("record", placed);
        samples.put("marker", marker);
        samples.put("judged", new Follow.Judged(List.of(placed, marker), stuck.next()));
        samples.put("signs", new Check.Filed(List.of(Sign.correlated(placed))));
        samples.put("change", done.change());
        samples.put(
                "settlement",
                Settlement.NONE.after(stuck.inquiries().get(0).with(List.of(Sign.keyed(Orders.enriched("dlq", 1))))));
        samples.put(
                "part", new Group.Part(step, Orders.MINUTE, tally.rows.get(step).stored()));

        Properties stored = new Properties();
        try (InputStream file = getClass().getResourceAsStream("/format-1.properties")) {
            stored.load(file);
        }
        assertEquals(samples.keySet(), stored.keySet());
        samples.forEach((name, value) -> assertEquals(
                value, Codec.decode(HexFormat.of().parseHex(stored.getProperty(name)), value.getClass()), name));
    }

    @Test
    void extremesAndMoreTextsThanAreSharedComeBackAsTheyWere() {
        List<String> texts = new ArrayList<>(List.of("", "é🚚\0", "x".repeat(70_000)));
        texts.add(null);
        IntStream.range(0, 300).forEach(number -> texts.add("name " + number % 100));
        List<Sample> samples = List.of(
                new Sample(texts, Long.MIN_VALUE, Integer.MIN_VALUE, -0.5, Fact.Role.GUEST),
                new Sample(List.of("name 7", "name 7"), Long.MAX_VALUE, Integer.MAX_VALUE, 1e300, Fact.Role.MEMBER),
                new Sample(null, null, 0, 0, null));
        byte[] joined = samples.stream().map(Codec::encode).reduce(null, Codec::append);
        assertEquals(samples, Codec.decodeAll(joined, Sample.class));
    }

    @Test
    void aNewerFormatIsRefusedByName() {
        Exception refusal = assertThrows(IllegalStateException.class, () -> Codec.decode(new byte[] {2}, Fact.class));
        assertTrue(refusal.getMessage().contains("format 2"), refusal.getMessage());
    }
}
