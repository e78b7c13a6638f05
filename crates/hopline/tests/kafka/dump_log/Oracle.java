import java.io.*;
import java.lang.reflect.*;
import java.nio.file.*;

/** Runs Kafka's own dump-log, of whichever release is on the class path, once for each line of a folder's `cases`. */
public class Oracle {
    static class Exited extends Error {
        final int code;

        Exited(int code) {
            this.code = code;
        }
    }

    static Class<?> either(String newer, String older) throws Exception {
        try {
            return Class.forName(newer);
        } catch (ClassNotFoundException absent) {
            return Class.forName(older);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Class<?> tool = either("org.apache.kafka.tools.DumpLogSegments", "kafka.tools.DumpLogSegments");
        Class<?> exit = either("org.apache.kafka.common.utils.internals.Exit", "org.apache.kafka.common.utils.Exit");
        Class<?> procedure = Class.forName(exit.getName() + "$Procedure");
        InvocationHandler leave = (proxy, method, given) -> {
            throw new Exited((Integer) given[0]);
        };
        exit.getMethod("setExitProcedure", procedure)
            .invoke(null, java.lang.reflect.Proxy.newProxyInstance(exit.getClassLoader(), new Class<?>[] {procedure}, leave));
        // Scala keeps the stream that it first saw, so the same two serve every case.
        ByteArrayOutputStream out = new ByteArrayOutputStream(), err = new ByteArrayOutputStream();
        System.setOut(new PrintStream(out, true, "UTF-8"));
        System.setErr(new PrintStream(err, true, "UTF-8"));
        Path folder = Path.of(arguments[0]);
        int number = 0;
        for (String line : Files.readAllLines(folder.resolve("cases"))) {
            int code = 0;
            try {
                tool.getMethod("main", String[].class).invoke(null, (Object) line.split(" "));
            } catch (InvocationTargetException thrown) {
                code = thrown.getCause() instanceof Exited exited ? exited.code : 1;
            }
            Files.write(folder.resolve(number + ".out"), out.toByteArray());
            Files.write(folder.resolve(number + ".err"), err.toByteArray());
            Files.writeString(folder.resolve(number++ + ".code"), "" + code);
            out.reset();
            err.reset();
        }
    }
}
