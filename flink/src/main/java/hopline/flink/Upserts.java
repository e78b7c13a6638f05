package hopline.flink;

import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.functions.ChangelogFunction;
import org.apache.flink.table.functions.ProcessTableFunction;
import org.apache.flink.types.Row;

/** A function whose address is a row's key, and which writes and deletes that row. */
abstract class Upserts extends ProcessTableFunction<Row> implements ChangelogFunction {
    private static final long serialVersionUID = 1;

    @Override
    public final ChangelogMode getChangelogMode(ChangelogContext context) {
        return ChangelogMode.upsert(false);
    }
}
