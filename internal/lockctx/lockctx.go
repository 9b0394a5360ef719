// Package lockctx lets package fence find the locks in a context, without
// adding to distlock's API.
package lockctx

// Key is the context key of the innermost lock.
type Key struct{}
