package zklock_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/backends/zklock"
)

func ExampleOpen() {
	ctx := context.Background()
	backend, err := zklock.Open(ctx, "zk://zk1:2181,zk2:2181,zk3:2181/curator")
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	// This also excludes a Curator InterProcessMutex on /curator/lock.
	err = distlock.New(backend).Do(ctx, distlock.Name("lock"), func(context.Context) error {
		fmt.Println("alone")
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleTLS() {
	certificate, err := tls.LoadX509KeyPair("client.pem", "client.key")
	if err != nil {
		log.Fatal(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13}
	backend, err := zklock.Open(context.Background(), "zks://zk1:2281", zklock.TLS(config))
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()
}

func ExampleLogger() {
	logger := slog.Default().With("store", "zookeeper")
	backend, err := zklock.Open(context.Background(), "zk://zk1:2181", zklock.Logger(logger))
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()
}

func ExampleInspectOnly() {
	ctx := context.Background()
	backend, err := zklock.Open(ctx, "zk://zk1:2181/shop", zklock.InspectOnly())
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()
	fmt.Println(distlock.New(backend).List(ctx, "stock"))
}
