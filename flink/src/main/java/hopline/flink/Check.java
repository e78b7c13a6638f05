package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.trace.Inquiry;
import hopline.flink.trace.Sign;
import hopline.flink.trace.Times;
import java.util.List;
import java.util.Objects;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.StateHint;
import org.apache.flink.types.Row;

/** Holds the signs filed under a correlation id, a key or a step, and adds them to the inquiries that pass. */
@DataTypeHint(Stage.MESSAGE)
public final class Check extends Stage {
    private static final long serialVersionUID = 1;

    public static final class State {
        public byte[] signs;
        public Long expires;
    }

    record Filed(List<Sign> signs) {}

    /**
     * @param next the {@link Sign.Filing} that an inquiry passes next; empty after the last
     * @param keepMs how long the signs of an id or a key are kept after the last. Null for those of steps, which stay
     */
    public void eval(
            Context context,
            @StateHint(ttl = Stage.NO_TTL) State filed,
            @ArgumentHint(ArgumentTrait.SET_SEMANTIC_TABLE) Row input,
            String next,
            Long keepMs) {
        List<Sign> signs = filed.signs == null ? List.of() : Codec.decode(filed.signs, Filed.class).signs;
        byte[] body = input.getFieldAs("body");
        if (INQUIRY.equals(input.getField("kind"))) {
            Inquiry inquiry = Codec.decode(body, Inquiry.class).with(signs);
            send(INQUIRY, next.isEmpty() ? inquiry.id() : inquiry.address(Sign.Filing.valueOf(next)), 0, inquiry);
            return;
        }
        filed.signs = Codec.encode(new Filed(Codec.decode(body, Sign.class).joining(signs)));
        if (keepMs != null) {
            long expires = Times.plus(Math.max(input.getFieldAs("sent_at"), watermark(context)), keepMs);
            filed.expires = Math.max(expires, Objects.requireNonNullElse(filed.expires, expires));
            wakeAfter(context, filed.expires);
        }
    }

    public void onTimer(OnTimerContext context, State filed) {
        if (filed.expires != null && watermark(context) >= filed.expires) {
            context.clearAllState();
        }
    }
}
