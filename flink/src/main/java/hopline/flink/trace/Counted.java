package hopline.flink.trace;

import java.util.List;

/** What one trace adds to the windowed reports. A window goes by its start. */
public record Counted(List<Send> sends, List<Read> reads, List<Delivered> delivered) {
    public static final Counted NOTHING = new Counted(List.of(), List.of(), List.of());

    /** Takes {@code before} out of the reports, and puts {@code after} in. */
    public record Change(Counted before, Counted after) {}

    public record Send(
            long window, String pipeline, String origin, String service, String topic, Long hopCount, Long latencyMs) {}

    /** @param marked a marker shows it; otherwise a hop that the consumer added does */
    public record Read(long window, String pipeline, String origin, String topic, String consumer, boolean marked) {}

    /** One trace at one step. */
    public record Delivered(
            long window,
            String pipeline,
            String topic,
            String service,
            String next,
            Fate fate,
            Long durationMs,
            boolean duplicated) {
        /** With one more of the trace's records. */
        Delivered and(Fate otherFate, Long otherMs) {
            Long longest = durationMs == null || otherMs != null && otherMs > durationMs ? otherMs : durationMs;
            Fate first = otherFate.compareTo(fate) < 0 ? otherFate : fate;
            return new Delivered(window, pipeline, topic, service, next, first, longest, duplicated);
        }
    }

    /** A trace counts under the first of these that one of its records has. */
    public enum Fate {
        DEAD_LETTERED,
        DROPPED,
        PENDING,
        UNPROVEN,
        DONE
    }

    static Counted of(Delivered delivered) {
        return delivered == null ? NOTHING : new Counted(List.of(), List.of(), List.of(delivered));
    }
}
