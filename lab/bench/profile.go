package main

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// profiled runs f and, unless dir is empty, leaves a CPU profile of it there.
func profiled(dir string, f func() error) error {
	if dir == "" {
		return f()
	}
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return f()
}

// mergeProfiles adds up the profiles in dir, and writes the sum to path.
func mergeProfiles(dir, path string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var parts []*profile.Profile
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		part, err := profile.ParseData(data)
		if err != nil {
			return err
		}
		parts = append(parts, part)
	}
	sum, err := profile.Merge(parts)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(sum.Write(file), file.Close())
}
