package hopline.flink.report;

import hopline.flink.trace.Counted.Fate;

/** What some traces add to one row. Sums add up in any order. */
public final class Sums {
    public long records;
    public long traces;
    /** Of a consume edge: the same two, by the consumer's hops. They stand in where it wrote no marker. */
    public long unmarkedRecords;

    public long unmarkedTraces;
    public long duplicates;
    /** Traces by {@link Fate}. */
    public long[] fates = new long[Fate.values().length];

    public Durations durations = new Durations();

    public void add(Sums other) {
        records += other.records;
        traces += other.traces;
        unmarkedRecords += other.unmarkedRecords;
        unmarkedTraces += other.unmarkedTraces;
        duplicates += other.duplicates;
        for (int fate = 0; fate < fates.length; fate++) {
            fates[fate] += other.fates[fate];
        }
        durations.add(other.durations);
    }

    public long shownRecords() {
        return records > 0 ? records : unmarkedRecords;
    }

    public long shownTraces() {
        return records > 0 ? traces : unmarkedTraces;
    }
}
