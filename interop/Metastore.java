import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive's metastore on one address. Its own main would listen on all interfaces. */
public class Metastore {
  public static void main(String[] args) throws Exception {
    var conf = new HiveConf(HiveMetaStore.HMSHandler.class);
    var handler = RetryingHMSHandler.getProxy(conf, new HiveMetaStore.HMSHandler("interop", conf, false), false);
    var socket = new TServerSocket(new InetSocketAddress(args[0], Integer.parseInt(args[1])));
    new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(new ThriftHiveMetastore.Processor<>(handler))).serve();
  }
}
