package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Label;
import hopline.flink.record.Fact.Marker;
import hopline.flink.record.Fact.Position;
import hopline.flink.record.Fact.Stamp;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Which record each consume marker stands for. */
final class Markers {
    /** A consumer and the send that it read: all that a marker of the Java library says. */
    private record Reading(String consumer, Send send, Long hopCount) {}

    private record Send(String service, String topic) {
        Send(Label label) {
            this(label.service(), label.topic());
        }
    }

    private Markers() {}

    static void attach(Trace trace, Lineage lineage, List<List<Claim>> byRecord) {
        if (trace.markers.isEmpty()) {
            return;
        }
        Map<Position, Integer> positions = new HashMap<>();
        for (int index = 0; index < trace.records.size(); index++) {
            positions.put(trace.records.get(index).at(), index);
        }
        Map<Reading, List<Long>> vague = new HashMap<>();
        // A marker outlives the record that it stands for when that record's topic is deleted and made again.
        Set<Send> vanished = new HashSet<>();
        for (Fact fact : trace.markers) {
            Marker marker = fact.marker();
            Send send = new Send(marker.label());
            vanished.add(send);
            Integer record = positions.get(marker.of());
            if (record != null) {
                byRecord.get(lineage.original(record)).forEach(claim -> note(claim, marker, fact.timestamp()));
            } else if (marker.of() == null && !marker.fetchedOnly()) {
                vague.computeIfAbsent(
                                new Reading(
                                        marker.consumer(), send, marker.label().hopCount()),
                                reading -> new ArrayList<>())
                        .add(fact.timestamp());
            }
        }
        trace.records.forEach(record -> vanished.remove(new Send(record.stamp().label())));
        Map<Reading, List<Claim>> siblings = new HashMap<>();
        for (List<Claim> own : byRecord) {
            for (Claim claim : own) {
                String service = claim.step.service();
                claim.outputMarked =
                        claim.step.next().stream().anyMatch(topic -> vanished.contains(new Send(service, topic)));
                Stamp stamp = claim.record.stamp();
                Long listed = stamp.hops().isEmpty()
                        ? stamp.label().hopCount()
                        : Long.valueOf(stamp.hops().size());
                siblings.computeIfAbsent(
                                new Reading(service, new Send(stamp.label()), listed), reading -> new ArrayList<>())
                        .add(claim);
            }
        }
        vague.forEach((reading, times) -> shareOut(times, siblings.getOrDefault(reading, List.of())));
    }

    private static void note(Claim claim, Marker marker, long time) {
        if (claim.step.service().equals(marker.consumer()) && !marker.fetchedOnly()) {
            claim.marker = Claim.earlier(claim.marker, time);
        }
    }

    /**
     * Markers with no offset fit every sibling of the record that was read. They count only when there are enough for
     * all, and then go to the siblings in order.
     */
    private static void shareOut(List<Long> times, List<Claim> claims) {
        Map<Position, Integer> turns = new HashMap<>();
        claims.forEach(claim -> turns.putIfAbsent(claim.record.at(), turns.size()));
        if (times.size() >= turns.size()) {
            claims.forEach(
                    claim -> claim.marker = Claim.earlier(claim.marker, times.get(turns.get(claim.record.at()))));
        }
    }
}
