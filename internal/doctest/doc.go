// Package doctest is the test of README.md and docs/: every Go block must
// compile, and every relative link must lead somewhere.
//
// A block that starts with a package clause is a whole file. All other blocks of
// a page are top-level declarations of one file, whose imports are found by name
// among the standard library, the workspace and the packages that it imports.
package doctest
