// Package middleware is the parent of httplock and grpclock. It has no API, only
// the tests that every adapter must pass alike.
package middleware
