// Package frameworks has recipes for gin, echo, chi and connect. Each is one file,
// meant to be copied. docs/routers.md explains them.
package frameworks
