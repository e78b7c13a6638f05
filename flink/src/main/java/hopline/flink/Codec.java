package hopline.flink;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.introspect.Annotated;
import com.fasterxml.jackson.databind.introspect.AnnotatedClass;
import com.fasterxml.jackson.databind.introspect.JacksonAnnotationIntrospector;
import com.fasterxml.jackson.dataformat.smile.SmileFactory;
import com.fasterxml.jackson.dataformat.smile.SmileGenerator;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/**
 * The bytes that pass between the functions and lie in their state: a version, then Smile, with each record as an array
 * of its components. Savepoints hold them, so the order of components and the names of enum constants are a stored
 * format. {@code CodecTest} keeps a sample of each version.
 */
final class Codec {
    private static final int VERSION = 1;

    private static final ObjectMapper SMILE = new ObjectMapper(SmileFactory.builder()
                    .enable(SmileGenerator.Feature.CHECK_SHARED_STRING_VALUES)
                    .build())
            .setAnnotationIntrospector(new RecordsAsArrays());

    private Codec() {}

    static byte[] encode(Object value) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream(256);
        bytes.write(VERSION);
        try {
            SMILE.writeValue(bytes, value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return bytes.toByteArray();
    }

    static <T> T decode(byte[] bytes, Class<T> type) {
        if (bytes[0] != VERSION) {
            throw new IllegalStateException("the job's state has format " + bytes[0] + ", and this jar knows only "
                    + VERSION + "; use the newer jar that wrote it, or start without the savepoint");
        }
        try {
            return SMILE.readValue(bytes, 1, bytes.length - 1, type);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static final class RecordsAsArrays extends JacksonAnnotationIntrospector {
        private static final long serialVersionUID = 1;

        @Override
        public JsonFormat.Value findFormat(Annotated annotated) {
            boolean isRecord = annotated instanceof AnnotatedClass
                    && annotated.getRawType().isRecord();
            return isRecord ? JsonFormat.Value.forShape(JsonFormat.Shape.ARRAY) : super.findFormat(annotated);
        }
    }
}
