package main

import (
	"math/rand/v2"
	"time"
)

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)+1))
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// mostly returns usual in n-1 cases of n.
func mostly[T any](rng *rand.Rand, n int, usual, rare T) T {
	if rng.IntN(n) == 0 {
		return rare
	}
	return usual
}
