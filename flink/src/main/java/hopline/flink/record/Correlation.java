package hopline.flink.record;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonPointer;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.filter.FilteringParserDelegate;
import com.fasterxml.jackson.core.filter.JsonPointerBasedFilter;
import com.fasterxml.jackson.core.filter.TokenFilter.Inclusion;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Where a record without trace headers has its trace id: a value of {@code --correlate}. */
record Correlation(Kind kind, String argument) {
    private static final JsonFactory JSON = new JsonFactory();
    /** A schema registry's frame before a JSON value: a zero and the schema's id. */
    private static final int REGISTRY_FRAME_BYTES = 5;

    /** Only a version after 00 may have more fields. */
    private static final Pattern W3C = Pattern.compile(
            "(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-.*)?",
            Pattern.DOTALL);

    enum Kind {
        KEY,
        TRACEPARENT,
        HEADER,
        JSON
    }

    static Correlation parse(String text) {
        String[] parts = text.split(":", 2);
        return new Correlation(Kind.valueOf(parts[0].toUpperCase(Locale.ROOT)), parts.length == 2 ? parts[1] : "");
    }

    /** The record's id, or null. An empty one would join unrelated records, so it counts as none. */
    byte[] id(byte[] key, byte[] value, Map<String, byte[]> headers) {
        byte[] id = switch (kind) {
            case KEY -> key;
            case TRACEPARENT -> traceId(headers.get("traceparent"));
            case HEADER -> headers.get(argument);
            case JSON -> field(value);
        };
        return id == null || id.length == 0 ? null : id;
    }

    private static byte[] traceId(byte[] header) {
        Matcher fields = W3C.matcher(header == null ? "" : new String(header, StandardCharsets.ISO_8859_1).strip());
        return fields.matches() ? fields.group(1).getBytes(StandardCharsets.UTF_8) : null;
    }

    /** A string's text, or a number as it is written, so that a long one loses no digit. */
    private byte[] field(byte[] value) {
        int start = value != null && value.length > 0 && value[0] == 0 ? REGISTRY_FRAME_BYTES : 0;
        if (value == null || value.length <= start) {
            return null;
        }
        JsonPointerBasedFilter filter = new JsonPointerBasedFilter(JsonPointer.compile(argument));
        try (JsonParser parser = new FilteringParserDelegate(
                JSON.createParser(value, start, value.length - start), filter, Inclusion.ONLY_INCLUDE_ALL, false)) {
            JsonToken token = parser.nextToken();
            boolean usable = token == JsonToken.VALUE_STRING || token != null && token.isNumeric();
            return usable ? parser.getText().getBytes(StandardCharsets.UTF_8) : null;
        } catch (IOException error) {
            return null;
        }
    }
}
