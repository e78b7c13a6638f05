package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Hop;
import hopline.flink.record.Fact.Label;
import hopline.flink.record.Fact.Stamp;
import hopline.flink.record.Key;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Which record of a trace descends from which, by hop id and hop list and never by clock. */
final class Lineage {
    interface Visitor {
        /**
         * @param record the ancestor's index in the trace's records
         * @param hop the index of its hop in the descendant's hop list, or -1 when the list does not show the descent
         * @param copied the descendant is an unstamped copy of it
         */
        void visit(int record, int hop, boolean copied);
    }

    /** Where the count has stopped, only the hops before tell one {@code lap} of a loop from the next. */
    private record Identity(long value, String topic, String service, Long hopCount, Key key, List<Hop> lap) {}

    private final List<Fact> records;
    private final Map<Hop, List<Integer>> byHop = new HashMap<>();
    private final int[] originals;
    private boolean anyListless;

    Lineage(List<Fact> records) {
        this.records = records;
        originals = new int[records.size()];
        Map<Identity, Integer> firsts = new HashMap<>();
        for (int index = 0; index < originals.length; index++) {
            Fact record = records.get(index);
            Stamp stamp = record.stamp();
            originals[index] = index;
            if (stamp == null) {
                continue;
            }
            List<Hop> hops = stamp.hops();
            anyListless |= hops.isEmpty();
            byHop.computeIfAbsent(stamp.ownHop(), hop -> new ArrayList<>(1)).add(index);
            if (!record.copied()) {
                List<Hop> lap = stamp.hopCountExact() || hops.isEmpty() ? null : hops.subList(0, hops.size() - 1);
                Label label = stamp.label();
                Identity identity = new Identity(
                        stamp.valueHash(), record.topic(), label.service(), label.hopCount(), record.key(), lap);
                originals[index] = firsts.merge(identity, index, Math::min);
            }
        }
    }

    /** The record that this one duplicates, or itself. */
    int original(int record) {
        return originals[record];
    }

    boolean isDuplicate(int record) {
        return originals[record] != record;
    }

    /** Visits every record that {@code fact} comes from. */
    void ancestors(Fact fact, Visitor visitor) {
        if (fact.role() != Fact.Role.LINKED) {
            ownAncestors(fact, visitor);
            return;
        }
        for (int index = 0; index < records.size(); index++) {
            Fact input = records.get(index);
            if (input.at().equals(fact.at())) {
                continue;
            }
            if (fact.linkedParent() == 0) {
                visitor.visit(index, -1, false);
            } else if (input.stamp().ownId() == fact.linkedParent()) {
                visitor.visit(index, -1, false);
                ownAncestors(input, (record, hop, copied) -> visitor.visit(record, -1, false));
            }
        }
    }

    private void ownAncestors(Fact fact, Visitor visitor) {
        Stamp stamp = fact.stamp();
        List<Hop> hops = stamp.hops();
        // The id of the hop in hand, for as long as the chain of parents can be followed.
        long known = 0;
        for (int index = hops.size() - 1; index >= 0; index--) {
            long parent = 0;
            if (stamp.ids() != null && stamp.ids().index() == index) {
                known = stamp.ids().id();
                parent = stamp.ids().parent();
            }
            boolean copied = index == hops.size() - 1;
            for (int record :
                    copied && !fact.copied() ? List.<Integer>of() : byHop.getOrDefault(hops.get(index), List.of())) {
                Stamp path = records.get(record).stamp();
                long id = path.ownId();
                if (known != 0 && id != 0 && id != known || !leadsTo(path, stamp, index)) {
                    continue;
                }
                if (known != 0 && id == known && parent == 0) {
                    parent = path.ids().parent();
                }
                if (!copied || mayBeCopied(records.get(record), fact)) {
                    visitor.visit(record, index, copied);
                }
            }
            known = parent;
        }
        for (int record = 0; (hops.isEmpty() || anyListless) && record < records.size(); record++) {
            if (hops.isEmpty() || records.get(record).stamp().hops().isEmpty()) {
                byHopCount(fact, record, visitor);
            }
        }
    }

    /** Where either record lacks a hop list, a lower hop count is all that there is to go by. */
    private void byHopCount(Fact fact, int record, Visitor visitor) {
        Fact other = records.get(record);
        Label earlier = other.stamp().label();
        Label later = fact.stamp().label();
        boolean copied = earlier.equals(later);
        boolean descends;
        if (copied) {
            descends = fact.copied() && mayBeCopied(other, fact);
        } else if (earlier.hopCount() != null && later.hopCount() != null) {
            descends = earlier.hopCount() < later.hopCount();
        } else {
            descends = !other.topic().equals(fact.topic());
        }
        if (descends && !other.at().equals(fact.at())) {
            visitor.visit(record, -1, copied);
        }
    }

    /** Whether the hop list of {@code path} is that of {@code later} up to an index, but for evicted hops. */
    private static boolean leadsTo(Stamp path, Stamp later, int index) {
        int evicted = path.hops().size() - (index + 1);
        return (evicted == 0 || evicted > 0 && later.evicted())
                && path.hops()
                        .subList(evicted, path.hops().size())
                        .equals(later.hops().subList(0, index + 1));
    }

    private static boolean mayBeCopied(Fact source, Fact copy) {
        boolean samePartition = source.topic().equals(copy.topic())
                && source.at().partition() == copy.at().partition();
        return !samePartition || source.at().offset() < copy.at().offset();
    }
}
