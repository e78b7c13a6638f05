package hopline.flink.trace;

import hopline.flink.record.Fact.Position;
import hopline.flink.trace.Routes.Step;
import hopline.flink.trace.Sign.Kind;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * A case on its way past the signs that may explain it.
 *
 * @param id names the trace and the step
 * @param version grows with each judgement of the trace, since one inquiry can overtake another
 * @param doubt null when the step is stuck no more
 * @param last the trace is forgotten, so no word of it follows
 */
public record Inquiry(String id, long version, Case doubt, boolean last, List<Sign> signs) {
    /** Where it meets the signs of a filing. Where none can matter, any address that is not a busy one will do. */
    public String address(Sign.Filing filing) {
        String address = doubt == null ? null : doubt.address(filing);
        return address == null ? id : address;
    }

    /** With those of {@code found} that bear on it. */
    public Inquiry with(List<Sign> found) {
        List<Sign> all = signs;
        for (Sign sign : found) {
            all = sign.concerns(doubt) ? sign.joining(all) : all;
        }
        return new Inquiry(id, version, doubt, last, all);
    }

    /** The verdict on the doubted record, in the light of the signs. */
    Verdict verdict() {
        Case.Stuck record = doubt.doubted();
        Step step = doubt.step();
        long since = Times.minus(record.arrival(), doubt.skewMs());
        List<Sign> answers = record.correlation() == null
                ? List.of()
                : of(Kind.CORRELATED).filter(sign -> sign.arrival() >= since).toList();
        Long output = Sightings.nearest(
                answers.stream()
                        .filter(sign -> step.next().contains(sign.at().topic()))
                        .mapToLong(Sign::arrival),
                record.arrival());
        if (output != null) {
            return Verdict.done(record.arrival(), output);
        }
        Optional<Position> letter = answers.stream()
                .map(Sign::at)
                .filter(at -> step.deadLetters().contains(at.topic()))
                .findFirst();
        if (letter.isPresent()) {
            return Verdict.deadLettered(letter.get());
        }
        return record.verdict().silent() ? bySilence(record, step) : record.verdict();
    }

    private Verdict bySilence(Case.Stuck record, Step step) {
        if (of(Kind.OMITS_LINKS).findAny().isPresent()) {
            return Verdict.UNPROVEN;
        }
        Kind sameKey = record.key() == null ? Kind.KEYLESS : Kind.KEYED;
        boolean continued = of(Kind.CONTINUED).findAny().isPresent();
        return topic(step.next()::contains, sameKey)
                .map(topic -> Verdict.brokenAtKey(step, topic))
                .or(() -> topic(topic -> !continued, Kind.FRESH).map(topic -> Verdict.neverContinued(step, topic)))
                .or(() -> topic(step::setsAside, sameKey, Kind.CORRELATED)
                        .map(topic -> Verdict.wentElsewhere(step, topic)))
                .orElse(record.verdict());
    }

    private Optional<String> topic(Predicate<String> wanted, Kind... kinds) {
        return of(kinds).map(sign -> sign.at().topic()).filter(wanted).min(String::compareTo);
    }

    private Stream<Sign> of(Kind... kinds) {
        return signs.stream().filter(sign -> List.of(kinds).contains(sign.kind()));
    }
}
