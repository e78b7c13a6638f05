package hopline.flink.codec;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The bytes that pass between the functions and lie in their state: a version, then a record as its {@link Shape} writes
 * it. Savepoints hold them, so the order of a record's components and of an enum's constants is a stored format.
 * {@code CodecTest} keeps a sample of each version.
 */
public final class Codec {
    private static final int VERSION = 1;

    private Codec() {}

    public static byte[] encode(Record value) {
        Output output = new Output();
        output.unsigned(VERSION);
        Shape.ofRecord(value.getClass()).write().accept(output, value);
        return output.bytes();
    }

    public static <T extends Record> T decode(byte[] bytes, Class<T> type) {
        return next(new Input(bytes), type);
    }

    /** Puts one more encoded value behind {@code values}, which is null when there are none. */
    public static byte[] append(byte[] values, byte[] value) {
        if (values == null) {
            return value;
        }
        byte[] all = Arrays.copyOf(values, values.length + value.length);
        System.arraycopy(value, 0, all, values.length, value.length);
        return all;
    }

    /** The values that {@link #append} has joined. */
    public static <T extends Record> List<T> decodeAll(byte[] values, Class<T> type) {
        List<T> all = new ArrayList<>();
        for (Input input = new Input(values == null ? new byte[0] : values); input.hasMore(); input.forgetTexts()) {
            all.add(next(input, type));
        }
        return all;
    }

    private static <T> T next(Input input, Class<T> type) {
        long version = input.unsigned();
        if (version != VERSION) {
            throw new IllegalStateException("the job's state has format " + version + ", and this jar knows only "
                    + VERSION + "; use the newer jar that wrote it, or start without the savepoint");
        }
        return type.cast(Shape.ofRecord(type).read().apply(input));
    }
}
