package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Hop;
import hopline.flink.trace.Counted.Change;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;

/**
 * What has been said of one trace, so that the next judgement can say what changed.
 *
 * @param cases the ids of its open inquiries
 * @param stuckSince when the first of them was opened
 */
public record Following(Counted counted, List<String> cases, long version, long stuckSince) {
    public static final Following NEW = new Following(Counted.NOTHING, List.of(), Long.MIN_VALUE, 0);

    /**
     * The facts of a trace, and when they came.
     *
     * @param begunAt the watermark when the first came
     * @param begunLate that one was behind the watermark, so the rest may be too
     * @param partial earlier ones were forgotten
     * @param full these are forgotten next
     */
    public record Held(
            String id, List<Fact> facts, long begunAt, boolean begunLate, long lastAt, boolean partial, boolean full) {}

    /**
     * @param change null when the counts stay as they were
     * @param due when to judge again though no record comes
     * @param expires when to forget it
     * @param orphaned it continues a trace that was forgotten, and its steps were not judged
     */
    public record Outcome(
            Following next, Change change, List<Inquiry> inquiries, long due, long expires, boolean orphaned) {}

    public Outcome judge(Held held, Routes routes, Horizon horizon, long watermark, BiConsumer<String, Sign> signs) {
        // After a restart the watermark may stand further back than it did.
        long now = Math.max(watermark, version + 1);
        Trace trace = new Trace(held.id, held.facts, routes);
        Lineage lineage = new Lineage(trace.records);
        List<Claim> claims = new ArrayList<>();
        Claim.all(trace, lineage).forEach(claims::addAll);
        for (Claim claim : claims) {
            if (claim.answered && !claim.shared) {
                signs.accept(
                        claim.step.id(),
                        Sign.of(Sign.Kind.CONTINUED, "", claim.record.at().partition()));
            }
        }
        Flow flow = new Flow(trace, horizon);
        List<Counted.Read> reads = flow.reads(claims);
        boolean orphaned = claims.removeIf(claim -> orphan(claim.record, trace, held, horizon));
        Judge.Moment moment = new Judge.Moment(
                now, held.begunLate ? held.begunAt : Long.MIN_VALUE, held.partial, resent(trace, held, horizon));
        Judge judge = new Judge(trace, lineage, claims, horizon, moment);

        boolean finished = judge.cases.isEmpty() && judge.nextChange == Long.MAX_VALUE;
        long keptMs = Times.plus(horizon.windowMs(), horizon.latenessMs());
        long expires = Times.plus(held.lastAt, finished ? keptMs : Math.max(keptMs, horizon.retentionMs()));
        long since = cases.isEmpty() ? now : stuckSince;
        long due = judge.nextChange;
        List<Inquiry> inquiries = new ArrayList<>();
        List<String> open = new ArrayList<>();
        for (Case doubt : judge.cases) {
            String id = held.id + " " + doubt.step().id();
            open.add(id);
            inquiries.add(new Inquiry(id, now, doubt, watermark >= expires || held.full, List.of()));
            // A sign may come later. It is looked for ever less often, but always before it would expire.
            if (doubt.address(Sign.Filing.ID) != null || doubt.address(Sign.Filing.STEP) != null) {
                due = Math.min(due, Times.plus(now, Math.min(Times.minus(now, since), horizon.latenessMs())));
            }
        }
        for (String id : cases) {
            if (!open.contains(id)) {
                inquiries.add(new Inquiry(id, now, null, true, List.of()));
            }
        }
        Counted next = new Counted(flow.sends(), reads, judge.delivered);
        Change change = next.equals(counted) ? null : new Change(counted, next);
        return new Outcome(
                new Following(next, open, now, since),
                change,
                inquiries,
                finished ? Long.MAX_VALUE : Math.min(due, expires),
                expires,
                orphaned);
    }

    /** To go on with a trace whose facts so far are forgotten. What they added stays in the reports. */
    public Following afresh() {
        return new Following(Counted.NOTHING, List.of(), version, 0);
    }

    /** A service rightly passes over a duplicate, and so would seem to drop one whose original was forgotten. */
    private static boolean resent(Trace trace, Held held, Horizon horizon) {
        Fact first = trace.records.isEmpty() || trace.inferred ? null : trace.records.get(0);
        Long origin = first == null ? null : first.stamp().label().originMs();
        long remembered = Times.minus(held.begunAt, horizon.latenessMs());
        return origin != null && origin >= horizon.fromMs() && origin < remembered && first.timestamp() >= remembered;
    }

    /**
     * The record comes of one that the job read so long ago that it must have forgotten it. It may be a duplicate,
     * which would seem dropped by a service that rightly passes over it.
     */
    private static boolean orphan(Fact record, Trace trace, Held held, Horizon horizon) {
        long remembered = Times.minus(held.begunAt, horizon.latenessMs());
        List<Hop> hops = record.stamp() == null ? List.of() : record.stamp().hops();
        for (Hop hop : hops.subList(0, Math.max(0, hops.size() - (record.copied() ? 0 : 1)))) {
            if (hop.timeMs() >= horizon.fromMs()
                    && hop.timeMs() < remembered
                    && trace.routes.places().containsKey(hop.topic())
                    && trace.records.stream().noneMatch(other -> other.topic().equals(hop.topic()))) {
                return true;
            }
        }
        return false;
    }
}
