package pglock

import (
	"context"
	"time"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/internal/engine"
)

// inquire runs a statement for an operator. Where there is no schema there are no locks.
func (s *store) inquire(ctx context.Context, sql string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := s.pool.exec(ctx, sql, reply); !isSchemaMissing(err) {
		return err
	}
	return nil
}

// Queue implements engine.Inspector.
func (s *store) Queue(ctx context.Context, lock string) (entries []engine.Entry, err error) {
	var tickets []struct {
		State        string
		Token        int64
		MaxHolders   int32 `json:"max_holders"`
		Followers    int32
		PID          int
		Host, Caller []byte
	}
	err = s.inquire(ctx, s.statement("queue", keyOf(lock)), &tickets)
	for _, t := range tickets {
		holder := driver.Holder{
			Process: driver.Process{Host: string(t.Host), PID: t.PID},
			Mode:    driver.Mode(t.MaxHolders),
			Token:   t.Token,
			Since:   time.UnixMicro(t.Token),
			Kept:    t.State == "kept",
			Broken:  t.State == "broken",
		}
		entries = append(entries, engine.Entry{Followers: t.Followers, Granted: t.Token != 0, Holder: holder, Caller: string(t.Caller)})
	}
	return entries, err
}

// Locks implements engine.Inspector.
func (s *store) Locks(ctx context.Context, prefix string) (locks []string, err error) {
	var names [][]byte
	err = s.inquire(ctx, s.statement("locks", []byte(prefix)), &names)
	for _, name := range names {
		locks = append(locks, string(name))
	}
	return locks, err
}

// Break implements engine.Inspector.
func (s *store) Break(ctx context.Context, lock string) error {
	k := keyOf(lock)
	return s.inquire(ctx, durably+s.statement("break", k, k.stripe(), engine.Liveness), nil)
}
