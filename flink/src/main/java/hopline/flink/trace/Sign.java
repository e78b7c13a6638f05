package hopline.flink.trace;

import hopline.flink.record.Extractor.Extracted;
import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Position;
import hopline.flink.trace.Routes.Step;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;

/** Evidence from outside a trace. A record is <i>fresh</i> when it is bare or starts a trace. */
public record Sign(Kind kind, Position at, long arrival) {
    /** A hot correlation id keeps this many, the last to come. */
    private static final int CORRELATED_MAX = 64;

    /** What signs are filed under, in the order that an inquiry passes them. */
    public enum Filing {
        ID,
        KEY,
        STEP
    }

    /** The first is filed under a key, the second under an id, and the others under a step. */
    public enum Kind {
        /** The topic has a fresh record with this key. */
        KEYED,
        /** This fresh record has this correlation id. */
        CORRELATED,
        /** The topic, one of the step's next, has a fresh record. */
        FRESH,
        /** The topic, on which the step may answer, has a fresh record with a null key. */
        KEYLESS,
        /** The step has answered a record of the partition. */
        CONTINUED,
        /** The service had more inputs for one output than a header can link. */
        OMITS_LINKS
    }

    static Sign of(Kind kind, String topic, int partition) {
        return new Sign(kind, new Position(topic, partition, 0), 0);
    }

    /** Files what a record shows under each step that it concerns. */
    public static void byStep(Extracted read, Routes routes, BiConsumer<String, Sign> file) {
        Fact fact = read.fact();
        for (Step step : routes.steps()) {
            if (read.fresh() && step.next().contains(fact.topic())) {
                file.accept(step.id(), of(Kind.FRESH, fact.topic(), 0));
            }
            if (read.omitsLinks() && step.service().equals(fact.stamp().label().service())) {
                file.accept(step.id(), of(Kind.OMITS_LINKS, "", 0));
            }
        }
    }

    public static Sign correlated(Fact fresh) {
        return new Sign(Kind.CORRELATED, fresh.at(), fresh.arrival());
    }

    public static Sign keyed(Fact fresh) {
        return of(fresh.key() == null ? Kind.KEYLESS : Kind.KEYED, fresh.topic(), 0);
    }

    /** {@code known}, and this sign after them unless it is among them. */
    public List<Sign> joining(List<Sign> known) {
        if (known.contains(this)) {
            return known;
        }
        List<Sign> all = new ArrayList<>(known);
        all.add(this);
        List<Sign> correlated =
                all.stream().filter(sign -> sign.kind == Kind.CORRELATED).toList();
        if (correlated.size() > CORRELATED_MAX) {
            all.remove(correlated.get(0));
        }
        return all;
    }

    public boolean concerns(Case doubt) {
        return switch (kind) {
            case CONTINUED -> at.partition() == doubt.doubted().at().partition();
            case OMITS_LINKS -> true;
            default -> doubt.step().mayAnswerOn(at.topic());
        };
    }
}
