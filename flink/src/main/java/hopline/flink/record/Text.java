package hopline.flink.record;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Locale;

/** The values that headers hold. Each method throws {@link BadHeader} for one that is not of its kind. */
final class Text {
    static final int HEADER_BYTES_MAX = 64 * 1024;

    private static final int NAME_BYTES_MAX = 1024;
    private static final long COUNT_MAX = 0xffff_ffffL;

    /** A value that does not parse, or is over its limit. */
    static final class BadHeader extends Exception {
        private static final long serialVersionUID = 1;

        BadHeader() {
            super(null, null, false, false);
        }
    }

    private Text() {}

    /** Null when the bytes are not UTF-8. */
    static String utf8(byte[] bytes) {
        // A strict decoder is several times slower, and bad bytes always leave a replacement character.
        String text = new String(bytes, StandardCharsets.UTF_8);
        return text.indexOf('\uFFFD') < 0 || Arrays.equals(text.getBytes(StandardCharsets.UTF_8), bytes) ? text : null;
    }

    static String text(byte[] bytes, int bytesMax) throws BadHeader {
        String text = bytes.length > bytesMax ? null : utf8(bytes);
        require(text != null);
        return text;
    }

    static String name(byte[] bytes) throws BadHeader {
        return text(bytes, NAME_BYTES_MAX);
    }

    /** JSON can escape half a surrogate pair, which no UTF-8 can hold. */
    static String name(String text) throws BadHeader {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        require(name(bytes).equals(text));
        return text;
    }

    static long number(String text) throws BadHeader {
        try {
            return Long.parseLong(text.strip());
        } catch (NumberFormatException error) {
            throw new BadHeader();
        }
    }

    static long count(String text) throws BadHeader {
        long count = number(text);
        require(count >= 0 && count <= COUNT_MAX);
        return count;
    }

    static long hex(String text, int digits) throws BadHeader {
        requireHex(text, digits);
        return HexFormat.fromHexDigitsToLong(text);
    }

    static String traceId(String text) throws BadHeader {
        requireHex(text, 32);
        return text.toLowerCase(Locale.ROOT);
    }

    static void require(boolean holds) throws BadHeader {
        if (!holds) {
            throw new BadHeader();
        }
    }

    private static void requireHex(String text, int digits) throws BadHeader {
        require(text.length() == digits);
        for (int index = 0; index < digits; index++) {
            require(HexFormat.isHexDigit(text.charAt(index)));
        }
    }
}
