import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Lock;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMultiLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreMutex;
import org.apache.curator.retry.RetryNTimes;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * A Java service for the Go tests to share locks with.
 *
 * <p>Usage: {@code Peer single|cluster|zookeeper HOST:PORT LEASE_MS}. It prints "ready", and then
 * one line for each line of tab-separated input. Any exception ends it.
 *
 * <pre>
 * lock KIND NAME WAIT_MS   prints whether it got the lock
 * unlock KIND NAME         prints "done"
 * sell KIND NAME FILE      counts the file down to 0 under the lock, and prints how many it sold
 * </pre>
 */
public final class Peer {
  private static final int SELLERS = 4;
  private static final int PATIENCE_MS = 60_000;

  /** What Redisson's and Curator's locks have in common. */
  private record Handle(Acquire acquire, Release release) {}

  private interface Acquire {
    boolean within(long milliseconds) throws Exception;
  }

  private interface Release {
    void run() throws Exception;
  }

  private interface Library {
    Handle lock(String kind, String name);
  }

  public static void main(String[] args) {
    int status = 0;
    try {
      int lease = Integer.parseInt(args[2]);
      serve(args[0].equals("zookeeper") ? curator(args[1], lease) : redisson(args[0], args[1], lease));
    } catch (Throwable e) {
      e.printStackTrace();
      status = 1;
    }
    System.exit(status); // the libraries' threads would keep the JVM alive
  }

  private static void serve(Library library) throws Exception {
    // Curator releases only through the object that acquired.
    Map<List<String>, Handle> handles = new HashMap<>();
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    System.out.println("ready");
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split("\t");
      Handle lock = handles.computeIfAbsent(List.of(words[1], words[2]), k -> library.lock(words[1], words[2]));
      Object answer = switch (words[0]) {
        case "lock" -> lock.acquire().within(Long.parseLong(words[3]));
        case "unlock" -> {
          lock.release().run();
          yield "done";
        }
        case "sell" -> sell(lock, Path.of(words[3]));
        default -> throw new IllegalArgumentException(line);
      };
      System.out.println(answer);
    }
  }

  private static int sell(Handle lock, Path stock) throws Exception {
    Callable<Integer> seller = () -> {
      int sold = 0;
      while (sellOne(lock, stock)) {
        sold++;
      }
      return sold;
    };
    int total = 0;
    for (var sold : Executors.newCachedThreadPool().invokeAll(Collections.nCopies(SELLERS, seller))) {
      total += sold.get();
    }
    return total;
  }

  private static boolean sellOne(Handle lock, Path stock) throws Exception {
    if (!lock.acquire().within(PATIENCE_MS)) {
      throw new IllegalStateException("a seller starved");
    }
    try {
      int left = Integer.parseInt(Files.readString(stock));
      if (left > 0) {
        Thread.sleep(1); // room for a second holder to read the same number
        Files.writeString(stock, Integer.toString(left - 1));
      }
      return left > 0;
    } finally {
      lock.release().run();
    }
  }

  private static Library redisson(String topology, String address, int lease) {
    Config config = new Config().setLockWatchdogTimeout(lease).setNettyThreads(2).setThreads(2);
    var servers = topology.equals("cluster")
        ? config.useClusterServers().addNodeAddress("redis://" + address).setMasterConnectionMinimumIdleSize(1)
        : config.useSingleServer().setAddress("redis://" + address).setConnectionMinimumIdleSize(1);
    servers.setTimeout(PATIENCE_MS);
    servers.setConnectTimeout(PATIENCE_MS);
    servers.setSubscriptionTimeout(PATIENCE_MS);
    RedissonClient client = Redisson.create(config);
    return (kind, name) -> {
      Lock lock = switch (kind) {
        case "mutex" -> client.getLock(name);
        case "fenced" -> client.getFencedLock(name);
        case "fair" -> client.getFairLock(name);
        case "spin" -> client.getSpinLock(name);
        case "non-reentrant" -> client.getNonReentrantLock(name);
        case "non-reentrant-fair" -> client.getNonReentrantFairLock(name);
        case "read" -> client.getReadWriteLock(name).readLock();
        case "write" -> client.getReadWriteLock(name).writeLock();
        case "multi" -> client.getMultiLock(client.getLock(name), client.getLock(name + "-2"));
        case "group" -> client.getMultiLock("group", List.<Object>of(name));
        default -> throw new IllegalArgumentException(kind);
      };
      return new Handle(wait -> wait == 0 ? lock.tryLock() : lock.tryLock(wait, MILLISECONDS), lock::unlock);
    };
  }

  private static Library curator(String address, int lease) throws InterruptedException {
    CuratorFramework client = CuratorFrameworkFactory.newClient(address, lease, lease, new RetryNTimes(10, 100));
    client.start();
    client.blockUntilConnected();
    return (kind, path) -> {
      InterProcessLock lock = switch (kind) {
        case "mutex" -> new InterProcessMutex(client, path);
        case "multi" -> new InterProcessMultiLock(client, List.of(path, path + "-2"));
        case "read" -> new InterProcessReadWriteLock(client, path).readLock();
        case "write" -> new InterProcessReadWriteLock(client, path).writeLock();
        case "semaphore" -> new InterProcessSemaphoreMutex(client, path); // an InterProcessSemaphoreV2 of one
        default -> throw new IllegalArgumentException(kind);
      };
      return new Handle(wait -> lock.acquire(wait, MILLISECONDS), lock::release);
    };
  }
}
