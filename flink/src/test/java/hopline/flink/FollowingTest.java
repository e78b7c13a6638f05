package hopline.flink;

import static hopline.flink.Orders.MINUTE;
import static hopline.flink.Orders.enriched;
import static hopline.flink.Orders.marker;
import static hopline.flink.Orders.placed;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import hopline.flink.record.Fact;
import hopline.flink.trace.Counted;
import hopline.flink.trace.Following;
import hopline.flink.trace.Following.Outcome;
import hopline.flink.trace.Inquiry;
import hopline.flink.trace.Settlement;
import hopline.flink.trace.Sign;
import hopline.flink.trace.Verdict.Reason;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The rules that only the job has, since only it forgets. The rest are tested against {@code hopline report}. */
class FollowingTest {
    private static Outcome judge(long begunAt, Fact... facts) {
        return Orders.judge(Following.NEW, Orders.routes(null), begunAt, false, facts);
    }

    private static List<String> fates(Outcome outcome) {
        return outcome.next().counted().delivered().stream()
                .map(step -> step.service() + " " + step.fate())
                .toList();
    }

    private static Inquiry dropped() {
        return judge(0, placed(1000), marker(1010)).inquiries().get(0);
    }

    @Test
    void aLastStepWithoutMarkersIsUnprovenAndItsTraceIsSoonForgotten() {
        Outcome outcome = judge(0, placed(1000), enriched("enriched", 1200));
        assertEquals(List.of("enrich DONE", "ship UNPROVEN"), fates(outcome));
        assertEquals(1200 + 16 * MINUTE, outcome.expires());
    }

    @Test
    void aDropIsUnprovenWhereOutputsMayBeGone() {
        assertEquals(Reason.DROPPED, Settlement.NONE.after(dropped()).verdict().reason());
        Outcome outcome = Orders.judge(Following.NEW, Orders.routes(1000L), 0, false, placed(1000), marker(1010));
        assertEquals(List.of("enrich UNPROVEN"), fates(outcome));
    }

    @Test
    void whatMayRepeatAForgottenRecordIsNeverDropped() {
        long late = 20 * MINUTE;
        assertEquals(List.of("enrich UNPROVEN"), fates(judge(late, placed(late), marker(late + 10))));
        Outcome orphan = judge(late, enriched("enriched", late));
        assertTrue(orphan.orphaned() && fates(orphan).isEmpty());
        assertEquals(1, orphan.next().counted().sends().size());
    }

    @Test
    void aTraceThatIsCutKeepsItsDeadLetter() {
        Outcome piece = Orders.judge(Following.NEW, Orders.routes(null), 0, true, placed(1000), enriched("dlq", 1200));
        Settlement settled = Settlement.NONE.after(piece.inquiries().get(0));
        assertEquals(Counted.Fate.DEAD_LETTERED, settled.delivered().fate());
        assertEquals(
                List.of(),
                Orders.judge(piece.next().afresh(), Orders.routes(null), 0, true, placed(2000))
                        .inquiries());
        Inquiry again = new Inquiry("id", Long.MAX_VALUE, dropped().doubt(), false, List.of());
        assertEquals(Counted.NOTHING, settled.after(again).changeSince(settled).before());
    }

    @Test
    void anExplanationOutlivesItsSignAndAnOvertakenInquiryChangesNothing() {
        Inquiry inquiry = dropped();
        Settlement broken = Settlement.NONE.after(inquiry.with(List.of(Sign.keyed(enriched("enriched", 1200)))));
        assertEquals(Reason.TRACE_BROKEN, broken.after(inquiry).verdict().reason());
        Settlement withdrawn = broken.after(new Inquiry(inquiry.id(), inquiry.version() + 1, null, true, List.of()));
        assertSame(withdrawn, withdrawn.after(inquiry));
        assertNull(withdrawn.changeSince(withdrawn));
    }
}
