package fence

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/lockctx"
)

// holder is the part of a holder's context that package distlock keeps for this one.
type holder interface {
	ExclusiveTokens(only []distlock.Key) (map[string]int64, error)
	Overtaken(name string, why error) error
}

// pass is the tokens that one transaction shows at the fence.
type pass struct {
	holder holder
	only   []distlock.Key
	claims []claim // sorted by row, so that two transactions cannot deadlock
}

type claim struct {
	lock, row string
	token     int64
}

func (d Dialect) newPass(ctx context.Context, only []distlock.Key) (*pass, error) {
	if _, err := d.statements(); err != nil {
		return nil, err
	}
	h, ok := ctx.Value(lockctx.Key{}).(holder)
	if !ok {
		return nil, fmt.Errorf("%w: a fenced transaction needs the context of a call that holds a lock", distlock.ErrNotHeld)
	}
	tokens, err := h.ExclusiveTokens(only)
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%w: a fenced transaction needs an exclusive lock, and not Shared or MaxHolders", distlock.ErrNotHeld)
	}
	p := &pass{holder: h, only: only}
	for lock, token := range tokens {
		// A hash fits any column and collation, whatever the name's length and bytes.
		sum := sha256.Sum256([]byte(lock))
		p.claims = append(p.claims, claim{lock, hex.EncodeToString(sum[:]), token})
	}
	slices.SortFunc(p.claims, func(a, b claim) int { return strings.Compare(a.row, b.row) })
	return p, nil
}

// present locks and raises the rows. That can wait long for an earlier
// transaction, so it looks at the locks again afterwards.
func (p *pass) present(ctx context.Context, t table) error {
	highest, err := t.raise(ctx, p.claims)
	if err != nil {
		return p.withLoss(ctx, fmt.Errorf("distlock: pass the fence: %w", err))
	}
	for i, c := range p.claims {
		if highest[i] > c.token {
			return p.holder.Overtaken(c.lock, fmt.Errorf("its token is %d, and the fence has seen %d; "+
				"if the locks have moved to another store, reset the fence with DELETE FROM distlock_fence", c.token, highest[i]))
		}
	}
	return p.withLoss(ctx, nil)
}

// withLoss returns err, and the reason if the locks are no longer all held. A
// loss ends ctx, which a driver reports as a mere cancellation.
func (p *pass) withLoss(ctx context.Context, err error) error {
	_, loss := p.holder.ExclusiveTokens(p.only)
	if loss == nil {
		loss = distlock.Check(ctx) // the locks that are not fenced
	}
	switch {
	case loss == nil || errors.Is(err, distlock.ErrLost):
		return err
	case err == nil:
		return loss
	}
	return fmt.Errorf("%w: %w", loss, err)
}
