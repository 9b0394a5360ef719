import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import redis.clients.jedis.ConnectionPoolConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.JedisPooled;

/** Runs the benchmark's jobs with Redisson or Curator. It mirrors load.go, and speaks as worker.go says. */
public class Peers {
  static final long MAX_WAIT = TimeUnit.SECONDS.toNanos(3);
  static final int POOL_SIZE = 256, BUCKETS = 1300, BUCKETS_PER_E = 50;

  static class Job {
    String contender, stockAddr;
    List<String> addrs;
    int processes, callers, keys, arrivals;
    boolean stock;
    int[] draws;
    long firstKey, warmUp, duration;
  }

  static class Tally {
    final AtomicLong calls = new AtomicLong(), timeouts = new AtomicLong(), errors = new AtomicLong();
    final AtomicLong overlaps = new AtomicLong(), sales = new AtomicLong();
    final AtomicLongArray waits = new AtomicLongArray(BUCKETS);
    volatile String error;
  }

  interface Guard {
    /** Runs body under the lock, or returns false after MAX_WAIT. */
    boolean run(long key, Runnable body) throws Exception;
  }

  record Instance(Guard guard, JedisPooled stock) {}

  final Job job;
  final Tally tally = new Tally();
  final AtomicIntegerArray inside;
  final AtomicLong newKeys = new AtomicLong();
  final List<Instance> instances = new ArrayList<>();
  final List<Runnable> closers = new ArrayList<>();
  long from, until;

  public static void main(String[] args) throws Exception {
    Gson gson = new GsonBuilder().setFieldNamingPolicy(FieldNamingPolicy.UPPER_CAMEL_CASE).create();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
    try {
      for (String line; (line = in.readLine()) != null; ) {
        Peers load = new Peers(gson.fromJson(line, Job.class));
        System.out.println("{}");
        in.readLine();
        load.run();
        load.closers.forEach(Runnable::run);
        System.gc(); // now, and not while another contender is measured
        System.out.println(gson.toJson(load.tally));
      }
    } catch (Throwable e) {
      e.printStackTrace();
      System.exit(1); // the clients' threads would keep the JVM alive
    }
  }

  Peers(Job job) throws Exception {
    this.job = job;
    inside = new AtomicIntegerArray(job.keys);
    for (int p = 0; p < job.processes; p++) {
      ConnectionPoolConfig pool = new ConnectionPoolConfig();
      pool.setMaxTotal(POOL_SIZE);
      pool.setMaxIdle(POOL_SIZE);
      HostAndPort server = HostAndPort.from(job.stockAddr);
      JedisPooled stock = new JedisPooled(pool, server.getHost(), server.getPort());
      closers.add(stock::close);
      Guard guard = job.contender.equals("curator") ? curator() : redisson();
      guard.run(job.firstKey - 1 - p, () -> {}); // connects
      instances.add(new Instance(guard, stock));
    }
  }

  Guard redisson() {
    Config config = new Config();
    String[] urls = job.addrs.stream().map(addr -> "redis://" + addr).toArray(String[]::new);
    if (urls.length > 1) {
      config.useClusterServers().addNodeAddress(urls).setMasterConnectionPoolSize(POOL_SIZE);
    } else {
      config.useSingleServer().setAddress(urls[0]).setConnectionPoolSize(POOL_SIZE);
    }
    RedissonClient client = Redisson.create(config);
    closers.add(() -> client.shutdown(0, 5, TimeUnit.SECONDS));
    boolean fair = job.contender.equals("redisson-fair");
    return (key, body) -> {
      RLock lock = fair ? client.getFairLock("stock:" + key) : client.getLock("stock:" + key);
      if (!lock.tryLock(MAX_WAIT, NANOSECONDS)) {
        return false;
      }
      try {
        body.run();
      } finally {
        lock.unlock();
      }
      return true;
    };
  }

  Guard curator() {
    CuratorFramework client = CuratorFrameworkFactory.newClient(job.addrs.get(0), new RetryOneTime(100));
    client.start();
    closers.add(client::close);
    return (key, body) -> {
      InterProcessMutex lock = new InterProcessMutex(client, "/curator/" + key);
      if (!lock.acquire(MAX_WAIT, NANOSECONDS)) {
        return false;
      }
      try {
        body.run();
      } finally {
        lock.release();
      }
      return true;
    };
  }

  void run() throws Exception {
    ExecutorService threads = Executors.newCachedThreadPool();
    from = System.nanoTime() + job.warmUp;
    until = from + job.duration;
    List<Future<?>> sources = new ArrayList<>();
    for (Instance instance : instances) {
      if (job.arrivals > 0) {
        sources.add(threads.submit(() -> arrive(instance, threads)));
      }
      for (int c = 0; c < job.callers; c++) {
        sources.add(threads.submit(() -> {
          for (long now; (now = System.nanoTime()) < until; ) {
            call(instance, now);
          }
        }));
      }
    }
    for (Future<?> source : sources) {
      source.get();
    }
    threads.shutdown();
    threads.awaitTermination(1, TimeUnit.HOURS);
  }

  void arrive(Instance instance, ExecutorService threads) {
    for (long due = System.nanoTime(); due < until; ) {
      long intended = due;
      while (System.nanoTime() < intended) {
        LockSupport.parkNanos(intended - System.nanoTime());
      }
      threads.execute(() -> call(instance, intended));
      due += (long) (ThreadLocalRandom.current().nextExponential() * 1e9 / job.arrivals);
    }
  }

  void call(Instance instance, long began) {
    long index = job.keys == 0
        ? newKeys.incrementAndGet()
        : job.draws[ThreadLocalRandom.current().nextInt(job.draws.length)];
    long[] entered = {0};
    try {
      boolean held = instance.guard.run(job.firstKey + index, () -> {
        entered[0] = System.nanoTime();
        body(instance, index);
      });
      long now = System.nanoTime();
      if (now < from) {
        return;
      }
      long wait = Math.max(1, (held ? entered[0] : now) - began);
      tally.waits.incrementAndGet(Math.min(BUCKETS - 1, (int) (Math.log(wait) * BUCKETS_PER_E)));
      if (!held) {
        tally.timeouts.incrementAndGet();
      } else if (now < until) {
        tally.calls.incrementAndGet();
      }
    } catch (Exception e) {
      tally.errors.incrementAndGet();
      tally.error = e.toString();
    }
  }

  void body(Instance instance, long index) {
    if (job.keys == 0) {
      return;
    }
    if (inside.incrementAndGet((int) index) > 1) {
      tally.overlaps.incrementAndGet();
    }
    try {
      if (job.stock) {
        String counter = "sold:" + (job.firstKey + index);
        String sold = instance.stock.get(counter);
        instance.stock.set(counter, Long.toString(sold == null ? 1 : Long.parseLong(sold) + 1));
        tally.sales.incrementAndGet();
      }
    } finally {
      inside.decrementAndGet((int) index);
    }
  }
}
