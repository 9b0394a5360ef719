package main

import (
	"os/exec"
	"testing"
)

func Example() {
	main()
	// Output: sold 10 kettles; alice has 50 and bob 150
}

func TestTheDecoratorIsUpToDate(t *testing.T) {
	check := exec.CommandContext(t.Context(), "go", "run", "github.com/distlock/distlock/cmd/distlock-gen", "-check")
	if out, err := check.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
