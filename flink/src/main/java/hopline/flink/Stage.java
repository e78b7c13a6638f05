package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.trace.Horizon;
import hopline.flink.trace.Sign;
import java.util.HashSet;
import java.util.Objects;
import java.util.Set;
import org.apache.flink.metrics.Counter;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ProcessTableFunction;
import org.apache.flink.types.Row;

/**
 * A function that sends messages on to others. The SQL routes each by its kind, and partitions it by its address.
 *
 * <p>No call names an {@code on_time} column, since Flink would then drop late rows unseen. Timers follow the watermark
 * all the same. State is plain values, since not every runtime has list and map views. Flink converts and hashes all of
 * it at each call, so what there is much of lies in one array of bytes.
 */
abstract class Stage extends ProcessTableFunction<Row> {
    static final String MESSAGE = "ROW<to_kind STRING, to_address STRING, to_time BIGINT, to_body BYTES>";

    /** Timers free the state by event time. Flink's own expiry goes by the clock, and would undo sums during an outage. */
    static final String NO_TTL = "0";

    static final String FACT = "fact";
    static final String ID_SIGN = "id sign";
    static final String KEY_SIGN = "key sign";
    static final String STEP_SIGN = "step sign";
    static final String INQUIRY = "inquiry";
    static final String CHANGE = "change";
    static final String STUCK = "stuck_trace";

    private static final long serialVersionUID = 1;
    /** Changes are first summed in this many parts, so that no task sees every trace of a busy row. */
    private static final int SHARDS = 128;

    /** Saves repeating a step's signs. They are few, and after a restart it does no harm to repeat them. */
    private transient Set<StepSign> sent;

    private record StepSign(String step, Sign sign) {}

    final void send(String kind, String address, long time, Record body) {
        collect(Row.of(kind, address, time, Codec.encode(body)));
    }

    final void sendStepSign(String step, Sign sign) {
        sent = sent == null ? new HashSet<>() : sent;
        if (sent.add(new StepSign(step, sign))) {
            send(STEP_SIGN, step, 0, sign);
        }
    }

    static Counter counter(FunctionContext context, String name) {
        return context.getMetricGroup().addGroup("hopline").counter(name);
    }

    static String shard(String trace) {
        return Integer.toString(Math.floorMod(trace.hashCode(), SHARDS));
    }

    static long watermark(Context context) {
        return Objects.requireNonNullElse(context.timeContext(Long.class).currentWatermark(), Long.MIN_VALUE);
    }

    /** Sets a timer for the first tick after {@code time} that is still to come. */
    static void wakeAfter(Context context, long time) {
        context.timeContext(Long.class).registerOnTime(Horizon.tickAfter(Math.max(time, watermark(context))));
    }
}
