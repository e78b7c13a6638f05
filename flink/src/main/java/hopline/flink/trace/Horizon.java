package hopline.flink.trace;

/**
 * The job's windows, and how long it remembers.
 *
 * @param fromMs the start of the first window that is reported; records from before it are only evidence
 * @param latenessMs how long a finished trace is kept after its last record and that record's window
 * @param retentionMs how long an unfinished trace is kept after its last record, and a row after its window
 */
public record Horizon(long windowMs, long fromMs, long latenessMs, long retentionMs) {
    /** Timers are rounded up to this, so that a trace is judged, and a row written, at most this often. */
    public static final long TICK_MS = 5_000;

    /** The first tick after {@code time}. */
    public static long tickAfter(long time) {
        return Times.plus(Times.floor(time, TICK_MS), TICK_MS);
    }

    public long windowEnd(long start) {
        return Times.plus(start, windowMs);
    }

    /** When a window's rows take no more changes. */
    public long closes(long start) {
        return Times.plus(windowEnd(start), retentionMs);
    }

    long window(long time) {
        return Times.floor(time, windowMs);
    }
}
