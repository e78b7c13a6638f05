package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Label;
import hopline.flink.trace.Counted.Delivered;
import hopline.flink.trace.Counted.Fate;
import hopline.flink.trace.Routes.Step;
import hopline.flink.trace.Verdict.Reason;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;

/** Takes a trace's claims to verdicts, as far as the trace itself allows. */
final class Judge {
    /** The steps with nothing stuck. */
    final List<Delivered> delivered = new ArrayList<>();
    /** The others. */
    final List<Case> cases = new ArrayList<>();
    /** The next time at which the clock alone may change a verdict. */
    long nextChange = Long.MAX_VALUE;

    private final Trace trace;
    private final Horizon horizon;
    private final Moment moment;
    private final Set<String> duplicated = new HashSet<>();

    /**
     * @param waitingSince no deadline runs from before this
     * @param partial some of the trace's records were forgotten, so a missing answer proves nothing
     * @param resent it began so long before its records came that they may repeat some that were forgotten
     */
    record Moment(long now, long waitingSince, boolean partial, boolean resent) {}

    Judge(Trace trace, Lineage lineage, List<Claim> claims, Horizon horizon, Moment moment) {
        this.trace = trace;
        this.horizon = horizon;
        this.moment = moment;
        for (int index = 0; index < trace.records.size(); index++) {
            Fact record = trace.records.get(index);
            if (lineage.isDuplicate(index) && record.timestamp() >= horizon.fromMs()) {
                duplicated.add(record.topic());
            }
        }
        for (Step step : trace.routes.steps()) {
            judge(step, claims);
        }
    }

    private void judge(Step step, List<Claim> claims) {
        Delivered sum = null;
        Case.Stuck earliest = null;
        Case.Stuck doubted = null;
        for (Claim claim : claims) {
            if (claim.step != step || claim.record.timestamp() < horizon.fromMs()) {
                continue;
            }
            Verdict verdict = verdict(claim);
            sum = sum == null ? blank(claim) : sum;
            boolean certain = verdict.reason() == null || verdict.reason() == Reason.DEAD_LETTERED;
            sum = certain ? sum.and(verdict.fate(), verdict.durationMs()) : sum;
            if (verdict.reason() != null) {
                Case.Stuck stuck = stuck(claim, verdict);
                // A row must remain when correlation answers the doubted record.
                boolean surer = certain
                        && earliest != null
                        && earliest.correlation() != null
                        && earliest.verdict().reason() != Reason.DEAD_LETTERED;
                earliest = earliest == null || surer ? stuck : earliest;
                // Only one id is looked up, and its answer says nothing of another.
                boolean unchecked =
                        !certain && doubted != null && !Objects.equals(doubted.correlation(), stuck.correlation());
                sum = unchecked ? sum.and(Fate.UNPROVEN, null) : sum;
                boolean worse = doubted == null
                        || verdict.fate().compareTo(doubted.verdict().fate()) < 0;
                doubted = !certain && worse ? stuck : doubted;
            }
        }
        if (earliest != null) {
            cases.add(new Case(trace.id, step, trace.routes.skewMs(), sum, earliest, doubted, moment.now));
        } else if (sum != null) {
            delivered.add(sum);
        }
    }

    private Verdict verdict(Claim claim) {
        long arrival = claim.record.arrival();
        boolean filter = claim.terms.filter();
        if (claim.answered) {
            return claim.shared && !filter ? Verdict.UNPROVEN : Verdict.done(arrival, claim.answeredAt);
        }
        if (claim.deadLetter != null) {
            return Verdict.deadLettered(claim.deadLetter);
        }
        if (claim.step.last() && claim.marker != null) {
            return Verdict.done(arrival, claim.marker);
        }
        // Without a group, only a library marker can show that a step with no output is done.
        boolean showable = claim.marker != null || claim.step.marks() && !trace.inferred;
        if (moment.partial || claim.step.last() && !showable) {
            return Verdict.UNPROVEN;
        }
        boolean read = claim.marker != null && overdue(claim, claim.marker);
        Long lostUntil = claim.step.lostUntilMs();
        boolean lost =
                claim.outputMarked || lostUntil != null && Math.min(arrival, claim.record.timestamp()) <= lostUntil;
        if (read && (filter || lost || moment.resent)) {
            return filter ? Verdict.done(arrival, null) : Verdict.UNPROVEN;
        }
        if (!overdue(claim, arrival)) {
            return Verdict.PENDING;
        }
        // Signs of a broken trace are kept only for the steps that are known to mark.
        if (read && claim.step.marks()) {
            return claim.elsewhere == null
                    ? Verdict.dropped(claim.step)
                    : Verdict.wentElsewhere(claim.step, claim.elsewhere);
        }
        return filter && !showable ? Verdict.UNPROVEN : Verdict.unknown(claim.step);
    }

    private boolean overdue(Claim claim, long since) {
        long last = Times.plus(Math.max(since, moment.waitingSince), claim.terms.deadlineMs());
        if (moment.now <= last) {
            nextChange = Math.min(nextChange, Math.min(last, Long.MAX_VALUE - 1));
        }
        return moment.now > last;
    }

    private Delivered blank(Claim claim) {
        Long origin = trace.label(claim.record).originMs();
        Step step = claim.step;
        return new Delivered(
                horizon.window(origin == null ? claim.record.timestamp() : origin),
                claim.terms.pipeline(),
                step.topic(),
                step.service(),
                step.nextLabel(),
                Fate.DONE,
                null,
                duplicated.contains(step.topic()));
    }

    private Case.Stuck stuck(Claim claim, Verdict verdict) {
        Fact record = claim.record;
        Label label = trace.label(record);
        return new Case.Stuck(
                record.at(),
                record.timestamp(),
                record.arrival(),
                record.key(),
                record.correlation(),
                label,
                trace.inferred,
                verdict);
    }
}
