package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)+1))
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func shuffled[T any](rng *rand.Rand, all []T) []T {
	all = slices.Clone(all)
	rng.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// mostly returns usual in n-1 cases of n.
func mostly[T any](rng *rand.Rand, n int, usual, rare T) T {
	if rng.IntN(n) == 0 {
		return rare
	}
	return usual
}
