package hopline.flink.record;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** Turns keys and correlation ids into what may be kept of them. */
public final class Keys {
    public static final String SECRET_VARIABLE = "HOPLINE_KEY_SECRET";

    private static final int SHOWN_BYTES_MAX = 1024;
    private static final int HASH_BYTES = 16;

    /** The values of {@code keys} in hopline.toml. */
    public enum Mode {
        SHOW,
        OFF,
        HASH
    }

    private final Mode mode;
    private final MessageDigest digest;
    private final Mac mac;

    /** @param secret needed only for {@link Mode#HASH} */
    public Keys(Mode mode, String secret) {
        if (mode == Mode.HASH && (secret == null || secret.isBlank())) {
            throw new IllegalArgumentException(
                    "this job hashes keys, but has no secret; set " + SECRET_VARIABLE + " on every task manager");
        }
        this.mode = mode;
        try {
            digest = MessageDigest.getInstance("SHA-256");
            mac = Mac.getInstance("HmacSHA256");
            if (mode == Mode.HASH) {
                mac.init(new SecretKeySpec(
                        digest.digest(secret.strip().getBytes(StandardCharsets.UTF_8)), "HmacSHA256"));
            }
        } catch (GeneralSecurityException error) {
            throw new IllegalStateException("every Java runtime has SHA-256", error);
        }
    }

    Key ofKey(byte[] key) {
        return switch (mode) {
            case SHOW -> shown(key);
            case OFF -> new Key(null, null, ByteBuffer.wrap(digest.digest(key)).getLong());
            case HASH -> hashed("hmac-", mac.doFinal(key));
        };
    }

    /** An id from a header or a value often repeats a key, so it is hashed with them. */
    Key ofId(byte[] id, Correlation.Kind kind) {
        if (mode == Mode.OFF && kind == Correlation.Kind.KEY) {
            return hashed("", digest.digest(id));
        }
        return mode == Mode.HASH && kind != Correlation.Kind.TRACEPARENT ? ofKey(id) : shown(id);
    }

    /** Two checksums with different polynomials, both of which processors have instructions for. */
    static long hash(byte[] bytes) {
        CRC32 high = new CRC32();
        CRC32C low = new CRC32C();
        high.update(bytes);
        low.update(bytes);
        return high.getValue() << 32 | low.getValue();
    }

    private static Key hashed(String prefix, byte[] hash) {
        return new Key(prefix + HexFormat.of().formatHex(hash, 0, HASH_BYTES), "hash", 0);
    }

    /** As text where it is text, else in hex. A leading zero is a schema registry's frame, or a small number. */
    private static Key shown(byte[] key) {
        boolean cut = key.length > SHOWN_BYTES_MAX;
        byte[] start = cut ? Arrays.copyOf(key, SHOWN_BYTES_MAX) : key;
        String text = start.length > 0 && start[0] == 0 ? null : Text.utf8(start);
        String shown = text == null ? HexFormat.of().formatHex(start) : text;
        return new Key(cut ? shown + "…" : shown, text == null ? "hex" : "text", hash(key));
    }
}
