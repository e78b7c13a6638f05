package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.record.Fact;
import hopline.flink.trace.Following;
import hopline.flink.trace.Following.Outcome;
import hopline.flink.trace.Horizon;
import hopline.flink.trace.Routes;
import hopline.flink.trace.Sign;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.metrics.Counter;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.StateHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.SpecializedFunction;
import org.apache.flink.table.functions.UserDefinedFunction;
import org.apache.flink.types.Row;

/** Holds the facts of each trace, judges it when they or its deadlines change, and sends on the difference. */
@DataTypeHint(Stage.MESSAGE)
public final class Follow extends Stage implements SpecializedFunction {
    private static final long serialVersionUID = 1;
    /** A trace with more facts is counted in pieces of this size, and is never called stuck. */
    private static final int FACTS_MAX = 1000;

    private static final long AT_NEXT_TIMER = Long.MIN_VALUE;

    /** Every field is null when nothing is held. */
    public static final class State {
        public byte[] id;
        /** A {@link Judged}. */
        public byte[] judged;
        /** The facts that have come since. */
        public byte[] unjudged;
        /** Of both. */
        public Integer facts;

        public Long begunAt;
        public Boolean begunLate;
        public Long lastAt;
        public Boolean partial;
        public Long due;
        public Long expires;
    }

    /** Written as one value, in which each name stands once. */
    record Judged(List<Fact> facts, Following said) {}

    private String routesJson;
    private String horizonJson;
    private transient Routes steps;
    private transient Horizon times;
    private transient Counter lateRecords;
    private transient Counter cutTraces;
    private transient Counter orphanedTraces;

    /** A timer is given no arguments, so they are taken when the job is planned. */
    @Override
    public UserDefinedFunction specialize(SpecializedContext context) {
        Follow planned = new Follow();
        planned.routesJson = Settings.literal(context, 1);
        planned.horizonJson = Settings.literal(context, 2);
        return planned;
    }

    @Override
    public void open(FunctionContext context) {
        steps = Settings.parse(routesJson, Routes.class);
        times = Settings.parse(horizonJson, Horizon.class);
        lateRecords = counter(context, "late_records");
        cutTraces = counter(context, "cut_traces");
        orphanedTraces = counter(context, "orphaned_traces");
    }

    public void eval(
            Context context,
            @StateHint(ttl = Stage.NO_TTL) State trace,
            @ArgumentHint(ArgumentTrait.SET_SEMANTIC_TABLE) Row input,
            String routes,
            String horizon) {
        long watermark = watermark(context);
        long time = input.getFieldAs("sent_at");
        if (trace.id == null) {
            trace.id = input.<String>getFieldAs("address").getBytes(StandardCharsets.UTF_8);
            trace.facts = 0;
            trace.begunAt = watermark;
            trace.begunLate = time <= watermark;
            trace.partial = false;
            trace.lastAt = time;
        }
        if (trace.facts >= FACTS_MAX) {
            cutTraces.inc(trace.partial ? 0 : 1);
            trace.partial = true;
            judge(trace, watermark, true);
        }
        lateRecords.inc(time <= watermark ? 1 : 0);
        trace.unjudged = Codec.append(trace.unjudged, input.getFieldAs("body"));
        trace.facts++;
        trace.lastAt = Math.max(trace.lastAt, Math.max(time, watermark));
        if (trace.due == null || trace.due != AT_NEXT_TIMER) {
            wakeAfter(context, time);
        }
        trace.due = AT_NEXT_TIMER;
    }

    public void onTimer(OnTimerContext context, State trace) {
        long now = watermark(context);
        // A job that is drained ends with the end of time, by which everything would be stuck.
        if (trace.id == null || now == Long.MAX_VALUE) {
            return;
        }
        if (now >= trace.due) {
            boolean first = trace.judged == null;
            Outcome outcome = judge(trace, now, false);
            orphanedTraces.inc(outcome.orphaned() && first ? 1 : 0);
            trace.due = outcome.due();
            trace.expires = outcome.expires();
            wakeAfter(context, Math.min(trace.due, trace.expires));
        }
        if (now >= trace.expires) {
            context.clearAllState();
        }
    }

    private Outcome judge(State trace, long now, boolean full) {
        Judged before =
                trace.judged == null ? new Judged(List.of(), Following.NEW) : Codec.decode(trace.judged, Judged.class);
        List<Fact> facts = new ArrayList<>(before.facts);
        facts.addAll(Codec.decodeAll(trace.unjudged, Fact.class));
        String id = new String(trace.id, StandardCharsets.UTF_8);
        Following.Held held =
                new Following.Held(id, facts, trace.begunAt, trace.begunLate, trace.lastAt, trace.partial, full);
        Outcome outcome = before.said.judge(held, steps, times, now, this::sendStepSign);
        Judged after = full ? new Judged(List.of(), outcome.next().afresh()) : new Judged(facts, outcome.next());
        trace.judged = Codec.encode(after);
        trace.unjudged = null;
        trace.facts = after.facts.size();
        if (outcome.change() != null) {
            send(CHANGE, shard(id), 0, outcome.change());
        }
        outcome.inquiries().forEach(inquiry -> send(INQUIRY, inquiry.address(Sign.Filing.ID), 0, inquiry));
        return outcome;
    }
}
