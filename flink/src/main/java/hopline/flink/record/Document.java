package hopline.flink.record;

import static hopline.flink.record.Text.require;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import hopline.flink.record.Fact.Hop;
import hopline.flink.record.Text.BadHeader;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;

/** The JSON in {@code x-isotope}, read with the coercions that the isotope library makes. */
record Document(String trace, Long originMs, String originService, String pipeline, List<Hop> hops, boolean evicted) {
    private static final ObjectReader JSON = new ObjectMapper().reader();
    private static final int HOPS_MAX = 256;
    private static final int ID_BYTES = 16;

    /** Null for the literal {@code null}. Bytes after the first value are ignored. */
    static Document parse(byte[] bytes) throws BadHeader {
        String text = Text.text(bytes, Text.HEADER_BYTES_MAX);
        try {
            JsonNode json = JSON.readTree(text.startsWith("\uFEFF") ? text.substring(1) : text);
            if (json.isNull()) {
                return null;
            }
            return new Document(
                    trace(json.path("t")),
                    integer(json.path("o")),
                    name(json.path("s")),
                    name(json.path("p")),
                    hops(json.path("h")),
                    flag(json.path("x")));
        } catch (IOException | IllegalArgumentException error) {
            throw new BadHeader();
        }
    }

    private static String trace(JsonNode value) throws BadHeader, IOException {
        byte[] id = value.isArray() ? JSON.treeToValue(value, byte[].class) : value.binaryValue();
        require(id != null && id.length == ID_BYTES);
        return HexFormat.of().formatHex(id);
    }

    private static List<Hop> hops(JsonNode list) throws BadHeader {
        require(absent(list) || list.isArray() && list.size() <= HOPS_MAX);
        List<Hop> hops = new ArrayList<>(list.size());
        for (JsonNode hop : list) {
            require(hop.isObject() || hop.isNull());
            hops.add(new Hop(
                    Objects.requireNonNullElse(name(hop.path("s")), Fact.UNKNOWN),
                    Objects.requireNonNullElse(name(hop.path("t")), Fact.UNKNOWN),
                    Objects.requireNonNullElse(integer(hop.path("m")), 0L)));
        }
        return hops;
    }

    private static String name(JsonNode value) throws BadHeader {
        require(!value.isContainerNode());
        return absent(value) ? null : Text.name(value.asText());
    }

    private static Long integer(JsonNode value) throws BadHeader {
        if (absent(value) || blank(value)) {
            return null;
        }
        require(value.isTextual() || value.canConvertToLong());
        return value.isTextual() ? Text.number(value.textValue()) : value.longValue();
    }

    private static boolean flag(JsonNode value) throws BadHeader {
        if (!value.isTextual()) {
            require(absent(value) || value.isBoolean() || value.isIntegralNumber());
            return value.asBoolean();
        }
        String text = value.textValue().strip();
        require(blank(value) || text.matches("true|True|TRUE|false|False|FALSE"));
        return Boolean.parseBoolean(text);
    }

    private static boolean absent(JsonNode value) {
        return value.isNull() || value.isMissingNode();
    }

    private static boolean blank(JsonNode value) {
        return value.isTextual()
                && (value.textValue().isBlank() || value.textValue().strip().equals("null"));
    }
}
