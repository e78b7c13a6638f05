package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.report.Durations;
import hopline.flink.report.Group;
import hopline.flink.report.Group.Part;
import hopline.flink.report.Sums;
import hopline.flink.trace.Counted.Fate;
import hopline.flink.trace.Horizon;
import hopline.flink.trace.Times;
import java.util.List;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.StateHint;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/** Adds up one row of a windowed report, and writes it whenever it has changed, until its window closes. */
@DataTypeHint("""
        ROW<window_start BIGINT, window_end BIGINT, pipeline STRING, origin_service STRING, producer_service STRING,
            topic STRING, consumer_service STRING, next_topic STRING, edge_type STRING, hop_count INT,
            records BIGINT, distinct_traces BIGINT, duplicates BIGINT,
            dead_lettered BIGINT, dropped BIGINT, pending BIGINT, unproven BIGINT, done BIGINT,
            durations BIGINT, sum_ms DOUBLE, min_ms BIGINT, max_ms BIGINT, p50_ms DOUBLE, p95_ms DOUBLE, p99_ms DOUBLE>""")
public final class Total extends Upserts {
    private static final long serialVersionUID = 1;
    private static final int WAITING_MAX = 16;

    public static final class State {
        public byte[] parts;
        /** How many parts have come since they were last added up. */
        public Integer waiting;

        public Boolean changed;
        public Long expires;
    }

    public void eval(
            Context context,
            @StateHint(ttl = Stage.NO_TTL) State row,
            @ArgumentHint(ArgumentTrait.SET_SEMANTIC_TABLE) Row input) {
        if (row.parts == null) {
            row.waiting = 0;
            row.changed = false;
            // A part that was let through just before the window closed may take a tick to get here.
            row.expires = Times.plus(input.getFieldAs("sent_at"), 2 * Horizon.TICK_MS);
            Stage.wakeAfter(context, row.expires);
        }
        if (!row.changed) {
            Stage.wakeAfter(context, Long.MIN_VALUE);
        }
        row.changed = true;
        row.parts = Codec.append(row.parts, input.getFieldAs("body"));
        if (++row.waiting >= WAITING_MAX) {
            fold(row);
        }
    }

    public void onTimer(OnTimerContext context, State row) {
        if (row.parts == null) {
            return;
        }
        if (row.changed) {
            write(fold(row));
            row.changed = false;
        }
        if (Stage.watermark(context) >= row.expires) {
            context.clearAllState();
        }
    }

    private static Part fold(State row) {
        List<Part> parts = Codec.decodeAll(row.parts, Part.class);
        Sums sums = new Sums();
        parts.forEach(part -> sums.add(part.sums()));
        Part whole = new Part(parts.get(0).group(), parts.get(0).windowEnd(), sums.stored());
        row.parts = Codec.encode(whole);
        row.waiting = 0;
        return whole;
    }

    private void write(Part whole) {
        Group group = whole.group();
        Sums.Stored sums = whole.sums();
        Durations durations = sums.durations();
        collect(Row.ofKind(
                sums.shownRecords() > 0 ? RowKind.UPDATE_AFTER : RowKind.DELETE,
                group.window(),
                whole.windowEnd(),
                group.pipeline(),
                group.origin(),
                group.producer(),
                group.topic(),
                group.consumer(),
                group.next(),
                group.edgeType(),
                Group.shownHopCount(group.hopCount()),
                sums.shownRecords(),
                sums.shownTraces(),
                sums.duplicates(),
                sums.traces(Fate.DEAD_LETTERED),
                sums.traces(Fate.DROPPED),
                sums.traces(Fate.PENDING),
                sums.traces(Fate.UNPROVEN),
                sums.traces(Fate.DONE),
                durations.count(),
                durations.sum(),
                durations.min(),
                durations.max(),
                durations.percentile(50),
                durations.percentile(95),
                durations.percentile(99)));
    }
}
