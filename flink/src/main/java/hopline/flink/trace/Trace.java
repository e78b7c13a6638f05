package hopline.flink.trace;

import hopline.flink.record.Fact;
import hopline.flink.record.Fact.Label;
import hopline.flink.trace.Routes.Place;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;

/** The facts filed under one id, each kind in {@link Fact#ORDER}. */
final class Trace {
    final List<Fact> records = new ArrayList<>();
    final List<Fact> markers = new ArrayList<>();
    /** Its own records, then those of other traces that link it or share its correlation id. */
    final List<Fact> withRelated = new ArrayList<>();

    final Routes routes;
    final String id;
    /** Joined by a correlation id, not by headers. */
    final boolean inferred;

    private final Fact origin;

    Trace(String filedUnder, List<Fact> facts, Routes routes) {
        this.routes = routes;
        List<Fact> ordered = new ArrayList<>(facts);
        ordered.sort(Fact.ORDER);
        for (Fact fact : ordered) {
            (fact.role() != Fact.Role.MEMBER ? withRelated : fact.marker() != null ? markers : records).add(fact);
        }
        withRelated.addAll(0, records);
        inferred = !records.isEmpty() && records.get(0).stamp() == null;
        id = inferred ? records.get(0).correlation().text() : filedUnder;
        // Within one millisecond, the route says which came first.
        origin = !inferred
                ? null
                : withRelated.stream()
                        .min(Comparator.comparingLong(Fact::timestamp)
                                .thenComparing(fact -> Objects.requireNonNullElse(
                                        routes.place(fact.topic()).depth(), Long.MAX_VALUE))
                                .thenComparing(Fact.ORDER))
                        .orElseThrow();
    }

    /** Describes a record as headers would, taking from the routes what headers do not say. */
    Label label(Fact record) {
        Place place = routes.place(record.topic());
        if (record.stamp() != null) {
            Label label = record.stamp().label();
            return label.on(record.topic(), record.copied() ? place.writer() : label.service());
        }
        String first = origin.stamp() == null
                ? routes.place(origin.topic()).writer()
                : origin.stamp().label().service();
        return new Label(origin.timestamp(), first, place.pipeline(), place.writer(), record.topic(), place.depth());
    }
}
