import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs a SQL script on a mini-cluster of two task managers, on loopback. Arguments: a folder that holds job.sql, and
 * KEY=VALUE settings that win over the script's. When a file named fail appears there, a task manager is replaced.
 */
public class FlinkJob {
    /** `hopline flink sql` leaves a blank line after each statement. */
    private static final Pattern END = Pattern.compile(";\n\n");

    private static final Pattern SET = Pattern.compile("(?m)^SET '([^']*)' = '([^']*)'$");

    public static void main(String[] arguments) throws Exception {
        // The cluster's threads would outlive a script that is refused.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Path folder = Path.of(arguments[0]);
        Map<String, String> settings = new HashMap<>(Map.of(
                "execution.target", "remote",
                "parallelism.default", "2",
                "execution.checkpointing.dir", folder.resolve("checkpoints").toUri().toString(),
                "io.tmp.dirs", folder.toString(),
                "metrics.fetcher.update-interval", "500ms",
                "rest.cache.checkpoint-statistics.timeout", "100ms",
                "taskmanager.memory.network.min", "128m",
                "taskmanager.memory.network.max", "128m",
                "taskmanager.memory.managed.size", "512m"));
        for (String key : "rest.address rest.bind-address jobmanager.bind-host taskmanager.bind-host taskmanager.host".split(" ")) {
            settings.put(key, "127.0.0.1");
        }
        for (int index = 1; index < arguments.length; index++) {
            String[] pair = arguments[index].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(Configuration.fromMap(settings))
                .setCommonBindAddress("127.0.0.1")
                .setNumTaskManagers(2)
                .setNumSlotsPerTaskManager(1)
                .build());
        cluster.start();
        TableEnvironment tables = TableEnvironment.create(
                EnvironmentSettings.newInstance().withConfiguration(Configuration.fromMap(settings)).build());
        String job = null;
        for (String statement : END.split(Files.readString(folder.resolve("job.sql")))) {
            Matcher set = SET.matcher(statement);
            if (set.find()) {
                tables.getConfig().set(set.group(1), settings.getOrDefault(set.group(1), set.group(2)));
            } else {
                job = tables.executeSql(statement).getJobClient().map(client -> client.getJobID().toString()).orElse(job);
            }
        }
        System.out.println("submitted " + job);
        for (int failed = 0; ; Thread.sleep(50)) {
            if (Files.deleteIfExists(folder.resolve("fail"))) {
                cluster.terminateTaskManager(failed++).get();
                cluster.startTaskManager();
            }
        }
    }
}
