package hopline.flink.record;

import hopline.flink.record.Extension.Link;
import hopline.flink.record.Fact.Hop;
import hopline.flink.record.Fact.HopIds;
import hopline.flink.record.Fact.Label;
import hopline.flink.record.Fact.Marker;
import hopline.flink.record.Fact.Stamp;
import hopline.flink.record.Text.BadHeader;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * What a record's trace headers say, with the JSON, the scalars and the extension reconciled as docs/headers.md has
 * it. A bad header costs only what it alone could tell.
 */
final class Headers {
    /** A hop list of this length may have lost hops. */
    private static final int HOPS_KEPT = 32;

    /** Null when the record has no trace. Otherwise it has a stamp or a marker. */
    String trace;

    Stamp stamp;
    Marker marker;
    List<Link> links = List.of();
    boolean omitsLinks;
    boolean notSampled;
    /** Some header could not be used. */
    boolean bad;

    private final Map<String, byte[]> values;
    private boolean scalarsApply = true;

    private interface Parser<T> {
        T parse(byte[] value) throws BadHeader;
    }

    Headers(Map<String, byte[]> values, long valueHash) {
        this.values = values;
        Extension extension = get("x-isotope-ext", Extension::parse);
        String scalarTrace = get("x-isotope-trace-id", value -> Text.traceId(Text.name(value)));
        Document document = get("x-isotope", Document::parse);
        trace = document == null ? scalarTrace : document.trace();
        if (trace == null) {
            notSampled = extension != null && extension.notSampled;
            return;
        }
        Long listed = get("x-isotope-hop-count", value -> Text.count(Text.name(value)));
        scalarsApply = scalarTrace == null || scalarTrace.equals(trace);
        bad |= !scalarsApply;
        Stamp read = stamp(document, extension, scalarTrace != null, listed, valueHash);
        if (values.get("x-isotope-consumer-service") == null) {
            stamp = read;
        } else {
            marker =
                    marker(read.label(), listed, extension != null && trace.equals(extension.trace) ? extension : null);
        }
    }

    private Stamp stamp(Document json, Extension extension, boolean idsAgree, Long listed, long valueHash) {
        Document document = json == null ? new Document(trace, null, null, null, List.of(), false) : json;
        List<Hop> hops = document.hops();
        Long count = json == null ? null : Long.valueOf(hops.size());
        boolean exact = json != null && !json.evicted();
        HopIds ids = null;
        int index = extension == null ? -1 : extension.locate(document);
        if (index >= 0) {
            int later = hops.size() - 1 - index;
            ids = extension.id == 0 ? null : new HopIds(index, extension.id, extension.parent);
            if (extension.count != null) {
                count = extension.count + later;
                exact = true;
            }
            List<Link> own = later == 0 ? get("x-isotope-ext", value -> extension.links()) : null;
            links = own == null ? links : own;
            omitsLinks = own != null && extension.linksOmitted > 0;
        }
        if (hops.isEmpty() && listed != null && scalarsApply) {
            count = listed;
            exact = !document.evicted() && listed < HOPS_KEPT;
        }
        Hop last = hops.isEmpty() ? null : hops.get(hops.size() - 1);
        Label label = new Label(
                merge(document.originMs(), "x-isotope-origin-ts", value -> Text.number(Text.name(value)), false),
                merge(document.originService(), "x-isotope-origin-service", Text::name, false),
                Objects.requireNonNullElse(
                        merge(document.pipeline(), "x-isotope-pipeline", Text::name, false), Fact.UNKNOWN),
                merge(last == null ? null : last.service(), "x-isotope-this-service", Text::name, idsAgree),
                merge(last == null ? null : last.topic(), "x-isotope-this-topic", Text::name, idsAgree),
                count);
        return new Stamp(label, exact, hops, document.evicted(), ids, valueHash);
    }

    private Marker marker(Label sent, Long listed, Extension extension) {
        links = List.of();
        omitsLinks = false;
        return new Marker(
                new Label(sent.originMs(), sent.originService(), sent.pipeline(), sent.service(), sent.topic(), listed),
                Objects.requireNonNullElse(get("x-isotope-consumer-service", Text::name), Fact.UNKNOWN),
                extension == null ? null : get("x-isotope-ext", value -> extension.position()),
                extension != null && extension.fetchedOnly);
    }

    /** Fills in what the JSON left open, and notes where a scalar contradicts it. */
    private <T> T merge(T known, String name, Parser<T> parser, boolean scalarWins) {
        T scalar = scalarsApply ? get(name, parser) : null;
        bad |= known != null && scalar != null && !known.equals(scalar);
        return scalar != null && (known == null || scalarWins) ? scalar : known;
    }

    private <T> T get(String name, Parser<T> parser) {
        byte[] value = values.get(name);
        bad |= value == null && values.containsKey(name);
        try {
            return value == null ? null : parser.parse(value);
        } catch (BadHeader fault) {
            bad = true;
            return null;
        }
    }
}
