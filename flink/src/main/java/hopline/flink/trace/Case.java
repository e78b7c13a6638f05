package hopline.flink.trace;

import hopline.flink.record.Fact.Label;
import hopline.flink.record.Fact.Position;
import hopline.flink.record.Key;
import hopline.flink.trace.Counted.Delivered;
import hopline.flink.trace.Routes.Step;

/**
 * A trace that is stuck at a step, by what the trace itself shows. Records of other traces may yet explain it.
 *
 * @param certain what the step's other records and its dead letters add to delivery
 * @param earliest the record that gives the row of stuck_trace
 * @param doubted the record that is looked up; null when all that are stuck are dead letters
 */
public record Case(
        String trace, Step step, long skewMs, Delivered certain, Stuck earliest, Stuck doubted, long judgedAt) {
    public record Stuck(
            Position at,
            long timestamp,
            long arrival,
            Key key,
            Key correlation,
            Label label,
            boolean inferred,
            Verdict verdict) {}

    /** The address under which signs of this kind are filed for it, or null if none of those can matter. */
    public String address(Sign.Filing filing) {
        if (doubted == null || doubted.inferred) {
            return null;
        }
        return switch (filing) {
            case ID -> doubted.correlation == null ? null : doubted.correlation.id();
            case KEY -> doubted.key != null && doubted.verdict.silent() ? doubted.key.id() : null;
            case STEP -> doubted.verdict.silent() ? step.id() : null;
        };
    }
}
