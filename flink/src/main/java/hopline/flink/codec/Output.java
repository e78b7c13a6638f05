package hopline.flink.codec;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Writes the numbers and texts of one value, for {@link Input} to read. */
final class Output {
    /** This many different texts of a value, the first, are written only once. */
    static final int SHARED_MAX = 48;

    private static final int NUMBER_BYTES_MAX = 10;

    private final String[] shared = new String[SHARED_MAX];
    private int sharedCount;
    private byte[] bytes = new byte[512];
    private int length;

    /** Seven bits to a byte, the lowest first. The high bit says that more follow. */
    void unsigned(long number) {
        reserve(NUMBER_BYTES_MAX);
        long rest = number;
        for (; rest >>> 7 != 0; rest >>>= 7) {
            bytes[length++] = (byte) (rest | 0x80);
        }
        bytes[length++] = (byte) rest;
    }

    /** The sign goes into the lowest bit, so that a small negative number is short too. */
    void signed(long number) {
        unsigned(number << 1 ^ number >> 63);
    }

    /** 0 for null, the place from 1 of a text written before, or its length added to the next number, and its UTF-8. */
    void text(String text) {
        if (text == null) {
            unsigned(0);
            return;
        }
        for (int index = 0; index < sharedCount; index++) {
            if (shared[index].equals(text)) {
                unsigned(index + 1);
                return;
            }
        }
        if (sharedCount < SHARED_MAX) {
            shared[sharedCount++] = text;
        }
        byte[] utf8 = text.getBytes(StandardCharsets.UTF_8);
        unsigned(SHARED_MAX + 1L + utf8.length);
        reserve(utf8.length);
        System.arraycopy(utf8, 0, bytes, length, utf8.length);
        length += utf8.length;
    }

    byte[] bytes() {
        return Arrays.copyOf(bytes, length);
    }

    private void reserve(int count) {
        if (count > bytes.length - length) {
            bytes = Arrays.copyOf(bytes, Math.max(2 * bytes.length, length + count));
        }
    }
}
