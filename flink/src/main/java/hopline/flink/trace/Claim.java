package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Hop;
import hopline.flink.record.Fact.Position;
import hopline.flink.trace.Routes.Step;
import hopline.flink.trace.Routes.Terms;
import java.util.ArrayList;
import java.util.List;

/** One record's debt to one step, and what the trace itself shows of it. */
final class Claim {
    final Fact record;
    final Step step;
    final Terms terms;

    boolean answered;
    /** When the first output came. An unstamped copy gives no time. */
    Long answeredAt;
    /** The output was found by correlation, and its id has too few to go round. */
    boolean shared;

    Position deadLetter;
    /** A topic off the route to which the service, or an unknown writer, took the record. */
    String elsewhere;
    /** A consumer marked a record of this trace on the next topic, and that record is not there. */
    boolean outputMarked;
    /** The time of the first library marker. */
    Long marker;

    private Claim(Fact record, Step step, Terms terms) {
        this.record = record;
        this.step = step;
        this.terms = terms;
    }

    /** The claims of each of the trace's records, with their evidence. A duplicate has none. */
    static List<List<Claim>> all(Trace trace, Lineage lineage) {
        List<List<Claim>> byRecord = new ArrayList<>();
        for (Fact record : trace.records) {
            List<Claim> own = new ArrayList<>(1);
            for (Step step : lineage.isDuplicate(byRecord.size()) ? List.<Step>of() : trace.routes.steps()) {
                String pipeline =
                        record.stamp() == null ? null : record.stamp().label().pipeline();
                Terms terms = step.topic().equals(record.topic()) ? trace.routes.terms(step, pipeline) : null;
                if (terms != null) {
                    own.add(new Claim(record, step, terms));
                }
            }
            byRecord.add(own);
        }
        if (trace.inferred) {
            Sightings sightings = new Sightings(trace);
            byRecord.forEach(own -> own.forEach(sightings::answer));
            return byRecord;
        }
        for (Fact fact : trace.withRelated) {
            // What follows a duplicate is owed to the record that it repeats.
            lineage.ancestors(
                    fact,
                    (record, hop, copied) -> byRecord.get(lineage.original(record))
                            .forEach(claim -> claim.observe(fact, hop, copied, trace.routes)));
        }
        Markers.attach(trace, lineage, byRecord);
        return byRecord;
    }

    void addOutput(Long arrival) {
        answered = true;
        answeredAt = earlier(answeredAt, arrival);
    }

    static Long earlier(Long one, Long other) {
        return one == null || other != null && other < one ? other : one;
    }

    private void observe(Fact descendant, int hop, boolean copied, Routes routes) {
        List<Hop> hops = descendant.stamp().hops();
        boolean isCopy = descendant.copied();
        if (hop >= 0) {
            List<Hop> later = hops.subList(hop + 1, hops.size());
            if (isSibling(hops.get(hop), later)) {
                return;
            }
            observeHops(later, isCopy, routes);
        }
        String service = descendant.stamp().label().service();
        String topic = descendant.topic();
        if (!copied && routes.isOtherService(step, service)) {
            return;
        }
        if (step.next().contains(topic)) {
            addOutput(isCopy ? null : Long.valueOf(descendant.arrival()));
        } else if (step.deadLetters().contains(topic)) {
            deadLetter = deadLetter == null ? descendant.at() : deadLetter;
        } else if (elsewhere == null
                && (isCopy ? !routes.isRivals(step, topic) : step.service().equals(service))) {
            elsewhere = topic;
        }
    }

    /**
     * The Java library adds each send to the one hop list. So when the input's sender went on to send to the same
     * topic again, what follows comes from that second record, not from the input.
     */
    private boolean isSibling(Hop input, List<Hop> later) {
        if (input.service().equals(step.service())) {
            return false;
        }
        for (int index = 0; index < later.size() && later.get(index).service().equals(input.service()); index++) {
            if (later.get(index).topic().equals(input.topic())) {
                return true;
            }
        }
        return false;
    }

    /** A later hop list names an output, if it shows that someone read it. */
    private void observeHops(List<Hop> later, boolean isCopy, Routes routes) {
        for (int index = 0; index < later.size(); index++) {
            Hop hop = later.get(index);
            if (!step.next().contains(hop.topic()) || routes.isOtherService(step, hop.service())) {
                continue;
            }
            // A further send by the same service shows no read: the first may have failed.
            String after = index + 1 < later.size() ? later.get(index + 1).service() : null;
            if (after == null ? isCopy : !after.equals(hop.service()) || routes.reads(after, hop.topic())) {
                addOutput(hop.timeMs());
                return;
            }
        }
    }
}
