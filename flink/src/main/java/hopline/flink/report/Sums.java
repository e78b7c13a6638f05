package hopline.flink.report;

import hopline.flink.report.Durations.Bucket;
import hopline.flink.trace.Counted.Fate;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What some traces add to one row. Sums add up in any order, and a negative count takes out again. */
public final class Sums {
    /**
     * @param unmarkedRecords of a consume edge: the records by the consumer's hops, which stand in where it wrote no marker
     * @param fates traces by {@link Fate}
     */
    public record Stored(
            long records,
            long traces,
            long unmarkedRecords,
            long unmarkedTraces,
            long duplicates,
            List<Long> fates,
            Durations durations) {
        public long shownRecords() {
            return records > 0 ? records : unmarkedRecords;
        }

        public long shownTraces() {
            return records > 0 ? traces : unmarkedTraces;
        }

        public long traces(Fate fate) {
            return fates.get(fate.ordinal());
        }
    }

    public long records;
    long traces;
    long unmarkedRecords;
    long unmarkedTraces;
    long duplicates;
    final long[] fates = new long[Fate.values().length];

    private double sumMs;
    private final Map<Long, Bucket> buckets = new HashMap<>();
    private int lastTrace;

    public void add(Stored other) {
        records += other.records;
        traces += other.traces;
        unmarkedRecords += other.unmarkedRecords;
        unmarkedTraces += other.unmarkedTraces;
        duplicates += other.duplicates;
        for (int fate = 0; fate < fates.length; fate++) {
            fates[fate] += other.fates.get(fate);
        }
        sumMs += other.durations.sum();
        other.durations.buckets().forEach(this::add);
    }

    public Stored stored() {
        List<Long> byFate = new ArrayList<>(fates.length);
        for (long count : fates) {
            byFate.add(count);
        }
        Durations durations = new Durations(sumMs, new ArrayList<>(buckets.values()));
        return new Stored(records, traces, unmarkedRecords, unmarkedTraces, duplicates, byFate, durations);
    }

    /** A null is no duration. */
    void addDuration(Long ms, int count) {
        if (ms != null) {
            sumMs += (double) ms * count;
            add(new Bucket(count, ms, ms));
        }
    }

    /** Whether the trace of this number, from 1, adds to the row for the first time. Traces come one after another. */
    boolean isNew(int trace) {
        boolean isNew = trace != lastTrace;
        lastTrace = trace;
        return isNew;
    }

    private void add(Bucket bucket) {
        buckets.merge(bucket.value(), bucket, Bucket::merged);
    }
}
