package hopline.flink.trace;

import hopline.flink.record.Fact.Position;
import hopline.flink.trace.Counted.Fate;
import hopline.flink.trace.Routes.Step;

/** What became of one record at one step. Only a stuck one has a reason and a detail. */
public record Verdict(Fate fate, Long durationMs, Reason reason, String detail) {
    static final Verdict PENDING = new Verdict(Fate.PENDING, null, null, null);
    static final Verdict UNPROVEN = new Verdict(Fate.UNPROVEN, null, null, null);

    /** The reasons that need no consumer group and no unfinished transaction. */
    public enum Reason {
        DEAD_LETTERED,
        TRACE_BROKEN,
        DROPPED,
        NO_OUTPUT,
        UNKNOWN
    }

    static Verdict done(long arrival, Long time) {
        return new Verdict(Fate.DONE, time == null ? null : Times.minus(time, arrival), null, null);
    }

    static Verdict deadLettered(Position letter) {
        return new Verdict(Fate.DEAD_LETTERED, null, Reason.DEAD_LETTERED, "its dead letter is at " + letter.text());
    }

    static Verdict dropped(Step step) {
        return new Verdict(
                Fate.DROPPED,
                null,
                Reason.DROPPED,
                step.service()
                        + " read it and committed nothing; to Flink, an output that is uncommitted or cannot be read looks the same");
    }

    static Verdict wentElsewhere(Step step, String topic) {
        return stuck(
                Reason.NO_OUTPUT,
                "a marker shows that %s read it; it went to %s and not to %s",
                step.service(),
                topic,
                step.nextLabel());
    }

    static Verdict brokenAtKey(Step step, String topic) {
        return stuck(
                Reason.TRACE_BROKEN,
                "%s has a record with its key but not its trace; %s may not pass the headers on",
                topic,
                step.service());
    }

    static Verdict neverContinued(Step step, String topic) {
        return stuck(
                Reason.TRACE_BROKEN,
                "%s has continued no trace from this partition, and %s has records with no trace or a new one",
                step.service(),
                topic);
    }

    static Verdict unknown(Step step) {
        return stuck(
                Reason.UNKNOWN,
                "no marker old enough shows that %s read it; Flink sees no consumer groups, so ask `hopline why`",
                step.service());
    }

    private static Verdict stuck(Reason reason, String sentence, Object... names) {
        return new Verdict(Fate.PENDING, null, reason, sentence.formatted(names));
    }

    /** The record was read, and nothing in its trace answers it. */
    boolean silent() {
        return reason == Reason.DROPPED || reason == Reason.NO_OUTPUT;
    }
}
