package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/distlock/distlock"
	"github.com/distlock/distlock/internal/testserver"
	"github.com/distlock/distlock/keyfunc"
	"github.com/distlock/distlock/middleware/httplock"
)

const tenant distlock.Scope = "tenant"

const (
	tenantCap = 3
	products  = 6
)

// capAndProduct is the key of a call whose ids are a tenant and a product.
func capAndProduct[T any](field func(func([]string) string) keyfunc.Value[T]) distlock.KeyFunc[T] {
	return keyfunc.All(
		keyfunc.MaxHolders(tenantCap, keyfunc.Of(tenant, field(func(ids []string) string { return ids[0] }))),
		keyfunc.Of(stock, field(func(ids []string) string { return ids[1] })))
}

func cappedAdapters() map[string]adapter {
	inPayload := capAndProduct(func(pick func([]string) string) keyfunc.Value[withPayload] {
		return keyfunc.Field(func(r withPayload) string { return pick(idsOf(r)) })
	})
	return map[string]adapter{
		"HTTP": func(t *testing.T, locks *distlock.Locker, do work, _ ...distlock.Option) caller {
			return postJSON(t, httplock.Guard(locks, capAndProduct[*http.Request](keyfunc.JSON))(asHandler(do)))
		},
		"unary": func(t *testing.T, locks *distlock.Locker, do work, _ ...distlock.Option) caller {
			return callUnary(dial(t, locks, inPayload, do, nil))
		},
		"stream": func(t *testing.T, locks *distlock.Locker, do work, _ ...distlock.Option) caller {
			return callStream(dial(t, locks, inPayload, do, nil))
		},
		"Wrap": func(_ *testing.T, locks *distlock.Locker, do work, _ ...distlock.Option) caller {
			return wrapWith(locks, capAndProduct[[]string](keyfunc.Field), do, nil)
		},
		"WrapArgs": func(_ *testing.T, locks *distlock.Locker, do work, _ ...distlock.Option) caller {
			key := keyfunc.AllArgs(keyfunc.MaxHoldersArgs(tenantCap, keyfunc.Args(tenant, 0)), keyfunc.Args(stock, 1))
			buy := distlock.WrapArgs(locks, key, func(ctx context.Context, _, _ string) error { return do(ctx) })
			return func(ctx context.Context, ids ...string) error { return buy(ctx, ids[0], ids[1]) }
		},
	}
}

// crowd records the most handlers that were ever inside each lock.
type crowd struct {
	mu           sync.Mutex
	inside, most map[distlock.Key]int
}

func (c *crowd) move(by int, keys []distlock.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		c.inside[key] += by
		c.most[key] = max(c.most[key], c.inside[key])
	}
}

func (c *crowd) visit(ctx context.Context) error {
	known := []distlock.Key{tenant.Key("a"), tenant.Key("b")}
	for product := range products {
		known = append(known, stock.Key(product))
	}
	var held []distlock.Key
	for _, key := range known {
		if _, err := distlock.Token(ctx, key); err == nil {
			held = append(held, key)
		}
	}
	if len(held) != 2 {
		return fmt.Errorf("the handler holds %v", held)
	}
	c.move(1, held)
	time.Sleep(time.Millisecond)
	c.move(-1, held)
	return nil
}

func TestATenantsCapAndAProductsLockEachHoldUnderLoad(t *testing.T) {
	url := testserver.NewRedis(t).URL()
	for name, guard := range cappedAdapters() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testserver.WithParams(url, "namespace="+strings.ToLower(name))
			one, other := instance(t, url), instance(t, url)

			c := &crowd{inside: map[distlock.Key]int{}, most: map[distlock.Key]int{}}
			instances := []caller{guard(t, one, c.visit), guard(t, other, c.visit)}
			var buyers errgroup.Group
			buyers.SetLimit(24)
			for i := range 300 {
				// Most are of one tenant, so that its cap is what holds them back.
				buyer := []string{"a", "a", "a", "a", "b"}[i%5]
				buyers.Go(func() error { return instances[i/products%2](t.Context(), buyer, strconv.Itoa(i%products)) })
			}
			expect(t, buyers.Wait(), nil)
			for key, most := range c.most {
				if limit := map[distlock.Scope]int{tenant: tenantCap, stock: 1}[key.Scope()]; most > limit {
					t.Errorf("%d were inside %v", most, key)
				}
			}

			r := newRoom()
			for product := range tenantCap { // the cap is reached, and not only kept
				r.enter(t.Context(), t, guard(t, one, r.work), "a", strconv.Itoa(product))
			}
			expect(t, other.Do(t.Context(), tenant.Key("a").MaxHolders(tenantCap), mustNotRun(t), distlock.Wait(0)), distlock.ErrBusy)
			expect(t, r.empty(), nil)
		})
	}
}
