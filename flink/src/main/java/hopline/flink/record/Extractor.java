package hopline.flink.record;

import hopline.flink.record.Fact.Position;
import hopline.flink.record.Fact.Role;
import hopline.flink.record.Text.BadHeader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Turns a record into its fact, and says under which ids to file it. */
public final class Extractor {
    /** Begins a correlation id, which may look like a trace id. */
    private static final String INFERRED = "~";

    /** Records on the topics that match the pattern {@code topics} have their id where {@code by} says. */
    public record Rule(String topics, String by) {}

    public record Filing(String id, Fact fact) {}

    /**
     * @param filings none when the record has no trace
     * @param fresh it is bare or starts a trace: what a service writes when it fails to continue one
     * @param omitsLinks it has more inputs than its header could link
     */
    public record Extracted(Fact fact, List<Filing> filings, boolean fresh, boolean omitsLinks, boolean badHeader) {}

    private final List<Rule> rules;
    private final Keys keys;
    private final Map<String, Optional<Correlation>> byTopic = new HashMap<>();

    /** The first rule that fits a topic counts. */
    public Extractor(List<Rule> rules, Keys keys) {
        this.rules = rules;
        this.keys = keys;
    }

    public Extracted extract(Position at, long timestamp, byte[] key, byte[] value, Map<String, byte[]> values) {
        Headers headers = new Headers(values, value == null ? 0 : Keys.hash(value));
        Correlation correlation = headers.marker == null ? correlation(at.topic()) : null;
        byte[] id = correlation == null ? null : correlation.id(key, value, values);
        Position source = null;
        try {
            source = Sources.of(values);
        } catch (BadHeader fault) {
            headers.bad = true;
        }
        Fact fact = new Fact(
                Role.MEMBER,
                0,
                at,
                timestamp,
                key == null ? null : keys.ofKey(key),
                id == null ? null : keys.ofId(id, correlation.kind()),
                source,
                headers.stamp,
                headers.marker);
        List<Filing> filings = new ArrayList<>(1);
        if (headers.trace != null) {
            filings.add(new Filing(headers.trace, fact));
            headers.links.forEach(link -> filings.add(new Filing(link.trace(), fact.as(Role.LINKED, link.parent()))));
        }
        if (id != null) {
            filings.add(new Filing(
                    INFERRED + fact.correlation().id(), headers.trace == null ? fact : fact.as(Role.GUEST, 0)));
        }
        return new Extracted(fact, filings, fresh(fact, headers), headers.omitsLinks, headers.bad);
    }

    private static boolean fresh(Fact fact, Headers headers) {
        if (headers.trace == null) {
            return !headers.notSampled;
        }
        boolean first = fact.stamp() != null
                && Long.valueOf(1).equals(fact.stamp().label().hopCount());
        return first && headers.links.isEmpty() && !fact.copied();
    }

    private Correlation correlation(String topic) {
        return byTopic.computeIfAbsent(
                        topic,
                        name -> rules.stream()
                                .filter(rule -> name.matches(rule.topics))
                                .findFirst()
                                .map(rule -> Correlation.parse(rule.by)))
                .orElse(null);
    }
}
