package hopline.flink;

import hopline.flink.record.Extractor;
import hopline.flink.record.Extractor.Extracted;
import hopline.flink.record.Fact;
import hopline.flink.record.Keys;
import hopline.flink.trace.Routes;
import hopline.flink.trace.Routes.Step;
import hopline.flink.trace.Sign;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.metrics.Counter;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.types.Row;

/** Turns each record into facts for its traces, and into signs for others. No value goes further than this. */
@DataTypeHint(Stage.MESSAGE)
public final class Read extends Stage {
    private static final long serialVersionUID = 1;

    record Reading(List<Extractor.Rule> correlate, Keys.Mode keys) {}

    private transient Routes steps;
    private transient Extractor extractor;
    /** The steps that may leave an answer on a topic. */
    private transient Map<String, List<Step>> answering;

    private transient Counter records;
    private transient Counter untraced;
    private transient Counter badHeaders;

    @Override
    public void open(FunctionContext context) {
        records = counter(context, "records");
        untraced = counter(context, "untraced_records");
        badHeaders = counter(context, "bad_headers");
        answering = new HashMap<>();
    }

    public void eval(@ArgumentHint(ArgumentTrait.ROW_SEMANTIC_TABLE) Row input, String reading, String routes) {
        String topic = input.getFieldAs("record_topic");
        if (extractor == null) {
            Reading settings = Settings.parse(reading, Reading.class);
            extractor = new Extractor(settings.correlate, new Keys(settings.keys, System.getenv(Keys.SECRET_VARIABLE)));
            steps = Settings.parse(routes, Routes.class);
        }
        Extracted read = extractor.extract(
                new Fact.Position(topic, input.getFieldAs("record_partition"), input.getFieldAs("record_offset")),
                input.<Instant>getFieldAs("record_time").toEpochMilli(),
                input.getFieldAs("record_key"),
                input.getFieldAs("record_value"),
                input.getFieldAs("record_headers"));
        records.inc();
        untraced.inc(read.filings().isEmpty() ? 1 : 0);
        badHeaders.inc(read.badHeader() ? 1 : 0);

        // A timer in the far future would never fire.
        long time = Math.min(read.fact().timestamp(), System.currentTimeMillis());
        read.filings().forEach(filing -> send(FACT, filing.id(), time, filing.fact()));
        Sign.byStep(read, steps, this::sendStepSign);
        if (read.fresh()) {
            file(read.fact(), time);
        }
    }

    /** Files a fresh record wherever a stuck step may look for it. */
    private void file(Fact fresh, long time) {
        List<Step> concerned = answering.computeIfAbsent(
                fresh.topic(),
                topic -> steps.steps().stream()
                        .filter(step -> step.mayAnswerOn(topic))
                        .toList());
        if (fresh.correlation() != null && !concerned.isEmpty()) {
            send(ID_SIGN, fresh.correlation().id(), time, Sign.correlated(fresh));
        }
        if (fresh.key() == null) {
            concerned.forEach(step -> sendStepSign(step.id(), Sign.keyed(fresh)));
        } else if (concerned.stream().anyMatch(Step::marks)) {
            send(KEY_SIGN, fresh.key().id(), time, Sign.keyed(fresh));
        }
    }
}
