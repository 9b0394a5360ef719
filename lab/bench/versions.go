package main

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

// firstMatch returns the first group of pattern in text.
func firstMatch(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return "unknown"
}

func hardware() string {
	cpus, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	return strconv.Itoa(runtime.NumCPU()) + " cores (" + firstMatch(`model name\s*: (.*)`, string(cpus)) + "), " +
		runtime.GOOS + "/" + runtime.GOARCH + ", shared by clients and servers"
}

func goVersions() string {
	versions := []string{runtime.Version()}
	clients := regexp.MustCompile(`redis|redsync|zookeeper|pgx/|grpc$`)
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if clients.MatchString(module.Path) {
				versions = append(versions, strings.TrimPrefix(module.Path, "github.com/")+" "+module.Version)
			}
		}
	}
	return strings.Join(versions, ", ")
}

func javaVersions() string {
	about, _ := exec.Command("java", "-version").CombinedOutput() // it has just run the peers
	version := func(artifact string) string { return firstMatch(artifact+`</artifactId>\s*<version>(.*)<`, pom) }
	return "Java " + firstMatch(`version "(.*?)"`, string(about)) + ", Redisson " + version("redisson") + ", Curator " + version("curator-recipes")
}
