package hopline.flink.trace;

import hopline.flink.record.Fact;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Predicate;

/** The steps that records owe, as {@code hopline flink sql} works them out from the routes. */
public record Routes(List<Step> steps, Map<String, Place> places, long deadlineMs, long skewMs) {
    private static final String DEFAULT_PIPELINE = "default";
    private static final Place NOWHERE = new Place(Fact.UNKNOWN, DEFAULT_PIPELINE, null, false);

    /**
     * One service's duty to the records of one topic.
     *
     * @param inputs {@code topic}, and the others that the service takes to the same next topics
     * @param detours a pattern for the names of its retry and dead-letter topics
     * @param marks the service writes library markers, so the lack of one means something
     * @param lostUntilMs an input no newer than this may have had an output that is gone; null if none has
     * @param scopes one for each route that has the step
     */
    public record Step(
            String topic,
            String service,
            List<String> next,
            List<String> deadLetters,
            List<String> inputs,
            String detours,
            boolean marks,
            Long lostUntilMs,
            List<Scope> scopes) {
        public boolean last() {
            return next.isEmpty();
        }

        /** Whether the step may leave an answer on the topic. */
        public boolean targets(String other) {
            return next.contains(other) || deadLetters.contains(other);
        }

        /** Whether a record that is there in place of an output may have been put aside by the service. */
        public boolean setsAside(String other) {
            return !next.contains(other) && (deadLetters.contains(other) || other.matches(detours));
        }

        public boolean mayAnswerOn(String other) {
            return next.contains(other) || setsAside(other);
        }

        public String nextLabel() {
            return last() ? null : next.size() == 1 ? next.get(0) : String.join("|", next);
        }

        /** Topic names hold no space. */
        public String id() {
            return topic + " " + (last() ? "" : nextLabel()) + " " + service;
        }
    }

    /** With no pipeline, every pipeline owes the step. With no deadline, the default holds. */
    public record Scope(String pipeline, Long deadlineMs, boolean filter) {}

    /** What a step asks of one record. */
    record Terms(String pipeline, long deadlineMs, boolean filter) {}

    /** What the routes say of a topic: the service before it, and its depth, which is 1 at the start of a route. */
    public record Place(String writer, String pipeline, Long depth, boolean deadLetter) {}

    Place place(String topic) {
        return places.getOrDefault(topic, NOWHERE);
    }

    boolean reads(String service, String topic) {
        return any(step -> step.topic.equals(topic) && step.service.equals(service));
    }

    /** Whether {@code service} belongs to some other step than {@code step}. */
    boolean isOtherService(Step step, String service) {
        return !step.service.equals(service)
                && !Fact.UNKNOWN.equals(service)
                && any(other -> other.service.equals(service));
    }

    /** Whether the routes have another reader of the step's topic write to {@code topic}. */
    boolean isRivals(Step step, String topic) {
        return any(
                other -> other.topic.equals(step.topic) && !other.service.equals(step.service) && other.targets(topic));
    }

    /** A stream would cost more than the search, several times for each record. */
    private boolean any(Predicate<Step> wanted) {
        for (Step step : steps) {
            if (wanted.test(step)) {
                return true;
            }
        }
        return false;
    }

    /**
     * The terms for a record of {@code pipeline}, which is null when it has no headers. Null if the record does not
     * owe the step. Where routes disagree, the more lenient one holds.
     */
    Terms terms(Step step, String pipeline) {
        boolean owed = false;
        boolean filter = false;
        String named = pipeline;
        long longestMs = -1;
        for (Scope scope : step.scopes) {
            if (pipeline == null || scope.pipeline == null || scope.pipeline.equals(pipeline)) {
                owed = true;
                filter |= scope.filter;
                named = named == null ? scope.pipeline : named;
                longestMs = Math.max(longestMs, Objects.requireNonNullElse(scope.deadlineMs, -1L));
            }
        }
        return owed
                ? new Terms(
                        Objects.requireNonNullElse(named, DEFAULT_PIPELINE),
                        longestMs < 0 ? deadlineMs : longestMs,
                        filter)
                : null;
    }
}
