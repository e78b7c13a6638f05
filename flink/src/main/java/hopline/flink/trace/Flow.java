package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Hop;
import hopline.flink.record.Fact.Label;
import hopline.flink.record.Fact.Marker;
import hopline.flink.record.Fact.Stamp;
import hopline.flink.trace.Counted.Read;
import hopline.flink.trace.Counted.Send;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** What a trace adds to the six reports that count records. */
final class Flow {
    private record Input(Object record, String service) {}

    private final Trace trace;
    private final Horizon horizon;
    private final List<Fact> copies = new ArrayList<>();
    private final List<Read> reads = new ArrayList<>();

    Flow(Trace trace, Horizon horizon) {
        this.trace = trace;
        this.horizon = horizon;
        for (Fact record : trace.records) {
            if (record.copied()) {
                copies.add(record);
            }
        }
    }

    List<Send> sends() {
        List<Send> sends = new ArrayList<>();
        for (Fact record : trace.records) {
            Label label = trace.label(record);
            // Past the first hop, a timestamp from before the record's own hop was copied from its input.
            boolean later = label.hopCount() != null && label.hopCount() > 1;
            long time = later ? Math.max(record.timestamp(), record.arrival()) : record.timestamp();
            if (record.timestamp() >= horizon.fromMs()) {
                sends.add(new Send(
                        horizon.window(record.timestamp()),
                        label.pipeline(),
                        label.originService(),
                        label.service(),
                        label.topic(),
                        label.hopCount(),
                        label.originMs() == null ? null : Times.minus(time, label.originMs())));
            }
        }
        return sends;
    }

    /** A service's reads come from its markers, else from what it wrote. Several outputs of one input show one read. */
    List<Read> reads(List<Claim> claims) {
        Set<String> marking = new HashSet<>();
        for (Fact fact : trace.markers) {
            Marker marker = fact.marker();
            String topic = marker.of() == null
                    ? realTopic(marker.consumer(), marker.label().topic())
                    : marker.of().topic();
            add(fact, marker.label(), topic, marker.consumer(), true);
            marking.add(marker.consumer());
        }
        Set<Input> seen = new HashSet<>();
        for (Claim claim : trace.inferred ? claims : List.<Claim>of()) {
            if (claim.answered && seen.add(new Input(claim.record.at(), claim.step.service()))) {
                add(claim.record, trace.label(claim.record), claim.record.topic(), claim.step.service(), false);
            }
        }
        for (Fact record : trace.records) {
            String service = record.stamp() == null || record.copied()
                    ? null
                    : record.stamp().label().service();
            Hop feeder = service == null || marking.contains(service) ? null : feeder(record.stamp());
            if (feeder != null && seen.add(new Input(feeder, service))) {
                add(record, record.stamp().label(), realTopic(service, feeder.topic()), service, false);
            }
        }
        return reads;
    }

    private void add(Fact when, Label label, String topic, String consumer, boolean marked) {
        if (when.timestamp() >= horizon.fromMs()) {
            reads.add(new Read(
                    horizon.window(when.timestamp()),
                    label.pipeline(),
                    label.originService(),
                    topic,
                    consumer,
                    marked));
        }
    }

    /** Headers name the topic of the last stamp, which is not the one read when a copy lies between. */
    private String realTopic(String service, String named) {
        for (Fact copy : copies) {
            if (copy.stamp().label().topic().equals(named)
                    && trace.routes.reads(service, copy.topic())
                    && !trace.routes.reads(service, named)) {
                return copy.topic();
            }
        }
        return named;
    }

    /**
     * The hop that a stamp's sender read, or null. The Java library adds each send to the one list, so the hops just
     * before may be the sender's own earlier sends. They are passed over unless it reads their topic.
     */
    private Hop feeder(Stamp stamp) {
        List<Hop> hops = stamp.hops();
        if (hops.isEmpty()) {
            return feederByCount(stamp.label().hopCount());
        }
        String sender = stamp.ownHop().service();
        for (int index = hops.size() - 2; index >= 0; index--) {
            Hop hop = hops.get(index);
            if (stamp.ownId() != 0
                    || !hop.service().equals(sender)
                    || trace.routes.reads(stamp.label().service(), hop.topic())) {
                return hop;
            }
        }
        return hops.size() > 1 ? hops.get(hops.size() - 2) : null;
    }

    private Hop feederByCount(Long count) {
        return trace.records.stream()
                .filter(record -> count != null
                        && Long.valueOf(count - 1).equals(record.stamp().label().hopCount()))
                .map(record -> new Hop(record.stamp().label().service(), record.topic(), record.timestamp()))
                .findFirst()
                .orElse(null);
    }
}
