package hopline.flink.report;

import hopline.flink.trace.Counted;
import hopline.flink.trace.Counted.Delivered;
import hopline.flink.trace.Counted.Read;
import hopline.flink.trace.Counted.Send;
import java.util.HashMap;
import java.util.Map;

/** Adds up changes to traces as changes to rows. */
public final class Tally {
    public final Map<Group, Sums> rows = new HashMap<>();
    /** A trace is added all at once, so its number is enough to count distinct traces exactly. */
    private int added;

    public void add(Counted.Change change) {
        add(change.before(), -1);
        add(change.after(), 1);
    }

    private void add(Counted trace, int sign) {
        added++;
        for (Send send : trace.sends()) {
            count(group("latency", send, send.origin(), null, null), sign).addDuration(send.latencyMs(), sign);
            count(group("coverage", send, send.origin(), null, null), sign);
            count(group("topology", send, send.origin(), send.service(), null), sign);
            count(group("bipartite_topology", send, send.origin(), send.service(), null), sign);
            count(group("hop_distribution", send, null, null, send.hopCount()), sign);
        }
        for (Read read : trace.reads()) {
            Group edge = new Group(
                    "bipartite_topology",
                    read.window(),
                    read.pipeline(),
                    read.origin(),
                    null,
                    read.topic(),
                    read.consumer(),
                    null,
                    null);
            if (read.marked()) {
                count(edge, sign);
            } else {
                Sums sums = rows.computeIfAbsent(edge, group -> new Sums());
                sums.unmarkedRecords += sign;
                sums.unmarkedTraces += sums.isNew(added) ? sign : 0;
            }
        }
        for (Delivered step : trace.delivered()) {
            Sums sums = count(
                    new Group(
                            "delivery",
                            step.window(),
                            step.pipeline(),
                            null,
                            null,
                            step.topic(),
                            step.service(),
                            step.next(),
                            null),
                    sign);
            sums.fates[step.fate().ordinal()] += sign;
            sums.duplicates += step.duplicated() ? sign : 0;
            sums.addDuration(step.durationMs(), sign);
        }
    }

    private static Group group(String report, Send send, String origin, String producer, Long hopCount) {
        return new Group(report, send.window(), send.pipeline(), origin, producer, send.topic(), null, null, hopCount);
    }

    private Sums count(Group group, int sign) {
        Sums sums = rows.computeIfAbsent(group, key -> new Sums());
        sums.records += sign;
        sums.traces += sums.isNew(added) ? sign : 0;
        return sums;
    }
}
