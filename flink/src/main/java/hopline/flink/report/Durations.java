package hopline.flink.report;

import hopline.flink.trace.Times;
import java.util.TreeMap;

/**
 * Durations in milliseconds, counted by their value rounded to three significant digits: within 0.5%, and exact below
 * a second. They add up in any order, and a negative count takes one out again.
 */
public final class Durations {
    public record Bucket(long count, long min, long max) {}

    public double sum;
    public TreeMap<Long, Bucket> buckets = new TreeMap<>();

    void add(long ms, int count) {
        sum += (double) ms * count;
        buckets.merge(round(ms), new Bucket(count, ms, ms), Durations::merged);
    }

    void add(Durations other) {
        sum += other.sum;
        other.buckets.forEach((value, bucket) -> buckets.merge(value, bucket, Durations::merged));
    }

    public long count() {
        return buckets.values().stream().mapToLong(Bucket::count).sum();
    }

    public Long min() {
        return buckets.isEmpty() ? null : buckets.firstEntry().getValue().min;
    }

    public Long max() {
        return buckets.isEmpty() ? null : buckets.lastEntry().getValue().max;
    }

    /** The value at rank ceil(percent / 100 · n), or null when there is none. */
    public Double percentile(int percent) {
        long count = count();
        long rank = (count * percent + 99) / 100;
        long seen = 0;
        for (var entry : buckets.entrySet()) {
            seen += entry.getValue().count;
            if (seen >= rank) {
                return (double)
                        (rank == 1 ? min() : rank == count ? max() : Math.max(min(), Math.min(max(), entry.getKey())));
            }
        }
        return null;
    }

    /** Null, which removes the bucket, when nothing is left in it. */
    private static Bucket merged(Bucket one, Bucket other) {
        long count = one.count + other.count;
        return count == 0 ? null : new Bucket(count, Math.min(one.min, other.min), Math.max(one.max, other.max));
    }

    private static long round(long ms) {
        long unit = 1;
        for (long rest = ms; rest >= 1000 || rest <= -1000; rest /= 10) {
            unit *= 10;
        }
        return Times.plus(ms, Long.signum(ms) * (unit / 2)) / unit * unit;
    }
}
