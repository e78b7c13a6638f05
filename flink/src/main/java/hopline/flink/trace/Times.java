package hopline.flink.trace;

/** Times are epoch milliseconds. They come from outside, so arithmetic on them saturates. */
public final class Times {
    private Times() {}

    public static long plus(long time, long ms) {
        long sum = time + ms;
        return ((time ^ sum) & (ms ^ sum)) >= 0 ? sum : ms > 0 ? Long.MAX_VALUE : Long.MIN_VALUE;
    }

    public static long minus(long time, long ms) {
        return ms == Long.MIN_VALUE ? plus(plus(time, Long.MAX_VALUE), 1) : plus(time, -ms);
    }

    /** The start of the window that holds {@code time}. Windows are aligned to the epoch. */
    public static long floor(long time, long lengthMs) {
        return minus(time, Math.floorMod(time, lengthMs));
    }
}
