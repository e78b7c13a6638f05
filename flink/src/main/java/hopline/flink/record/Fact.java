package hopline.flink.record;

import java.util.Comparator;
import java.util.List;

/**
 * All that the job knows of one committed record. It has a stamp, a marker or neither. Any field of an object type
 * but {@code role} and {@code at} may be null.
 *
 * @param linkedParent for {@link Role#LINKED}, the hop id of the input that it links; 0 if it names none
 * @param source the record that this one says it is a dead letter or a retry of
 */
public record Fact(
        Role role,
        long linkedParent,
        Position at,
        long timestamp,
        Key key,
        Key correlation,
        Position source,
        Stamp stamp,
        Marker marker) {

    /** Stands for a name that no header or route gives. */
    public static final String UNKNOWN = "unknown";

    /** Orders records the same way however they were read. */
    public static final Comparator<Fact> ORDER = Comparator.comparingLong(Fact::timestamp)
            .thenComparingLong(
                    fact -> fact.stamp == null || fact.stamp.label.hopCount == null ? -1 : fact.stamp.label.hopCount)
            .thenComparing(Fact::at, Position.ORDER);

    /** Why a fact is filed under an id. */
    public enum Role {
        /** It belongs to this trace. */
        MEMBER,
        /** It belongs to another trace, and links a record of this one. */
        LINKED,
        /** It has headers of its own, and shares this correlation id. */
        GUEST
    }

    public record Position(String topic, int partition, long offset) {
        public static final Comparator<Position> ORDER = Comparator.comparingInt(Position::partition)
                .thenComparingLong(Position::offset)
                .thenComparing(Position::topic);

        public String text() {
            return topic + "-" + partition + "@" + offset;
        }
    }

    /** The scalar headers, which describe one send. A marker repeats those of the record that it stands for. */
    public record Label(
            Long originMs, String originService, String pipeline, String service, String topic, Long hopCount) {
        public Label on(String otherTopic, String otherService) {
            return new Label(originMs, originService, pipeline, otherService, otherTopic, hopCount);
        }
    }

    public record Hop(String service, String topic, long timeMs) {}

    /** The ids of the hop at {@code index}: an ancestor's, when a service forwarded them stale. 0 is no id. */
    public record HopIds(int index, long id, long parent) {}

    /**
     * @param hopCountExact false when the count has stopped at the length of a full list
     * @param hops empty when only the scalar headers could be read
     */
    public record Stamp(
            Label label, boolean hopCountExact, List<Hop> hops, boolean evicted, HopIds ids, long valueHash) {
        /** The id of the record's own hop, or 0. */
        public long ownId() {
            return ids != null && ids.index + 1 == hops.size() ? ids.id : 0;
        }

        public Hop ownHop() {
            return hops.isEmpty() ? null : hops.get(hops.size() - 1);
        }
    }

    /**
     * @param of the record that was read, when the marker says so
     * @param fetchedOnly a gateway saw it fetched, which does not show that the service took it
     */
    public record Marker(Label label, String consumer, Position of, boolean fetchedOnly) {}

    public String topic() {
        return at.topic;
    }

    /** Its headers were written for another topic, and came here unchanged. */
    public boolean copied() {
        return stamp != null && stamp.label.topic != null && !stamp.label.topic.equals(at.topic);
    }

    /** The time of its own hop, else its timestamp. */
    public long arrival() {
        return stamp == null || stamp.hops.isEmpty() || copied() ? timestamp : stamp.ownHop().timeMs;
    }

    /** As it is filed under an id that it does not belong to. */
    public Fact as(Role otherRole, long parent) {
        return new Fact(otherRole, parent, at, timestamp, null, null, source, stamp, marker);
    }
}
