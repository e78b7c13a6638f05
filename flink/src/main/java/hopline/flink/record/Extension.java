package hopline.flink.record;

import static hopline.flink.record.Text.require;

import hopline.flink.record.Fact.Hop;
import hopline.flink.record.Fact.Position;
import hopline.flink.record.Text.BadHeader;
import java.net.URLDecoder;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.CRC32C;

/** {@code x-isotope-ext}: a version, then {@code ;key=value} fields. */
final class Extension {
    private static final int LINKS_MAX = 1000;

    /** A further input of a join or batch. A parent of 0 is none. */
    record Link(String trace, long parent) {}

    String trace;
    boolean notSampled;
    Long count;
    long id;
    long parent;
    long linksOmitted;
    boolean fetchedOnly;
    private Long checksum;
    private String links = "";
    private String topic;
    private Long partition;
    private Long offset;

    static Extension parse(byte[] bytes) throws BadHeader {
        require(bytes.length <= Text.HEADER_BYTES_MAX);
        String[] fields = new String(bytes, StandardCharsets.UTF_8).split(";", -1);
        require(fields[0].equals("1"));
        Extension extension = new Extension();
        for (String field : fields) {
            if (field.length() >= 2 && field.charAt(1) == '=') {
                extension.set(field.charAt(0), field.substring(2));
            }
        }
        require(extension.trace != null || extension.notSampled);
        return extension;
    }

    private void set(char key, String value) throws BadHeader {
        switch (key) {
            case 't' -> trace = Text.traceId(value);
            case 'h' -> checksum = Text.hex(value, 8);
            case 'i' -> id = hopId(value);
            case 'p' -> parent = hopId(value);
            case 'n' -> count = Text.count(value);
            case 'l' -> links = value;
            case 'm' -> linksOmitted = Text.count(value);
            case 's' -> notSampled = value.equals("0");
            case 'r' -> topic = value;
            case 'q' -> partition = Text.number(value);
            case 'o' -> offset = Text.number(value);
            case 'f' -> fetchedOnly = value.equals("1");
            default -> {}
        }
    }

    /** The index of the hop that this header describes, or -1 if the document does not list it. */
    int locate(Document document) {
        List<Hop> hops = document.hops();
        if (checksum == null || !document.trace().equals(trace)) {
            return -1;
        }
        // Eviction only moves a hop towards the front.
        long first = count == null || document.evicted() ? 0 : Math.max(count - 1, 0);
        for (int index = (int) Math.min(hops.size(), count == null ? hops.size() : count) - 1;
                index >= first;
                index--) {
            if (checksum(hops.get(index)) == checksum) {
                return index;
            }
        }
        return -1;
    }

    List<Link> links() throws BadHeader {
        List<Link> parsed = new ArrayList<>();
        for (String link : links.isEmpty() ? new String[0] : links.split(",")) {
            String[] ids = link.split("\\.", 2);
            parsed.add(new Link(Text.traceId(ids[0]), ids.length == 1 || ids[1].isEmpty() ? 0 : hopId(ids[1])));
        }
        require(parsed.size() <= LINKS_MAX);
        return parsed;
    }

    /** Where a marker's record was read from, or null. */
    Position position() throws BadHeader {
        if (topic == null && partition == null && offset == null) {
            return null;
        }
        require(topic != null && partition != null && offset != null);
        require(partition >= 0 && partition <= Integer.MAX_VALUE && offset >= 0);
        try {
            return new Position(
                    Text.name(URLDecoder.decode(topic, StandardCharsets.UTF_8)), partition.intValue(), offset);
        } catch (IllegalArgumentException error) {
            throw new BadHeader();
        }
    }

    private static long hopId(String digits) throws BadHeader {
        long id = Text.hex(digits, 16);
        require(id != 0);
        return id;
    }

    private static long checksum(Hop hop) {
        CRC32C crc = new CRC32C();
        crc.update((hop.service() + '\0' + hop.topic() + '\0').getBytes(StandardCharsets.UTF_8));
        crc.update(ByteBuffer.allocate(Long.BYTES).putLong(hop.timeMs()).array());
        return crc.getValue();
    }
}
