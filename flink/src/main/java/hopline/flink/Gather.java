package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.report.Group;
import hopline.flink.report.Tally;
import hopline.flink.trace.Counted;
import hopline.flink.trace.Horizon;
import hopline.flink.trace.Times;
import org.apache.flink.metrics.Counter;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.StateHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.SpecializedFunction;
import org.apache.flink.table.functions.UserDefinedFunction;
import org.apache.flink.types.Row;

/** Sums the changes to one shard's traces by row, and sends each sum to its report. */
@DataTypeHint(Stage.MESSAGE)
public final class Gather extends Stage implements SpecializedFunction {
    private static final long serialVersionUID = 1;
    /** All that waits is written to the state with each change, so more would cost more than it saves. */
    private static final int WAITING_BYTES_MAX = 12_000;

    public static final class State {
        public byte[] changes;
        /** The highest watermark that a change came at. A restart forgets the watermark, but not this. */
        public Long watermark;
    }

    private String horizonJson;
    private transient Horizon times;
    private transient Counter leftOut;

    @Override
    public UserDefinedFunction specialize(SpecializedContext context) {
        Gather planned = new Gather();
        planned.horizonJson = Settings.literal(context, 1);
        return planned;
    }

    @Override
    public void open(FunctionContext context) {
        times = Settings.parse(horizonJson, Horizon.class);
        leftOut = counter(context, "left_out");
    }

    public void eval(
            Context context,
            @StateHint(ttl = Stage.NO_TTL) State shard,
            @ArgumentHint(ArgumentTrait.SET_SEMANTIC_TABLE) Row input,
            String horizon) {
        shard.watermark = Math.max(watermark(context), shard.watermark == null ? Long.MIN_VALUE : shard.watermark);
        if (shard.changes == null) {
            wakeAfter(context, Long.MIN_VALUE);
        }
        shard.changes = Codec.append(shard.changes, input.getFieldAs("body"));
        if (shard.changes.length >= WAITING_BYTES_MAX) {
            flush(shard);
        }
    }

    public void onTimer(OnTimerContext context, State shard) {
        if (shard.changes != null) {
            flush(shard);
        }
    }

    private void flush(State shard) {
        Tally tally = new Tally();
        Codec.decodeAll(shard.changes, Counted.Change.class).forEach(tally::add);
        shard.changes = null;
        long furthest = Times.plus(System.currentTimeMillis(), times.retentionMs());
        tally.rows.forEach((group, sums) -> {
            long closes = times.closes(group.window());
            long end = times.windowEnd(group.window());
            // A closed row's sums are gone, and a part alone would be written as the whole.
            if (closes < shard.watermark || group.window() > furthest) {
                leftOut.inc(
                        group.report().equals("coverage") || group.report().equals("delivery")
                                ? Math.abs(sums.records)
                                : 0);
            } else if (group.window() >= times.fromMs()) {
                send(group.report(), group.key(end), closes, new Group.Part(group, end, sums.stored()));
            }
        });
    }
}
