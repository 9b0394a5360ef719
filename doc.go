// Package distlock runs a function, an HTTP handler or a gRPC method alone
// across every instance of a service, on Redis or ZooKeeper.
//
// Name the resource with a [Key], say how long to [Wait], and hand over the work:
//
//	const Stock distlock.Scope = "stock"
//
//	err := locks.Do(ctx, Stock.Key(productID), func(ctx context.Context) error {
//		return sell(ctx, productID)
//	})
//
// The lock is renewed while the function runs and released when it returns or
// panics. If the lock is about to be lost, the function's context ends first,
// with cause [ErrLost]. No timer can stop a paused process, so a write that must
// never be doubled should also carry the fencing [Token].
//
// [ErrBusy], [ErrUnavailable] and [ErrInvalidKey] always mean that the function
// did not run, so the call is safe to repeat.
//
// Package backends opens a store from a URL. Packages httplock and grpclock guard
// handlers, and package keyfunc picks the key out of a request.
package distlock
