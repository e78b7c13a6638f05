package hopline.flink.record;

/**
 * A record's key or correlation id, as it is kept and shown.
 *
 * @param text null when keys are not shown
 * @param encoding text, hex or hash
 * @param hash tells keys apart where their text is cut short or left out
 */
public record Key(String text, String encoding, long hash) {
    /** The same for equal keys. */
    public String id() {
        return Long.toHexString(hash) + (text == null ? "" : ":" + text);
    }
}
