package hopline.flink;

import hopline.flink.record.Fact;
import hopline.flink.trace.Following;
import hopline.flink.trace.Following.Outcome;
import hopline.flink.trace.Horizon;
import hopline.flink.trace.Routes;
import hopline.flink.trace.Sign;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.MetricGroup;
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
        public String id;
        public List<byte[]> facts;
        public byte[] following;
        public Long begunAt;
        public Boolean begunLate;
        public Long lastAt;
        public Boolean partial;
        public Long due;
        public Long expires;
    }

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
        MetricGroup metrics = context.getMetricGroup().addGroup("hopline");
        lateRecords = metrics.counter("late_records");
        cutTraces = metrics.counter("cut_traces");
        orphanedTraces = metrics.counter("orphaned_traces");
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
            trace.id = input.getFieldAs("address");
            trace.facts = new ArrayList<>(1);
            trace.begunAt = watermark;
            trace.begunLate = time <= watermark;
            trace.partial = false;
            trace.lastAt = time;
        }
        if (trace.facts.size() >= FACTS_MAX) {
            cutTraces.inc(trace.partial ? 0 : 1);
            trace.partial = true;
            trace.following = Codec.encode(judge(trace, watermark, true).next().afresh());
            trace.facts.clear();
        }
        lateRecords.inc(time <= watermark ? 1 : 0);
        trace.facts.add(input.getFieldAs("body"));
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
            Outcome outcome = judge(trace, now, false);
            orphanedTraces.inc(outcome.orphaned() && trace.following == null ? 1 : 0);
            trace.following = Codec.encode(outcome.next());
            trace.due = outcome.due();
            trace.expires = outcome.expires();
            wakeAfter(context, Math.min(trace.due, trace.expires));
        }
        if (now >= trace.expires) {
            context.clearAllState();
        }
    }

    private Outcome judge(State trace, long now, boolean full) {
        Following said = trace.following == null ? Following.NEW : Codec.decode(trace.following, Following.class);
        List<Fact> facts = trace.facts.stream()
                .map(bytes -> Codec.decode(bytes, Fact.class))
                .toList();
        Following.Held held =
                new Following.Held(trace.id, facts, trace.begunAt, trace.begunLate, trace.lastAt, trace.partial, full);
        Outcome outcome = said.judge(held, steps, times, now, this::sendStepSign);
        if (outcome.change() != null) {
            send(CHANGE, shard(trace.id), 0, outcome.change());
        }
        outcome.inquiries().forEach(inquiry -> send(INQUIRY, inquiry.address(Sign.Filing.ID), 0, inquiry));
        return outcome;
    }
}
