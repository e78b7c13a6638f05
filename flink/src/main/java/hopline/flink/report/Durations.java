package hopline.flink.report;

import hopline.flink.trace.Times;
import java.util.Comparator;
import java.util.List;

/**
 * Durations in milliseconds, counted by their value rounded to three significant digits: within 0.5%, and exact below
 * a second.
 *
 * @param buckets in no order
 */
public record Durations(double sum, List<Bucket> buckets) {
    public record Bucket(long count, long min, long max) {
        /** What its durations are rounded to. */
        long value() {
            long unit = 1;
            for (long rest = min; rest >= 1000 || rest <= -1000; rest /= 10) {
                unit *= 10;
            }
            return Times.plus(min, Long.signum(min) * (unit / 2)) / unit * unit;
        }

        /** Null, which removes the bucket, when nothing is left in it. */
        Bucket merged(Bucket other) {
            long both = count + other.count;
            return both == 0 ? null : new Bucket(both, Math.min(min, other.min), Math.max(max, other.max));
        }
    }

    public long count() {
        return buckets.stream().mapToLong(Bucket::count).sum();
    }

    public Long min() {
        return buckets.stream().map(Bucket::min).min(Long::compare).orElse(null);
    }

    public Long max() {
        return buckets.stream().map(Bucket::max).max(Long::compare).orElse(null);
    }

    /** The value at rank ceil(percent / 100 · n), or null when there is none. */
    public Double percentile(int percent) {
        long count = count();
        long rank = (count * percent + 99) / 100;
        long seen = 0;
        for (Bucket bucket :
                buckets.stream().sorted(Comparator.comparingLong(Bucket::min)).toList()) {
            seen += bucket.count;
            if (seen >= rank) {
                return (double)
                        (rank == 1 ? min() : rank == count ? max() : Math.max(min(), Math.min(max(), bucket.value())));
            }
        }
        return null;
    }
}
