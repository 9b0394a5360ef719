package driver_test

import (
	"fmt"

	"github.com/distlock/distlock/backends/driver"
	"github.com/distlock/distlock/backends/memlock"
)

// A program that has to exclude other processes can check that its store does.
func ExampleTraitsOf() {
	if driver.TraitsOf(memlock.New()).InProcess {
		fmt.Println("this store guards one process only")
	}
	// Output: this store guards one process only
}
