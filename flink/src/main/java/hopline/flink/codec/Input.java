package hopline.flink.codec;

import static hopline.flink.codec.Output.SHARED_MAX;

import java.nio.charset.StandardCharsets;

/** Reads what {@link Output} wrote. */
final class Input {
    private final String[] shared = new String[SHARED_MAX];
    private int sharedCount;
    private final byte[] bytes;
    private int position;

    Input(byte[] bytes) {
        this.bytes = bytes;
    }

    boolean hasMore() {
        return position < bytes.length;
    }

    /** Each value has shared texts of its own. */
    void forgetTexts() {
        sharedCount = 0;
    }

    long unsigned() {
        long number = 0;
        for (int shift = 0; ; shift += 7) {
            byte next = bytes[position++];
            number |= (next & 0x7fL) << shift;
            if (next >= 0) {
                return number;
            }
        }
    }

    long signed() {
        long number = unsigned();
        return number >>> 1 ^ -(number & 1);
    }

    String text() {
        int tag = (int) unsigned();
        if (tag <= SHARED_MAX) {
            return tag == 0 ? null : shared[tag - 1];
        }
        int length = tag - SHARED_MAX - 1;
        String text = new String(bytes, position, length, StandardCharsets.UTF_8);
        position += length;
        if (sharedCount < SHARED_MAX) {
            shared[sharedCount++] = text;
        }
        return text;
    }
}
