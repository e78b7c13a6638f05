package hopline.flink.report;

import java.util.Objects;

/**
 * A row's grouping columns. What a report does not group by is null.
 *
 * @param report {@code latency} also serves {@code latency_percentiles}
 * @param consumer for {@code delivery}, the step's service
 */
public record Group(
        String report,
        long window,
        String pipeline,
        String origin,
        String producer,
        String topic,
        String consumer,
        String next,
        Long hopCount) {

    /** Some of a row's sums, on their way to the rest. */
    public record Part(Group group, long windowEnd, Sums.Stored sums) {}

    // A record's own two go through method handles, which are slow until they are compiled. These run for every count.
    @Override
    public boolean equals(Object other) {
        return other instanceof Group that
                && window == that.window
                && report.equals(that.report)
                && Objects.equals(topic, that.topic)
                && Objects.equals(pipeline, that.pipeline)
                && Objects.equals(origin, that.origin)
                && Objects.equals(producer, that.producer)
                && Objects.equals(consumer, that.consumer)
                && Objects.equals(next, that.next)
                && Objects.equals(hopCount, that.hopCount);
    }

    @Override
    public int hashCode() {
        int hash = 31 * report.hashCode() + Long.hashCode(window);
        hash = 31 * (31 * hash + Objects.hashCode(pipeline)) + Objects.hashCode(origin);
        hash = 31 * (31 * hash + Objects.hashCode(producer)) + Objects.hashCode(topic);
        hash = 31 * (31 * hash + Objects.hashCode(consumer)) + Objects.hashCode(next);
        return 31 * hash + Objects.hashCode(hopCount);
    }

    public String edgeType() {
        return consumer == null ? "produce" : "consume";
    }

    /** The row's key on its topic. */
    public String key(long windowEnd) {
        RowKey key = new RowKey()
                .with("window_start", window)
                .with("window_end", windowEnd)
                .with("pipeline", pipeline);
        switch (report) {
            case "latency" -> key.with("origin_service", origin).with("this_topic", topic);
            case "topology" ->
                key.with("origin_service", origin)
                        .with("producer_service", producer)
                        .with("topic", topic);
            case "bipartite_topology" ->
                key.with("edge_type", edgeType())
                        .with("producer_service", producer)
                        .with("topic", topic)
                        .with("consumer_service", consumer)
                        .with("origin_service", origin);
            case "hop_distribution" -> key.with("this_topic", topic).with("hop_count", shownHopCount(hopCount));
            case "coverage" -> key.with("this_topic", topic).with("origin_service", origin);
            case "delivery" ->
                key.with("topic", topic).with("service", consumer).with("next_topic", next);
            default -> throw new IllegalStateException("no such report: " + report);
        }
        return key.toString();
    }

    /** The column has 32 bits. */
    public static Integer shownHopCount(Long count) {
        return count == null ? null : (int) Math.min(count, Integer.MAX_VALUE);
    }
}
