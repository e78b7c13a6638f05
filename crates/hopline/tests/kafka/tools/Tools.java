import java.io.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.internals.Exit;
import org.apache.kafka.tools.GetOffsetShell;
import org.apache.kafka.tools.TransactionsCommand;

/** Runs Kafka's tools on each command line of a JSON file, in one JVM, and prints what each run gave. */
public class Tools {
    static Integer code;
    static String errorsAtExit;

    public static void main(String[] arguments) throws Exception {
        var json = new ObjectMapper();
        var answers = new ArrayList<Object>();
        var realOut = System.out;
        for (String[] line : json.readValue(new File(arguments[0]), String[][].class)) {
            var out = new ByteArrayOutputStream();
            var err = new ByteArrayOutputStream();
            System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
            System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
            code = null;
            // A tool may catch what stands in for its exit, so only the first exit counts.
            Exit.setExitProcedure((status, message) -> {
                if (code == null) {
                    code = status;
                    errorsAtExit = err.toString(StandardCharsets.UTF_8);
                }
                throw new Error("exit");
            });
            var flags = Arrays.copyOfRange(line, 1, line.length);
            try {
                if (line[0].equals("get-offsets")) GetOffsetShell.main(flags);
                else if (line[0].equals("produce")) produce(flags[0], flags[1], flags[2]);
                else if (line[0].equals("transactions")) TransactionsCommand.main(flags);
                else byClassName(line[0], flags);
            } catch (Throwable thrown) {
                if (code == null) {
                    code = 1;
                    errorsAtExit = thrown + "\n";
                }
            }
            answers.add(List.of(code, out.toString(StandardCharsets.UTF_8), errorsAtExit));
        }
        json.writeValue(realOut, answers);
        Runtime.getRuntime().halt(0);
    }

    /** Runs a tool with three lines as its input. */
    static void byClassName(String name, String[] flags) throws Throwable {
        System.setIn(new ByteArrayInputStream("one\ntwo\nthree\n".getBytes()));
        try {
            Class.forName("org.apache.kafka.tools." + name).getMethod("main", String[].class).invoke(null, (Object) flags);
        } catch (java.lang.reflect.InvocationTargetException wrapped) {
            throw wrapped.getCause();
        }
        Exit.exit(0);
    }

    /** Commits one transaction and leaves the next open, on every partition. Only Java speaks the newer protocol. */
    static void produce(String bootstrap, String id, String topic) throws Exception {
        Map<String, Object> settings =
            Map.of("bootstrap.servers", bootstrap, "transactional.id", id, "transaction.timeout.ms", 600_000);
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        for (boolean commits : List.of(true, false)) {
            producer.beginTransaction();
            var sent = producer.partitionsFor(topic).stream()
                .map(partition -> producer.send(new ProducerRecord<>(topic, partition.partition(), "k", "v")))
                .toList();
            for (var record : sent) record.get();
            if (commits) producer.commitTransaction();
        }
        Exit.exit(0);
    }
}
