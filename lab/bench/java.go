package main

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

var (
	//go:embed java/pom.xml
	pom string
	//go:embed java/Peers.java
	peersSource string
)

// javaMissing says why the Java peers cannot run, or is nil.
func javaMissing() error {
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	return nil
}

// startJVM starts the worker for the Java peers. They are built once, in the user's cache.
func startJVM() (*child, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "distlock-bench", fmt.Sprintf("%.8x", sha256.Sum256([]byte(pom+peersSource))))
	if _, err := os.Stat(filepath.Join(dir, "Peers.class")); err != nil {
		if err := buildJava(dir); err != nil {
			return nil, fmt.Errorf("building the Java peers (-java=false leaves them out): %w", err)
		}
	}
	// The parallel collector has the best throughput, and no threads that run while the JVM idles.
	cmd := exec.Command("java", "-XX:+UseParallelGC", "-Xms1g", "-cp", ".:lib/*", "Peers")
	cmd.Dir = dir
	return startChild(cmd)
}

func buildJava(dir string) error {
	log.Print("building the Java peers in ", dir)
	err := errors.Join(
		os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644),
		os.WriteFile(filepath.Join(dir, "Peers.java"), []byte(peersSource), 0o644))
	if err != nil {
		return err
	}
	for _, cmd := range []*exec.Cmd{
		exec.Command("mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=lib"),
		exec.Command("javac", "-proc:none", "-cp", "lib/*", "Peers.java"),
	} {
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return nil
}
