package hopline.flink.trace;

import hopline.flink.trace.Counted.Delivered;
import java.util.List;
import java.util.Objects;

/**
 * What the reports say of a stuck step, after the latest inquiry.
 *
 * @param delivered null once the case is withdrawn
 * @param verdict that of the row of stuck_trace; null when there is none
 */
public record Settlement(Inquiry inquiry, Delivered delivered, Verdict verdict) {
    public static final Settlement NONE =
            new Settlement(new Inquiry("", Long.MIN_VALUE, null, false, List.of()), null, null);

    /** Signs expire, but what they once explained stays explained. */
    public Settlement after(Inquiry next) {
        Case doubt = next.doubt();
        if (next.version() < inquiry.version()) {
            return this;
        }
        if (doubt == null) {
            return new Settlement(next, null, null);
        }
        if (doubt.doubted() == null) {
            return new Settlement(
                    next, doubt.certain(), next.last() ? null : doubt.earliest().verdict());
        }
        Case.Stuck before = inquiry.doubt() == null ? null : inquiry.doubt().doubted();
        Inquiry informed =
                before != null && before.at().equals(doubt.doubted().at()) ? next.with(inquiry.signs()) : next;
        Verdict found = informed.verdict();
        Verdict shown = doubt.earliest().equals(doubt.doubted())
                ? found
                : doubt.earliest().verdict();
        Delivered sum = doubt.certain().and(found.fate(), found.durationMs());
        return new Settlement(informed, sum, next.last() || shown.reason() == null ? null : shown);
    }

    /** Null when delivery stays as it was. */
    public Counted.Change changeSince(Settlement before) {
        // What a forgotten trace added stays, though a later one has its id.
        Delivered counted = before.inquiry.last() && this != before ? null : before.delivered;
        return Objects.equals(counted, delivered)
                ? null
                : new Counted.Change(Counted.of(counted), Counted.of(delivered));
    }

    /** A row is not written again merely because it has been stuck for longer. */
    public boolean sameRow(Settlement before) {
        return Objects.equals(before.verdict, verdict)
                && (verdict == null
                        || before.inquiry
                                .doubt()
                                .earliest()
                                .at()
                                .equals(inquiry.doubt().earliest().at()));
    }

    /** Nothing more is expected, and this is kept only to turn away an inquiry that was overtaken. */
    public boolean closed() {
        return inquiry.last() || inquiry.doubt() == null;
    }
}
