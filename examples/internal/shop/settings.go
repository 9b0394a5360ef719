package shop

import (
	"flag"
	"time"
)

// Settings are the flags that the HTTP and gRPC servers share.
type Settings struct {
	Addr, Backend, Database string
	Payment                 time.Duration
}

// Define adds the flags to a set.
func (s *Settings) Define(flags *flag.FlagSet, addr string) {
	flags.StringVar(&s.Addr, "addr", addr, "the address to listen on")
	flags.StringVar(&s.Backend, "backend", "mem://", "the `URL` of the locks' store; mem:// excludes no other process")
	flags.StringVar(&s.Database, "db", "", "the SQLite `file` with the stock (default in memory); keep to one backend with it, since it remembers fencing tokens")
	flags.DurationVar(&s.Payment, "payment", 200*time.Millisecond, "how long a sale holds its lock")
}
