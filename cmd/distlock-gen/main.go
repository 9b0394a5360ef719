// Distlock-gen turns directives on an interface's methods into a decorator that
// takes a lock around each of them.
//
//	//go:generate go tool distlock-gen
//
//	type Shop interface {
//		//distlock:guard scope=stock key=sku wait=3s
//		Buy(ctx context.Context, sku string, user int64) (Order, error)
//	}
//
// For that it writes distlock_gen.go, with
//
//	func NewLockedShop(next Shop, locks *distlock.Locker) Shop
//
// Run it with -h for the options, which docs/annotations.md describes in full.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

const usage = `Usage: distlock-gen [-check] [packages]

Writes ` + outputName + ` in each package, by default the current one, with a
NewLockedX decorator for every interface X that has a guarded method:

	type Shop interface {
		//distlock:guard scope=stock key=sku wait=3s
		Buy(ctx context.Context, sku string, user int64) (Order, error)
	}

Which lock:
	scope=S key=A,B    one lock for the values together
	scope=S each=A,B   one lock for each value, or each element of a slice
	name=N             one fixed lock
A value is a parameter (sku), its index after the context (0), a field
(req.From) or a getter (req.GetFrom()).

How it is taken:
	wait=3s|forever  fair  shared  max-holders=N  lease=30s  hold-at-least=1m

Flags:
`

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if the output is missing or stale")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if err := run(flag.Args(), *check); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(patterns []string, check bool) error {
	pkgs, err := load(patterns)
	if err != nil {
		return err
	}
	var errs []error
	for _, pkg := range pkgs {
		errs = append(errs, update(pkg, check, len(pkgs) == 1))
	}
	return errors.Join(errs...)
}
