package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.report.RowKey;
import hopline.flink.trace.Case;
import hopline.flink.trace.Counted;
import hopline.flink.trace.Inquiry;
import hopline.flink.trace.Settlement;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.StateHint;
import org.apache.flink.types.Row;

/** Gives each stuck step its verdict, and sends on what that changes in delivery and stuck_trace. */
@DataTypeHint(Stage.MESSAGE)
public final class Settle extends Stage {
    private static final long serialVersionUID = 1;

    public static final class State {
        public byte[] settlement;
    }

    public void eval(
            Context context,
            @StateHint(ttl = Stage.NO_TTL) State step,
            @ArgumentHint(ArgumentTrait.SET_SEMANTIC_TABLE) Row input) {
        Settlement before = read(step);
        Inquiry inquiry = Codec.decode(input.getFieldAs("body"), Inquiry.class);
        Settlement after = before.after(inquiry);
        Counted.Change change = after.changeSince(before);
        if (change != null) {
            send(CHANGE, shard(inquiry.id()), 0, change);
        }
        if (!after.sameRow(before)) {
            Case doubt = (after.verdict() == null ? before : after).inquiry().doubt();
            RowKey key = new RowKey()
                    .with("trace_id", doubt.trace())
                    .with("last_topic", doubt.step().topic())
                    .with("waiting_for", doubt.step().service())
                    .with("next_topic", doubt.step().nextLabel());
            send(STUCK, key.toString(), 0, after);
        }
        step.settlement = Codec.encode(after);
        if (after.closed()) {
            wakeAfter(context, after.inquiry().version());
        }
    }

    /** No inquiry can overtake a watermark. */
    public void onTimer(OnTimerContext context, State step) {
        if (read(step).closed()) {
            context.clearAllState();
        }
    }

    private static Settlement read(State step) {
        return step.settlement == null ? Settlement.NONE : Codec.decode(step.settlement, Settlement.class);
    }
}
