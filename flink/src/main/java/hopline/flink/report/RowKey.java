package hopline.flink.report;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.UncheckedIOException;
import java.util.LinkedHashMap;
import java.util.Map;

/** A row's key on its topic: a JSON object, byte for byte what {@code hopline serve} writes for the same row. */
public final class RowKey {
    private static final ObjectWriter JSON = new ObjectMapper().writer().without(JsonWriteFeature.WRITE_HEX_UPPER_CASE);

    private final Map<String, Object> columns = new LinkedHashMap<>();

    public RowKey with(String column, Object value) {
        columns.put(column, value);
        return this;
    }

    @Override
    public String toString() {
        try {
            return JSON.writeValueAsString(columns);
        } catch (JsonProcessingException error) {
            throw new UncheckedIOException(error);
        }
    }
}
