package hopline.flink;

import hopline.flink.record.Extractor;
import hopline.flink.record.Fact;
import hopline.flink.record.Keys;
import hopline.flink.trace.Following;
import hopline.flink.trace.Horizon;
import hopline.flink.trace.Routes;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** One trace on {@code placed > enrich > enriched|dlq! > ship}, where only enrich writes markers. */
final class Orders {
    static final long MINUTE = 60_000;
    static final Horizon HORIZON = new Horizon(MINUTE, 0, 15 * MINUTE, 1440 * MINUTE);
    static final String PLACED = "{\"s\":\"intake\",\"t\":\"placed\",\"m\":1000}";

    private static final String ROUTES = """
            {"deadlineMs":60000,"skewMs":1000,"steps":[
            {"topic":"placed","service":"enrich","next":["enriched"],"deadLetters":["dlq"],"inputs":["placed"],
             "detours":"placed-retry","marks":true,"lostUntilMs":%s,"scopes":[{}]},
            {"topic":"enriched","service":"ship","next":[],"deadLetters":[],"inputs":["enriched"],
             "detours":"enriched-retry","marks":false,"scopes":[{}]}],
            "places":{"placed":{"depth":1},"enriched":{"depth":2},"dlq":{"depth":2,"deadLetter":true}}}""";

    private Orders() {}

    static Routes routes(Long lostUntilMs) {
        return Settings.parse(ROUTES.formatted(lostUntilMs), Routes.class);
    }

    static Fact placed(long time) {
        return read("placed", time, stamp(PLACED.replace("1000", Long.toString(time))));
    }

    static Fact enriched(String topic, long time) {
        return read(topic, time, stamp(PLACED + ",{\"s\":\"enrich\",\"t\":\"%s\",\"m\":%d}".formatted(topic, time)));
    }

    static Fact marker(long time) {
        Map<String, String> headers = Map.of(
                "x-isotope-trace-id", "019ebd392f0e786fbdcee7c67c5dac6f",
                "x-isotope-this-service", "intake",
                "x-isotope-this-topic", "placed",
                "x-isotope-hop-count", "1",
                "x-isotope-consumer-service", "enrich");
        return read("markers", time, headers);
    }

    static Following.Outcome judge(Following said, Routes routes, long begunAt, boolean full, Fact... facts) {
        long lastAt = facts[facts.length - 1].timestamp();
        Following.Held held = new Following.Held("id", List.of(facts), begunAt, false, lastAt, full, full);
        return said.judge(held, routes, HORIZON, lastAt + 2 * MINUTE, (step, sign) -> {});
    }

    private static Map<String, String> stamp(String hops) {
        return Map.of(
                "x-isotope",
                "{\"t\":\"AZ69OS8OeG+9zufGfF2sbw==\",\"o\":1000,\"s\":\"intake\",\"p\":\"orders\",\"h\":[" + hops
                        + "]}");
    }

    private static Fact read(String topic, long time, Map<String, String> texts) {
        Map<String, byte[]> headers = new HashMap<>();
        texts.forEach((name, text) -> headers.put(name, text.getBytes(StandardCharsets.UTF_8)));
        byte[] key = "order-7".getBytes(StandardCharsets.UTF_8);
        return new Extractor(List.of(), new Keys(Keys.Mode.SHOW, null))
                .extract(new Fact.Position(topic, 0, time), time, key, key, headers)
                .fact();
    }
}
