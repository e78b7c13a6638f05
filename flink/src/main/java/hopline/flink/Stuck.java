package hopline.flink;

import hopline.flink.codec.Codec;
import hopline.flink.record.Key;
import hopline.flink.report.Group;
import hopline.flink.trace.Case;
import hopline.flink.trace.Settlement;
import hopline.flink.trace.Times;
import java.util.Locale;
import org.apache.flink.table.annotation.ArgumentHint;
import org.apache.flink.table.annotation.ArgumentTrait;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/** Writes and deletes the rows of stuck_trace. */
@DataTypeHint("""
        ROW<trace_id STRING, origin_service STRING, pipeline STRING, last_service STRING, last_topic STRING,
            last_hop_count INT, last_seen_ts_ms BIGINT, stuck_for_ms BIGINT, `partition` INT, `offset` BIGINT,
            `key` STRING, waiting_for STRING, reason STRING, next_topic STRING, key_encoding STRING, inferred BOOLEAN,
            detail STRING>""")
public final class Stuck extends Upserts {
    private static final long serialVersionUID = 1;
    private static final int COLUMNS = 17;

    public void eval(@ArgumentHint(ArgumentTrait.SET_SEMANTIC_TABLE) Row input) {
        Settlement settled = Codec.decode(input.getFieldAs("body"), Settlement.class);
        if (settled.verdict() == null) {
            collect(new Row(RowKind.DELETE, COLUMNS));
            return;
        }
        Case doubt = settled.inquiry().doubt();
        Case.Stuck record = doubt.earliest();
        Key key = record.key() == null ? new Key(null, null, 0) : record.key();
        collect(Row.ofKind(
                RowKind.UPDATE_AFTER,
                doubt.trace(),
                record.label().originService(),
                doubt.certain().pipeline(),
                record.label().service(),
                record.at().topic(),
                Group.shownHopCount(record.label().hopCount()),
                record.timestamp(),
                Times.minus(doubt.judgedAt(), record.arrival()),
                record.at().partition(),
                record.at().offset(),
                key.text(),
                doubt.step().service(),
                settled.verdict().reason().name().toLowerCase(Locale.ROOT).replace('_', '-'),
                doubt.step().nextLabel(),
                key.encoding(),
                record.inferred(),
                settled.verdict().detail()));
    }
}
