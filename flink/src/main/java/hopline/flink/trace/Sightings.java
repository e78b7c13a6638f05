package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Position;
import hopline.flink.trace.Routes.Step;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Matching by correlation: a record answers every input of its id that is at most the skew newer than itself. */
final class Sightings {
    private static final Comparator<Fact> BY_ARRIVAL =
            Comparator.comparingLong(Fact::arrival).thenComparing(Fact::at, Position.ORDER);

    private final Routes routes;
    private final Map<String, List<Fact>> byTopic = new HashMap<>();
    /** Dead letters that name their original by offset, and so answer no other record. */
    private final Map<Position, Fact> pinned = new HashMap<>();

    private final Map<Step, Boolean> shortOfOutputs = new HashMap<>();

    Sightings(Trace trace) {
        routes = trace.routes;
        for (Fact fact : trace.withRelated.stream().sorted(BY_ARRIVAL).toList()) {
            Position source = fact.source();
            if (source != null
                    && routes.place(fact.topic()).deadLetter()
                    && routes.steps().stream().anyMatch(step -> step.topic().equals(source.topic()))) {
                pinned.putIfAbsent(source, fact);
            } else {
                byTopic.computeIfAbsent(fact.topic(), topic -> new ArrayList<>())
                        .add(fact);
            }
        }
    }

    /** Of the times of an input's answers: the first that is not before it, else the last. Null if there is none. */
    static Long nearest(LongStream answers, long input) {
        return answers.boxed()
                .min(Comparator.comparing((Long time) -> time < input)
                        .thenComparingLong(time -> time < input ? ~time : time))
                .orElse(null);
    }

    void answer(Claim claim) {
        Fact input = claim.record;
        Step step = claim.step;
        Long output = nearest(answers(input, step.next()).mapToLong(Fact::arrival), input.arrival());
        if (output != null) {
            claim.addOutput(output);
            claim.shared = shortOfOutputs.computeIfAbsent(step, this::isShortOfOutputs);
            return;
        }
        claim.deadLetter = Stream.concat(answers(input, step.deadLetters()), Stream.ofNullable(pinned.get(input.at())))
                .filter(letter -> step.deadLetters().contains(letter.topic()))
                .map(Fact::at)
                .findFirst()
                .orElse(null);
    }

    private Stream<Fact> answers(Fact input, List<String> topics) {
        long since = Times.minus(input.arrival(), routes.skewMs());
        // On its own topic, only what came after the input can be an answer.
        return on(topics)
                .filter(fact -> fact.arrival() >= since)
                .filter(fact -> !fact.topic().equals(input.topic()) || BY_ARRIVAL.compare(fact, input) > 0);
    }

    private boolean isShortOfOutputs(Step step) {
        long[] inputs = on(step.inputs()).mapToLong(Fact::arrival).toArray();
        long since = Times.minus(LongStream.of(inputs).min().orElse(Long.MAX_VALUE), routes.skewMs());
        long[] outputs = on(step.next())
                .mapToLong(Fact::arrival)
                .filter(time -> time >= since)
                .toArray();
        long until = Times.plus(LongStream.of(outputs).max().orElse(Long.MIN_VALUE), routes.skewMs());
        return outputs.length
                < LongStream.of(inputs).filter(time -> time <= until).count();
    }

    private Stream<Fact> on(List<String> topics) {
        return topics.stream().flatMap(topic -> byTopic.getOrDefault(topic, List.of()).stream());
    }
}
