package hopline.flink;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.MapperFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import org.apache.flink.table.functions.SpecializedFunction.SpecializedContext;

/** Reads the JSON arguments that {@code hopline flink sql} gives the functions. */
final class Settings {
    private static final JsonMapper JSON = JsonMapper.builder()
            .enable(MapperFeature.ACCEPT_CASE_INSENSITIVE_ENUMS)
            .build();

    private Settings() {}

    static String literal(SpecializedContext context, int position) {
        return context.getCallContext()
                .getArgumentValue(position, String.class)
                .orElseThrow(
                        () -> new IllegalArgumentException("the settings of hopline's functions must be literals"));
    }

    static <T> T parse(String json, Class<T> type) {
        try {
            return JSON.readValue(json, type);
        } catch (JsonProcessingException error) {
            throw new IllegalArgumentException(
                    "the job's SQL does not fit this jar; print it with the `hopline flink sql` of the same release",
                    error);
        }
    }
}
